"""Reads and merges kubeconfigs by kubectl's rules, which are not the client library's.

As in kubectl, a field that is not known is ignored, and a null or empty one is not set.
"""

import base64
import os
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import yaml
from kubernetes_asyncio import config
from kubernetes_asyncio.client import Configuration

from app.kube.errors import NoCredentials


class Extension(msgspec.Struct):
    name: str
    extension: Any = None


class Cluster(msgspec.Struct, rename="kebab", omit_defaults=True):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class Exec(msgspec.Struct, rename="camel"):
    command: str = ""
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(msgspec.Struct):
    name: str = ""
    config: dict[str, str] = {}
    # Ours: the kubeconfig and the user that it came from, and the tokens that the file had at our last look.
    file: str = ""
    user: str = ""
    saved: dict[str, str] = {}


class User(msgspec.Struct, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, list[str]] = {}


class _Context(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(msgspec.Struct):
    """It has one of the three, by the list that it is in."""

    name: str = ""
    cluster: Cluster = msgspec.field(default_factory=Cluster)
    user: User = msgspec.field(default_factory=User)
    context: _Context = msgspec.field(default_factory=_Context)


class _File(msgspec.Struct, rename="kebab"):
    current_context: str = ""
    clusters: tuple[_Entry, ...] = ()
    users: tuple[_Entry, ...] = ()
    contexts: tuple[_Entry, ...] = ()


class Chosen(NamedTuple):
    cluster: Cluster
    user: User
    namespace: str


class _Loader(yaml.CSafeLoader):
    """A name that looks like a date is still a name."""

    yaml_constructors = yaml.CSafeLoader.yaml_constructors | {
        "tag:yaml.org,2002:timestamp": yaml.CSafeLoader.construct_yaml_str
    }


def existing_files(names: str) -> list[Path]:
    listed = [names] if Path(names).exists() else names.split(os.pathsep)
    paths = [Path(name).expanduser().absolute() for name in listed if name]
    return [path for path in paths if path.exists()]


def choose_context(paths: list[Path], name: str | None) -> Chosen:
    """The first file to define a name, or to set current-context, wins."""
    files = [_read(path) for path in paths]
    name = name or next((file.current_context for file in files if file.current_context), None)
    if not name:
        raise NoCredentials("current-context is not set: pass --context NAME")
    context = _first("context", name, [file.contexts for file in files]).context
    cluster = _first("cluster", context.cluster, [file.clusters for file in files]).cluster
    user = _first("user", context.user, [file.users for file in files]).user if context.user else User()
    _refuse_contradictions(cluster, user)
    return Chosen(cluster, user, context.namespace or "default")


def provider_in(path: Path, user: str) -> AuthProvider | None:
    """That user's auth-provider, as the file has it now."""
    return _first("user", user, [_read(path).users]).user.auth_provider


def _first(kind: str, name: str, lists: list[tuple[_Entry, ...]]) -> _Entry:
    for entries in lists:
        found = [entry for entry in entries if entry.name == name]
        if len(found) > 1:
            raise NoCredentials(f"one file defines the {kind} {name!r} twice")
        if found:
            return found[0]
    raise NoCredentials(f"there is no {kind} {name!r}")


def _read(path: Path) -> _File:
    try:
        with path.open("rb") as stream:
            document = next(yaml.load_all(stream, _Loader), None)
        file = msgspec.convert(_without_nulls(document or {}), _File)
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise NoCredentials(f"{path.name} is malformed: {' '.join(str(error).split())}") from error
    _resolve_paths(file, path)
    return file


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value


def _resolve_paths(file: _File, origin: Path) -> None:
    def resolved(path: str) -> str:
        return path and os.path.normpath(origin.parent / path)

    for cluster in (entry.cluster for entry in file.clusters):
        cluster.certificate_authority = resolved(cluster.certificate_authority)
    for name, user in ((entry.name, entry.user) for entry in file.users):
        user.client_certificate = resolved(user.client_certificate)
        user.client_key = resolved(user.client_key)
        user.token_file = resolved(user.token_file)
        if user.auth_provider:
            user.auth_provider.file, user.auth_provider.user = str(origin), name
        if user.exec and os.sep in user.exec.command:  # a bare name is looked up in PATH
            user.exec.command = resolved(user.exec.command)


def _refuse_contradictions(cluster: Cluster, user: User) -> None:
    authority = cluster.certificate_authority or cluster.certificate_authority_data
    exclusive = {
        "certificate-authority and certificate-authority-data": (
            cluster.certificate_authority and cluster.certificate_authority_data
        ),
        "certificate-authority and insecure-skip-tls-verify": authority and cluster.insecure_skip_tls_verify,
        "client-certificate and client-certificate-data": (
            user.client_certificate and user.client_certificate_data
        ),
        "client-key and client-key-data": user.client_key and user.client_key_data,
        "a token and username": (user.token or user.token_file) and user.username,
        "exec and auth-provider": user.exec and user.auth_provider,
    }
    for fields, both_set in exclusive.items():
        if both_set:
            raise NoCredentials(f"{fields} cannot both be set")
    if not cluster.server.lower().startswith(("https://", "http://")):
        raise NoCredentials("the cluster's server must start with https:// or http://")
    if (user.client_certificate or user.client_certificate_data) and not (
        user.client_key or user.client_key_data
    ):
        raise NoCredentials("client-certificate needs client-key")
    if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        raise NoCredentials("as-uid, as-groups and as-user-extra need a user in `as`")


def file_or_data(field: str, path: str, data: str) -> bytes:
    """The content of a field such as client-key, or of its twin that ends in -data."""
    try:
        return Path(path).read_bytes() if path else base64.b64decode(data)
    except OSError as error:
        raise NoCredentials(f"cannot read {field} {path}: {error.strerror}") from error
    except ValueError as error:
        raise NoCredentials(f"{field}-data is not base64") from error


async def configure(cluster: dict[str, object], user: dict[str, object]) -> Configuration:
    """The library's settings for one cluster and one user."""
    document = {
        "clusters": [{"name": "only", "cluster": cluster}],
        "users": [{"name": "only", "user": user}],
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
    }
    configuration = Configuration()
    await config.load_kube_config_from_dict(document, "only", configuration)
    return configuration
