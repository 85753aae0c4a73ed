"""The routes that say why a pod or a whole job can or cannot start."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Annotated, Literal, NamedTuple, NotRequired

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import PlainTextResponse

from app.history.endings import DISRUPTED
from app.history.words import Ended, about_a_job, about_a_pod, about_an_interruption, ended_as, last_run
from app.ledger.lineage import run_name
from app.model.owners import kind_named
from app.report.account import account, add_details, put_first, retell
from app.report.explain import Explanation, explain, in_words_only
from app.report.groups import PODLESS_HINT, podless_groups
from app.report.jobs import (
    JobExplanation,
    Skipped,
    WorkloadAnswer,
    explain_job,
    pods_of,
    suspended,
    unreadable,
    without_pods,
)
from app.report.node_survey import NodePage
from app.report.plain_text import MOST_NODES, explanation_lines
from app.report.unevaluated import with_its_gang
from app.report.words import some
from app.service.extender import Extender
from app.service.pacing import run_paced
from app.service.posted import explain_posted
from app.web.bodies import read_manifest
from app.web.manifests import Pod
from app.web.replies import json_reply, takes
from app.web.wire import EXAMPLE_POD

Namespace = Annotated[str, Query(max_length=63, description="For objects that name none.")]
ListSkipped = Annotated[bool, Query(description="List the other documents, also for a file of one pod.")]


class Listing(NamedTuple):
    """How an answer is to be given."""

    page: NodePage
    as_text: bool


async def _listing(
    limit: Annotated[int | None, Query(ge=0, description="List only so many nodes, closest first.")] = None,
    offset: Annotated[int, Query(ge=0, description="Skip so many nodes.")] = 0,
    relevant: Annotated[
        bool | None, Query(description="List only the nodes that matter. The default for text, and not JSON.")
    ] = None,
    format: Annotated[
        Literal["json", "text"], Query(description="`text` is as `berth explain` prints.")
    ] = "json",
) -> Listing:
    if format == "json":
        return Listing(NodePage(limit, offset, bool(relevant)), as_text=False)
    if relevant is False:
        return Listing(NodePage(limit, offset), as_text=True)
    return Listing(NodePage(limit or MOST_NODES, offset, only_relevant=True), as_text=True)


Asked = Annotated[Listing, Depends(_listing)]


class PodOrEnded(Explanation):
    ended: NotRequired[Ended]  # only if it has


class JobOrEnded(JobExplanation):
    ended: NotRequired[Ended]  # of its last run, if it has no pods left


def explanation_routes(extender: Extender) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Views"])
    scheduler = extender.scheduler

    def reply(
        asked: Listing,
        found: Explanation,
        workloads: Sequence[WorkloadAnswer] = (),
        skipped: Sequence[Skipped] = (),
    ) -> Response:
        if reason := extender.unready():
            put_first(workloads[0] if workloads else found, f"Berth binds nothing now: {reason}.")
        if workloads:
            first = workloads[0]
            found["pod"], found["schedulable"], found["evicts"] = (
                first["name"],
                first["schedulable"],
                first["evicts"],
            )
            retell(found, first)
        if unjudged := [f"{each['kind']} {each['name']}" for each in workloads[1:] if not each["pods"]]:
            found["schedulable"] = False
            put_first(found, f"Berth could not judge {some(unjudged)}. About {found['pod']}:")
        lists = {"workloads": workloads, "skipped": skipped}
        return _written(asked, found | {key: items for key, items in lists.items() if items})

    async def ended(asked: Listing, namespace: str, kind: str, name: str, otherwise: str) -> Response:
        stays, doubt = await extender.history.stopped(namespace, kind, name)
        if not stays:
            raise not_found(f"{otherwise}. It may have ended, but {doubt}" if doubt else otherwise, namespace)
        key, last = f"{namespace}/{name}", last_run(stays, is_pod=kind == "pod")
        how, *details = about_a_pod(last[0]) if kind == "pod" else about_a_job(last, stays)
        words = account([how], details=details)
        found = {**in_words_only(key, words, schedulable=False), "ended": ended_as(last)}
        return _written(
            asked, found if kind == "pod" else found | {"workloads": [without_pods(kind, key, words)]}
        )

    def not_found(what: str, namespace: str) -> HTTPException:
        podless = (job.name for job in podless_groups(scheduler) if job.key.namespace == namespace)
        hint = "".join(f". About PodGroup {name}: {PODLESS_HINT}" for name in islice(podless, 1))
        return HTTPException(404, what + hint)

    @router.get("/explain/{namespace}/{pod}", response_model=PodOrEnded)
    async def explain_pod(namespace: str, pod: str, asked: Asked) -> Response:
        """Why a pod of the cluster can or cannot start, or how it has ended."""
        if (task := scheduler.ledger.find(namespace, pod)) is None:
            return await ended(asked, namespace, "pod", pod, f"there is no unfinished pod {namespace}/{pod}")
        task, *_ = await extender.evaluated(with_its_gang(scheduler.ledger, task))
        task = task if task.node else await extender.resolved(task)
        found = await run_paced(explain(scheduler, task, *asked.page))
        if task.node and task.pod.terminating:
            stays, _ = await extender.history.stopped(namespace, "pod", pod)
            told = (stay for stay in stays if stay.uid == task.uid and stay.outcome in DISRUPTED)
            for how, *_ in map(about_a_pod, told):
                put_first(found, how)
        return reply(asked, found)

    @router.get("/explain/{namespace}/{kind}/{name}", response_model=JobOrEnded)
    async def explain_owner(namespace: str, kind: str, name: str, asked: Asked) -> Response:
        """The same for all pods of a Job, PodGroup or other owner. `kind` is as kubectl takes it."""
        if (known_as := kind_named(kind)) == "pod":
            return await explain_pod(namespace, name, asked)
        if not (tasks := await run_paced(pods_of(scheduler, namespace, known_as, name))):
            if idle := suspended(scheduler, namespace, known_as, name):
                return reply(asked, in_words_only(idle["name"], account([]), schedulable=False), [idle])
            said = f"no unfinished pod belongs to {kind} {namespace}/{name}"
            return await ended(
                asked, namespace, known_as, name, f"{said}. If it exists, its events say why it makes none"
            )
        tasks = await extender.evaluated(tasks)
        answer, one = await run_paced(
            explain_job(scheduler, known_as, f"{namespace}/{name}", tasks, asked.page)
        )
        if not extender.history.problem:  # a store that is down must not hold up this answer
            stays, _ = await extender.history.stopped(namespace, known_as, name)
            add_details(answer, about_an_interruption(stays, set(map(run_name, tasks))))
        return reply(asked, one, [answer])

    @router.post(
        "/explain", response_model=JobExplanation, openapi_extra=takes(Pod, EXAMPLE_POD, "application/yaml")
    )
    async def explain_manifest(
        request: Request,
        asked: Asked,
        namespace: Namespace = "default",
        skipped: ListSkipped = False,
    ) -> Response:
        """Whether the workloads of a file could start now, each by itself."""
        file = await read_manifest(await request.body(), extender, namespace)
        answers, first = list[WorkloadAnswer](), None
        for posted in file.jobs:
            if posted.problem:
                answers.append(unreadable(posted.kind, posted.key, posted.problem))
                continue
            page = asked.page if first is None else NodePage(None if asked.page.limit is None else 0)
            answer, one = await explain_posted(posted, file, extender, page)
            answers.append(answer)
            first = first or one
        assert first  # a file with nothing to read was refused
        if len(answers) == answers[0]["pods"] == 1:
            first["schedulable"] = answers[0]["schedulable"]
            retell(first, answers[0])
            return reply(asked, first, skipped=file.skipped if skipped or asked.as_text else ())
        return reply(asked, first, answers, file.skipped)

    return router


def _written(asked: Listing, answer: Mapping[str, object]) -> Response:
    if not asked.as_text:
        return json_reply(answer)
    lines = explanation_lines(answer, every_row=not asked.page.only_relevant, hint="relevant=false")
    return PlainTextResponse("".join(f"{line}\n" for line in lines))
