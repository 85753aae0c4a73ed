"""The `oidc` auth-provider. The library refreshes its token, and Berth saves it, as kubectl does."""

import base64
import json
import logging
import re
import shutil
import tempfile
from pathlib import Path

from app.kube.errors import NoCredentials
from app.kube.kubeconfig import AuthProvider, configure

log = logging.getLogger(__name__)


async def oidc_authorization(provider: AuthProvider) -> str:
    """The library puts refreshed tokens into `provider.config`, where the next call finds them."""
    settings = provider.config
    if authority := settings.get("idp-certificate-authority"):
        data = base64.b64encode(Path(authority).read_bytes()).decode()
        settings.setdefault("idp-certificate-authority-data", data)
    settings.setdefault("client-secret", "")
    before = dict(settings)
    try:
        configuration = await configure(
            {"server": ""}, {"auth-provider": {"name": "oidc", "config": settings}}
        )
    except Exception as error:  # the library passes on whatever its parsers and requests raise
        raise NoCredentials(f"auth-provider oidc failed: {error}") from error
    if settings != before:
        try:
            _save(Path(provider.file).resolve(), before, settings)
        except (OSError, ValueError) as error:
            log.warning("cannot save the refreshed oidc tokens", extra={"error": str(error)})
    return str(configuration.api_key["BearerToken"])


def _save(path: Path, before: dict[str, str], after: dict[str, str]) -> None:
    """A refresh token may work only once, so kubectl needs the new one.

    The text is edited, because PyYAML would drop comments, and quotes that kubectl's parser needs.
    """
    text = path.read_text()
    for field in before.keys() & {"id-token", "refresh-token"}:
        pattern = rf"""({field}["']?:\s*)(["']?){re.escape(before[field])}\2(?=[\s,}}]|$)"""
        text = re.sub(pattern, r"\g<1>" + json.dumps(after[field]).replace("\\", r"\\"), text)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_text(text)
        shutil.copymode(path, draft)
        draft.replace(path)
