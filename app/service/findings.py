from app.report.findings import Finding, finding, findings
from app.service.extender import Extender
from app.service.pacing import paced


async def all_findings(extender: Extender) -> list[Finding]:
    """What this process cannot see, and then what is wrong with what it does."""
    runtime = extender.runtime
    informers = [*runtime.cache.informers.values()] if runtime else []
    informers += [runtime.leadership.informer] if runtime and runtime.leadership else []
    fix = "Check Berth's roles, and its way to the API server."
    blind = [
        finding("rbac", "error", f"cannot follow {i.path}: {i.error}", fix) for i in informers if i.error
    ]
    return blind + [found async for found in paced(findings(extender.scheduler)) if found]
