"""`berth scheduler-config`."""

from typing import Annotated
from urllib.parse import urlsplit

import typer

from app.cli import device_flags


def _http_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError as error:
        raise typer.BadParameter(f"{url!r} is not a URL: {error}") from None
    if not usable or parts.query or parts.fragment:
        raise typer.BadParameter(f"{url!r} is not an address like http://127.0.0.1:8888")
    return url


def scheduler_config(
    url: Annotated[
        str, typer.Option(envvar="BERTH_URL", callback=_http_url, help="Where kube-scheduler finds Berth.")
    ] = "http://127.0.0.1:8888",
    scheduler_name: Annotated[
        str,
        typer.Option(envvar="BERTH_SCHEDULER_NAME", help="The second scheduler's name, and its Lease's."),
    ] = "berth",
    in_default_scheduler: Annotated[
        bool,
        typer.Option(
            "--in-default-scheduler",
            envvar="BERTH_IN_DEFAULT_SCHEDULER",
            help="Configure the cluster's own scheduler, which then calls Berth for GPU pods only.",
        ),
    ] = False,
    scheduler_kubeconfig: Annotated[
        str | None,
        typer.Option(
            envvar="BERTH_SCHEDULER_KUBECONFIG",
            metavar="PATH",
            help="kube-scheduler's own kubeconfig. Without it, it uses its pod's ServiceAccount.",
        ),
    ] = None,
    gpu_resource: device_flags.GpuResource = None,
    rename_resource: device_flags.RenameResource = None,
) -> None:
    """Print the KubeSchedulerConfiguration that makes kube-scheduler call Berth."""
    import yaml

    from app.lab.scheduler_profile import scheduler_profile

    devices = device_flags.devices_from(gpu_resource=gpu_resource, rename_resource=rename_resource)
    profile = scheduler_profile(url, scheduler_name, in_default_scheduler, devices)
    if scheduler_kubeconfig:
        profile.setdefault("clientConnection", {})["kubeconfig"] = scheduler_kubeconfig
    typer.echo(yaml.safe_dump(profile, sort_keys=False), nl=False)
