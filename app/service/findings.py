from collections.abc import Iterable, Iterator

from app.kube.informer import Informer
from app.ledger.kinds import KINDS
from app.report.findings import Finding, finding, findings
from app.report.words import some
from app.service.extender import Extender
from app.service.pacing import paced

_LOST_WITHOUT = {kind.path: kind.without for kind in KINDS if kind.without}


async def all_findings(extender: Extender) -> list[Finding]:
    """What this process cannot see, and then what is wrong with what it does."""
    runtime = extender.runtime
    informers = [*runtime.cache.informers.values()] if runtime else []
    informers += [runtime.leadership.informer] if runtime and runtime.leadership else []
    blind = list(_blind_spots(informers))
    return blind + [found async for found in paced(findings(extender.scheduler)) if found]


def _blind_spots(informers: Iterable[Informer]) -> Iterator[Finding]:
    forbidden: dict[str, list[str]] = {}  # by what is lost
    for informer in informers:
        if informer.error and informer.absent and informer.path in _LOST_WITHOUT:
            forbidden.setdefault(_LOST_WITHOUT[informer.path], []).append(informer.path.rpartition("/")[2])
        elif informer.error:
            fix = "Check Berth's roles, and its way to the API server."
            yield finding("rbac", "error", f"cannot follow {informer.path}: {informer.error}", fix)
    for loss, plurals in forbidden.items():
        fix = "Apply this version's manifests, or upgrade the chart."
        yield finding("rbac", "warning", f"cannot list {some(plurals)}: {loss}", fix)
