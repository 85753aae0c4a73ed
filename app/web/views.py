"""The routes for people. None of them changes anything."""

from importlib.metadata import version
from itertools import islice

from fastapi import APIRouter, HTTPException, Request, Response

from app.ledger.records import Task
from app.report.explain import Explanation, explain
from app.report.findings import Finding, finding, findings
from app.report.groups import PODLESS_HINT, GroupReport, group_report, group_statuses, podless_groups
from app.report.nodes import NodeReport, node_report
from app.report.queues import QueueReport, queue_reports
from app.service.clock import now
from app.service.extender import Extender
from app.service.pacing import paced, run_paced
from app.web.bodies import read_manifest
from app.web.manifests import Pod
from app.web.replies import json_reply, takes
from app.web.wire import EXAMPLE_POD


def view_routes(extender: Extender) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Views"])
    scheduler, ledger = extender.scheduler, extender.scheduler.ledger

    def report(name: str) -> NodeReport | None:
        state = ledger.nodes.get(name)
        return node_report(state) if state and state.offer and state.offer.managed else None

    async def explanation(task: Task) -> Response:
        found = await run_paced(explain(scheduler, task))
        if reason := extender.unready():
            found["summary"] = f"Berth binds nothing now: {reason}. {found['summary']}"
        return json_reply(found)

    @router.get("/nodes", response_model=list[NodeReport])
    async def nodes() -> Response:
        """Every node that Berth manages."""
        return json_reply([shown async for name in paced(extender.node_names()) if (shown := report(name))])

    @router.get("/nodes/{name}", response_model=NodeReport)
    async def node(name: str) -> Response:
        """What one node offers, what is used, who is on each card, and what is wrong."""
        if shown := report(name):
            return json_reply(shown)
        raise HTTPException(404, f"Berth manages no node called {name}")

    @router.get("/explain/{namespace}/{pod}", response_model=Explanation)
    async def explain_pod(namespace: str, pod: str) -> Response:
        """Why a pod of the cluster can or cannot start."""
        if task := ledger.find(namespace, pod):
            return await explanation(task)
        podless = (job.name for job in podless_groups(scheduler) if job.key.namespace == namespace)
        hint = "".join(f". About PodGroup {name}: {PODLESS_HINT}" for name in islice(podless, 1))
        raise HTTPException(404, f"there is no unfinished pod {namespace}/{pod}{hint}")

    @router.post(
        "/explain", response_model=Explanation, openapi_extra=takes(Pod, EXAMPLE_POD, "application/yaml")
    )
    async def explain_manifest(request: Request) -> Response:
        """Whether a pod that does not exist yet could start. A Deployment or a Job stands for its pod."""
        return await explanation(await read_manifest(await request.body(), extender))

    @router.get("/podgroups", response_model=list[GroupReport])
    async def pod_groups() -> Response:
        """Every gang, with or without a PodGroup, and why it waits."""
        reports = [
            group_report(scheduler, *found)
            async for found in paced(group_statuses(scheduler, now(), search=bool(extender.inactive())))
        ]
        return json_reply(sorted(reports, key=lambda report: (report["namespace"], report["name"])))

    @router.get("/queues", response_model=list[QueueReport])
    async def queues() -> Response:
        """Each queue's limits, use and share."""
        return json_reply([report async for report in paced(queue_reports(scheduler))])

    @router.get("/findings", response_model=list[Finding])
    async def what_is_wrong() -> Response:
        """What `berth doctor` reports of the cluster, each with its fix."""
        runtime = extender.runtime
        informers = [*runtime.cache.informers.values()] if runtime else []
        informers += [runtime.leadership.informer] if runtime and runtime.leadership else []
        fix = "Check Berth's roles, and its way to the API server."
        blind = [
            finding("rbac", "error", f"cannot follow {i.path}: {i.error}", fix) for i in informers if i.error
        ]
        return json_reply(blind + [found async for found in paced(findings(scheduler)) if found])

    @router.get("/status")
    async def status() -> Response:
        """Whether this replica is ready, and whether it is the one that acts."""
        reason = extender.inactive()
        return json_reply(
            {
                "version": version("kube-berth"),
                "ready": not extender.unready(),
                "acting": not reason,
                "reason": reason,
            }
        )

    return router
