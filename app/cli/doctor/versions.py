"""Whether the kube-scheduler beside Berth is within Kubernetes's version skew policy.

Under `--emulated-version` a program behaves as an earlier release than its binary's. That release counts.
"""

import re
from collections.abc import AsyncIterator
from typing import NamedTuple

from app.cli.doctor.survey import NotChecked, Survey, image_of
from app.kube.releases import minor_of
from app.model.shared import Json
from app.report.findings import Finding, finding

# The flag takes `1.33` and `kube=1.33`, after an equals sign or as the next argument.
_EMULATION = re.compile(r"--emulated-version[= ](?:kube=)?(v?1\.[0-9]+)")


class Program(NamedTuple):
    version: str  # of its binary
    emulated: int | None

    @property
    def minor(self) -> int | None:
        """The release that it behaves as."""
        return self.emulated or minor_of(self.version)

    @property
    def emulates(self) -> bool:
        return self.minor != minor_of(self.version)

    def __str__(self) -> str:
        return f"{self.version} emulating 1.{self.minor}" if self.emulates else self.version


def scheduler_in(pod: Json) -> Program | None:
    for container in pod["spec"]["containers"]:
        name, tag = image_of(container)
        if "kube-scheduler" in (container["name"], name):
            command = " ".join([*(container.get("command") or ()), *(container.get("args") or ())])
            flag = _EMULATION.search(command)
            return Program(tag or container["image"], minor_of(flag[1]) if flag else None)
    return None


async def skew(survey: Survey) -> AsyncIterator[Finding]:
    schedulers = dict.fromkeys(filter(None, map(scheduler_in, await survey.templates())))
    if not schedulers:
        return
    answer = await survey.client.get("/version")
    server, unknown = Program(answer["gitVersion"], minor_of(f"1.{answer.get('emulationMinor')}")), []
    for scheduler in schedulers:
        if scheduler.minor is None or server.minor is None:
            unknown.append(scheduler)
        elif scheduler.minor > server.minor:
            message = (
                f"kube-scheduler {scheduler} is newer than the API server, {server}: "
                "it can wait for APIs that are not served, and schedule nothing"
            )
            yield finding("version", "error", message, _fix(scheduler, server))
        elif scheduler.minor < server.minor - 1:
            message = (
                f"kube-scheduler {scheduler} is more than one minor version older "
                f"than the API server, {server}"
            )
            yield finding("version", "warning", message, _fix(scheduler, server))
    if unknown:
        raise NotChecked(
            f"kube-scheduler {unknown[0]} cannot be compared with {server}",
            "Name a version in the image's tag.",
        )


def _fix(scheduler: Program, server: Program) -> str:
    release = f"1.{server.minor}"
    if server.emulates and (minor_of(scheduler.version) or 0) > (server.minor or 0):
        return (
            f"Upgrade the chart with --set emulatedVersion={release}, "
            f"or give kube-scheduler --emulated-version={release}."
        )
    retag = f"Give kube-scheduler's image (the chart's scheduler.image) a tag of v{release}"
    if scheduler.emulates:
        return f"{retag}, and drop its --emulated-version (the chart's emulatedVersion)."
    return f"{retag}."
