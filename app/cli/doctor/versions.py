"""Whether the kube-scheduler beside Berth is within Kubernetes's version skew policy."""

import re
from collections.abc import AsyncIterator

from app.cli.doctor.survey import NotChecked, Survey, image_of
from app.report.findings import Finding, finding


def _minor(version: str) -> int | None:
    """Vendors add to it, as in v1.33.5-eks-113cf36 and v1.33.4+k3s1."""
    found = re.match(r"v?1\.(\d+)", version)
    return int(found[1]) if found else None


async def skew(survey: Survey) -> AsyncIterator[Finding]:
    tags = {
        container["image"]: image_of(container)[1]
        for pod in await survey.templates()
        for container in pod["spec"]["containers"]
        if "kube-scheduler" in (container["name"], image_of(container)[0])
    }
    if not tags:
        return
    version = (await survey.client.get("/version"))["gitVersion"]
    server, unknown = _minor(version), []
    fix = f"Give kube-scheduler's image (the chart's scheduler.image) a tag of v1.{server}."
    for image, tag in sorted(tags.items()):
        minor = _minor(tag)
        if minor is None or server is None:
            unknown.append(image)
        elif minor > server:
            message = (
                f"kube-scheduler {tag} is newer than the API server, {version}: "
                "it can wait for APIs that are not served, and schedule nothing"
            )
            yield finding("version", "error", message, fix)
        elif minor < server - 1:
            message = (
                f"kube-scheduler {tag} is more than one minor version older than the API server, {version}"
            )
            yield finding("version", "warning", message, fix)
    if unknown:
        raise NotChecked(
            f"{unknown[0]} cannot be compared with {version}", "Name a version in the image's tag."
        )
