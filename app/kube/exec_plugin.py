"""Runs a credential plugin. The library's runner hides its prompts, and tells it nothing of the cluster."""

import asyncio
import os
from datetime import datetime
from subprocess import DEVNULL, PIPE

import msgspec

from app.kube.errors import NoCredentials
from app.kube.kubeconfig import Cluster, Exec, file_or_data

_V1, _V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
_EXTENSION = "client.authentication.k8s.io/exec"
_UNATTENDED_TIMEOUT = 60


class Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: Status


async def run_plugin(plugin: Exec, cluster: Cluster) -> Status:
    if not plugin.command:
        raise NoCredentials("exec needs a command")
    if plugin.api_version not in (_V1, _V1BETA1):
        raise NoCredentials(f"exec's apiVersion is {plugin.api_version!r}, and must be {_V1} or {_V1BETA1}")
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise NoCredentials("exec's interactiveMode is Always, but standard input is no terminal")
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    environment = os.environ | {variable.name: variable.value for variable in plugin.env}
    environment["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    return _status(plugin, await _output(plugin, environment, interactive))


def _cluster_info(cluster: Cluster) -> dict[str, object]:
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": file_or_data(
            "certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data
        ),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _EXTENSION), None)
    return {field: value for field, value in info.items() if value} | {"config": config}


async def _output(plugin: Exec, environment: dict[str, str], interactive: bool) -> bytes:
    """Standard error stays ours, so that a prompt is seen while the plugin waits."""
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command, *plugin.args, env=environment, stdin=None if interactive else DEVNULL, stdout=PIPE
        )
    except OSError as error:
        cause = f"cannot run the exec plugin {plugin.command}: {error.strerror}. {plugin.install_hint}"
        raise NoCredentials(cause.strip()) from error
    try:
        async with asyncio.timeout(None if interactive else _UNATTENDED_TIMEOUT):
            output, _ = await process.communicate()
    except TimeoutError:
        raise NoCredentials(
            f"the exec plugin {plugin.command} did not finish in {_UNATTENDED_TIMEOUT} s"
        ) from None
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise NoCredentials(f"the exec plugin {plugin.command} ended with status {process.returncode}")
    return output


def _status(plugin: Exec, output: bytes) -> Status:
    name = f"the exec plugin {plugin.command}"
    try:
        reply = msgspec.json.decode(output, type=_ExecCredential)
    except msgspec.DecodeError as error:
        raise NoCredentials(f"{name} printed no ExecCredential: {error}") from error
    status = reply.status
    if reply.api_version != plugin.api_version:
        raise NoCredentials(
            f"{name} answered with apiVersion {reply.api_version!r}, not {plugin.api_version}"
        )
    if bool(status.client_certificate_data) != bool(status.client_key_data):
        raise NoCredentials(f"{name} gave only one of clientCertificateData and clientKeyData")
    if not status.token and not status.client_certificate_data:
        raise NoCredentials(f"{name} gave neither a token nor a certificate")
    return status
