"""What a kubeconfig's user shows to the API server, by kubectl's order of precedence."""

import base64
import math
import time
from pathlib import Path
from typing import NamedTuple

from app.kube.errors import NoCredentials
from app.kube.exec_plugin import run_plugin
from app.kube.kubeconfig import Cluster, User, file_or_data
from app.kube.oidc import oidc_authorization

_READ_AGAIN_AFTER = 60  # as client-go does a token's file


class Login(NamedTuple):
    authorization: str = ""
    certificate: bytes = b""  # in PEM, with its key
    expires: float = math.inf  # by the wall clock, which is what plugins state

    def is_same(self, other: "Login") -> bool:
        return self.authorization == other.authorization and self.certificate == other.certificate


async def log_in(user: User, cluster: Cluster) -> Login:
    authorization, certificate = await _authorization(user), _certificate(user)
    if authorization or certificate or not user.exec:
        return Login(authorization, certificate, time.time() + _READ_AGAIN_AFTER)
    status = await run_plugin(user.exec, cluster)
    if status.client_certificate_data:
        certificate = f"{status.client_certificate_data}\n{status.client_key_data}".encode()
    expires = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
    if status.token:
        authorization = _bearer(status.token, "the exec plugin's token")
    return Login(authorization, certificate, expires)


async def _authorization(user: User) -> str:
    if user.token_file:
        try:
            return _bearer(Path(user.token_file).read_text(), f"tokenFile {user.token_file}")
        except OSError as error:
            if not user.token:
                raise NoCredentials(f"cannot read tokenFile {user.token_file}: {error.strerror}") from error
    if user.token:
        return _bearer(user.token, "token")
    if user.username:
        return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    if not (provider := user.auth_provider):
        return ""
    if provider.name != "oidc":
        raise NoCredentials(f"auth-provider {provider.name!r} is not supported: use an exec plugin")
    return await oidc_authorization(provider)


def _bearer(token: str, origin: str) -> str:
    token = token.strip()
    if not token or not token.isprintable():
        raise NoCredentials(f"{origin} must hold one line of text")
    return f"Bearer {token}"


def _certificate(user: User) -> bytes:
    certificate = file_or_data("client-certificate", user.client_certificate, user.client_certificate_data)
    if not certificate:
        return b""
    return certificate + b"\n" + file_or_data("client-key", user.client_key, user.client_key_data)
