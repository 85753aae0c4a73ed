"""Where the API server is, and who we are to it."""

import asyncio
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from kubernetes_asyncio import config
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

from app.kube.errors import NoCredentials

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Credentials:
    configuration: Configuration
    loader: KubeConfigLoader | None = None

    @property
    def namespace(self) -> str:
        context = (
            self.loader.current_context["context"] if self.loader and self.loader.current_context else {}
        )
        return str(context.get("namespace") or "default")

    async def keep_fresh(self) -> None:
        """The library's refresher dies at an exec plugin's first failure, so it is started again."""
        while self.loader and self.configuration.api_key:
            try:
                await config.refresh_token(self.loader, self.configuration)
            except Exception as error:
                log.warning("cannot refresh the token", extra={"error": str(error)})
                await asyncio.sleep(1)
            else:
                return


async def load_credentials(kubeconfig: str | None, context: str | None = None) -> Credentials:
    """From the file, else KUBECONFIG, else the pod's ServiceAccount. Never from ~/.kube/config unasked."""
    configuration = Configuration()
    files = kubeconfig or os.environ.get("KUBECONFIG")
    if not files:
        try:
            config.load_incluster_config(client_configuration=configuration)
        except config.ConfigException:
            raise NoCredentials("not in a cluster: pass --kubeconfig FILE, or set KUBECONFIG") from None
        return Credentials(configuration)
    if not any(Path(file).expanduser().is_file() for file in files.split(os.pathsep)):
        raise NoCredentials(f"the kubeconfig {files} does not exist")
    try:
        loading = config.load_kube_config(
            files, context, client_configuration=configuration, persist_config=False
        )
        return Credentials(configuration, await asyncio.wait_for(loading, 60))
    except Exception as error:  # the loader passes on whatever its parsers and plugins raise
        raise NoCredentials(f"cannot use the kubeconfig {files}: {error or 'timed out'}") from error
