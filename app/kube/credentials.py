"""Where the API server is, and who we are to it: the same as to kubectl."""

import asyncio
import logging
import os
import time
from urllib.parse import quote

import msgspec
from kubernetes_asyncio import config
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config.incluster_config import SERVICE_TOKEN_FILENAME
from yarl import URL

from app.kube.errors import NoCredentials
from app.kube.kubeconfig import Chosen, Cluster, User, choose_context, configure, existing_files
from app.kube.logins import Login, log_in
from app.kube.proxies import proxy_for

log = logging.getLogger(__name__)

_RENEW_AHEAD = 60
_CHECK_EVERY = 10
_BETWEEN_RENEWALS = 1  # or a user who is refused for good would run the plugin for every request


class Credentials:
    def __init__(self, configuration: Configuration, chosen: Chosen, login: Login) -> None:
        self.configuration = configuration
        self.namespace = chosen.namespace
        self.login = login
        self.failure = ""  # of the last renewal
        self._chosen = chosen
        self._renewal: asyncio.Task[None] | None = None
        self._rest_until = 0.0

    def headers(self) -> list[tuple[str, str]]:
        headers = _impersonation(self._chosen.user)
        if self.login.authorization:
            headers.append(("Authorization", self.login.authorization))
        if self._chosen.cluster.disable_compression:
            headers.append(("Accept-Encoding", "identity"))
        return headers

    async def renew(self) -> None:
        """Callers share one attempt, which outlives their timeouts. If it fails, the login stays."""
        if self._renewal is None:
            if time.monotonic() < self._rest_until:
                return
            self._renewal = asyncio.create_task(self._log_in_again())
        await asyncio.shield(self._renewal)

    async def keep_fresh(self) -> None:
        """Renews early, so that no bind waits for a plugin."""
        while True:
            await asyncio.sleep(_CHECK_EVERY)
            if time.time() + _RENEW_AHEAD >= self.login.expires:
                await self.renew()

    async def _log_in_again(self) -> None:
        try:
            self.login, self.failure = await log_in(self._chosen.user, self._chosen.cluster), ""
        except (NoCredentials, OSError, ValueError) as error:
            self.failure = str(error)
            log.warning("cannot renew the credentials", extra={"error": self.failure})
        finally:
            self._renewal, self._rest_until = None, time.monotonic() + _BETWEEN_RENEWALS


async def load_credentials(kubeconfig: str | None, context: str | None = None) -> Credentials:
    """From the file, else KUBECONFIG, else the pod's ServiceAccount. Never from ~/.kube/config unasked."""
    names = kubeconfig or os.environ.get("KUBECONFIG")
    if not names:
        if context:
            raise NoCredentials("--context needs a kubeconfig: pass --kubeconfig FILE, or set KUBECONFIG")
        return await _of_service_account()
    if not (paths := existing_files(names)):
        raise NoCredentials(f"the kubeconfig {names} does not exist")
    try:
        chosen = _without_secrets_in_the_clear(choose_context(paths, context))
        return await _credentials(await configure(msgspec.to_builtins(chosen.cluster), {}), chosen)
    except (NoCredentials, config.ConfigException, OSError, ValueError) as error:
        raise NoCredentials(f"cannot use the kubeconfig {names}: {error}") from error


def _without_secrets_in_the_clear(chosen: Chosen) -> Chosen:
    """Like kubectl, we log in only over TLS. An http:// server, such as `kubectl proxy`, does that for us."""
    user = chosen.user
    bare = User(
        as_user=user.as_user, as_uid=user.as_uid, as_groups=user.as_groups, as_user_extra=user.as_user_extra
    )
    if user == bare or URL(chosen.cluster.server).scheme == "https":
        return chosen
    log.warning("the kubeconfig's credentials are not sent, because its server is not https://")
    return chosen._replace(user=bare)


async def _of_service_account() -> Credentials:
    configuration = Configuration()
    try:
        config.load_incluster_config(configuration, try_refresh_token=False)
    except config.ConfigException:
        raise NoCredentials("not in a cluster: pass --kubeconfig FILE, or set KUBECONFIG") from None
    return await _credentials(
        configuration, Chosen(Cluster(), User(token_file=SERVICE_TOKEN_FILENAME), "default")
    )


async def _credentials(configuration: Configuration, chosen: Chosen) -> Credentials:
    configuration.proxy = proxy_for(URL(configuration.host or ""), chosen.cluster.proxy_url)
    # Go accepts an authority with no key usage, as MicroK8s makes it. Python from 3.13 on would not.
    configuration.disable_strict_ssl_verification = True
    if not all(value.isprintable() for _, value in _impersonation(chosen.user)):
        raise NoCredentials("as, as-uid, as-groups and as-user-extra cannot hold control characters")
    return Credentials(configuration, chosen, await log_in(chosen.user, chosen.cluster))


def _impersonation(user: User) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.as_user)] if user.as_user else []
    if user.as_uid:
        headers.append(("Impersonate-Uid", user.as_uid))
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return headers
