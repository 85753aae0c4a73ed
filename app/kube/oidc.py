"""The `oidc` auth-provider. The library refreshes its token, and Berth saves it, as kubectl does.

A refresh token may work only once, so each of the two programs needs the one that the other was given.
"""

import asyncio
import base64
import contextlib
import json
import logging
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

import yaml

from app.kube.errors import NoCredentials
from app.kube.kubeconfig import AuthProvider, configure, provider_in

log = logging.getLogger(__name__)

_TOKENS = ("id-token", "refresh-token")
_LOCK_TRIES, _LOCK_PAUSE = 20, 0.1


async def oidc_authorization(provider: AuthProvider) -> str:
    """The library puts refreshed tokens into `provider.config`, where the next call finds them."""
    settings = provider.config
    _adopt_newer_tokens(provider)
    if authority := settings.get("idp-certificate-authority"):
        data = base64.b64encode(Path(authority).read_bytes()).decode()
        settings.setdefault("idp-certificate-authority-data", data)
    settings.setdefault("client-secret", "")
    try:
        configuration = await configure(
            {"server": ""}, {"auth-provider": {"name": "oidc", "config": settings}}
        )
    except Exception as error:  # the library passes on whatever its parsers and requests raise
        raise NoCredentials(f"auth-provider oidc failed: {error}") from error
    # A file that has no id-token gets none, and its next reader refreshes again.
    if (tokens := {field: settings[field] for field in provider.saved}) != provider.saved:
        try:
            async with _locked(provider.file):
                _save(Path(provider.file).resolve(), provider.user, tokens)
            provider.saved = tokens
        except (OSError, ValueError, yaml.YAMLError, NoCredentials) as error:
            log.warning(f"cannot save the refreshed oidc tokens: {error}")
    return str(configuration.api_key["BearerToken"])


def _tokens_of(provider: AuthProvider | None) -> dict[str, str]:
    return {field: provider.config[field] for field in _TOKENS if provider and field in provider.config}


def _adopt_newer_tokens(provider: AuthProvider) -> None:
    with contextlib.suppress(OSError, NoCredentials):  # the file may have gone, and ours may still work
        in_file = _tokens_of(provider_in(Path(provider.file), provider.user))
        if in_file and in_file != provider.saved:
            provider.config.update(in_file)
            provider.saved = in_file


@contextlib.asynccontextmanager
async def _locked(file: str) -> AsyncIterator[None]:
    """With kubectl's lock, which is a file beside the kubeconfig."""
    lock = Path(f"{file}.lock")
    for tries_left in reversed(range(_LOCK_TRIES)):
        try:
            lock.touch(mode=0, exist_ok=False)
            break
        except FileExistsError:
            if not tries_left:
                raise
            await asyncio.sleep(_LOCK_PAUSE)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _save(path: Path, user: str, tokens: Mapping[str, str]) -> None:
    """The text is edited in place, because PyYAML would drop comments, and quotes that kubectl needs."""
    text = path.read_bytes().decode()
    for field, token in tokens.items():
        text = _replaced(text, _child(_config_of(user, text), field), token)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(text.encode())
        if _tokens_of(provider_in(draft, user)) != tokens:
            raise ValueError(f"they cannot be edited in {path.name}")
        shutil.copymode(path, draft)
        draft.replace(path)


def _config_of(user: str, text: str) -> yaml.Node:
    root = next(yaml.compose_all(text, yaml.SafeLoader), None)
    for entry in _child(root, "users").value:
        if _child(entry, "name").value == user:
            return _child(_child(_child(entry, "user"), "auth-provider"), "config")
    raise ValueError(f"there is no user {user!r} any more")


def _child(parent: yaml.Node | None, name: str) -> yaml.Node:
    if isinstance(parent, yaml.MappingNode):
        for key, value in parent.value:
            if key.value == name and isinstance(value, yaml.Node):
                return value
    raise ValueError(f"{name} is not where it belongs")


def _replaced(text: str, old: yaml.Node, token: str) -> str:
    start = old.start_mark.index
    end = start + len(text[start : old.end_mark.index].rstrip())  # a block of text includes its line break
    return text[:start] + json.dumps(token) + text[end:]
