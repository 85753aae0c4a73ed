"""The four verbs, free of their wire format."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from app.kube.scheduler_profile import SMALLEST_SAMPLE
from app.ledger.dra.resolver import Posted
from app.ledger.node_state import NodeState
from app.ledger.reader import Reader
from app.ledger.records import Task
from app.model.shared import Json
from app.placement.fit import judge
from app.placement.refusal import Reason, Refusal
from app.placement.verdicts import FilterResult
from app.planner.scheduler import Outcome, Scheduler
from app.report.shortfall import Detail, Examiner
from app.service.bind_errors import BindError
from app.service.binder import BindCall
from app.service.clock import now
from app.service.history import History
from app.service.pacing import paced, run_paced
from app.service.runtime import Runtime


@dataclass(frozen=True)
class Extender:
    scheduler: Scheduler
    reader: Reader
    runtime: Runtime | None  # None for a snapshot
    history: History = field(default_factory=History, kw_only=True)

    def unready(self) -> str:
        return self.runtime.cache.unready() if self.runtime else ""

    def inactive(self) -> str:
        """Why nothing is held, bound or evicted now; empty if it is."""
        return self.runtime.authority.refusal() if self.runtime else "this is a snapshot"

    @property
    def only_looks(self) -> bool:
        """Every verb is then a dry run, but for bind, which refuses."""
        return self.runtime is None or self.runtime.authority.read_only

    def node_names(self) -> list[str]:
        return sorted(name for name, state in self.scheduler.ledger.nodes.items() if state.offer)

    async def resolved(self, task: Task, posted: Posted | None = None) -> Task:
        """With what its owner, volumes and claims say. A new selector is evaluated first, in small steps."""
        task = self.scheduler.ledger.volumes.resolve(self.scheduler.ledger.owners.resolve(task))
        dra = self.scheduler.ledger.dra
        task = dra.resolve(task, posted)
        if not (task.pod.resource_claims and dra.is_behind):
            return task
        async for _ in paced(dra.catch_up()):
            pass
        return dra.resolve(task, posted)

    async def evaluated(self, tasks: Sequence[Task]) -> list[Task]:
        """The cluster's pods as they are after a wait for their selectors, which only a server needs."""
        return list(tasks)

    async def filter(
        self, task: Task, names: Sequence[str], supplied: Mapping[str, Json], *, is_stock: bool, samples: bool
    ) -> FilterResult | None:
        """`is_stock` unless the caller has said that its own DRA allocator is off.

        A caller that `samples` the nodes may get None, and is then to try the pod again.
        """
        await self._catch_up_with(task)
        if self.runtime and task.uid in self.scheduler.ledger.pending:
            self.scheduler.ledger.dra.note_call(task, names, is_stock=is_stock)
            if task.pod.resource_claims:
                await self.runtime.cache.catch_up_with_resource_claims(task)
        task = await self.resolved(task)
        async for _ in paced(self.scheduler.prepare(task, now())):
            pass
        is_sample = samples and SMALLEST_SAMPLE <= len(names) < len(self.scheduler.ledger.nodes)
        verdicts = (self.scheduler.filter_sample if is_sample else self.scheduler.filter)(task, names, now())
        if self.runtime:
            await self.runtime.stepper.stay_ahead()
        if verdicts is None or not supplied:
            return verdicts
        unknown = Refusal(Reason.UNKNOWN_NODE).message
        async for name in paced([name for name in supplied if verdicts.hopeless.get(name) == unknown]):
            if (state := self._stand_in(name, supplied)) is not None:
                del verdicts.hopeless[name]
                refusal = judge(task.shape, state)
                verdicts.add(name, refusal, refusal.message if refusal else "")
        return verdicts

    async def dry_filter(
        self, task: Task, names: Sequence[str], supplied: Mapping[str, Json]
    ) -> FilterResult:
        if task.pod.resource_claims and task.uid in self.scheduler.ledger.pending:
            await self.evaluated([task])  # like explain, it holds up no other pod
            task = self.scheduler.ledger.blind_spots.resolve(await self.resolved(task))
        verdicts, examiner = FilterResult([], {}, {}), Examiner(self.scheduler, task)
        refusal = self.scheduler.ask.refusal(task)
        texts: dict[str, str] = {}  # one copy of each, since a long one may be said of every node
        async for name in paced(names):
            state = self._stand_in(name, supplied) or self.scheduler.ledger.nodes.get(name)
            detail = Detail(refusal, refusal.text, []) if refusal else examiner.detail(state)
            verdicts.add(name, detail.refusal, texts.setdefault(detail.text, detail.text))
        return verdicts

    def prioritize(self, task: Task, names: Sequence[str], *, dry_run: bool) -> list[tuple[str, int]]:
        scores = self.scheduler.prioritize(task, names, None if dry_run else now())
        return list((dict.fromkeys(names, 0) | dict(scores)).items()) if dry_run else scores

    async def preempt(
        self, task: Task, proposed: Mapping[str, Collection[str]], *, dry_run: bool
    ) -> dict[str, list[str]]:
        scheduler = self.scheduler
        if scheduler.ledger.blind_spots.against_evicting():
            return {}
        if not dry_run:
            await self._catch_up_with(task)
        chosen = await run_paced(scheduler.preempt(task, proposed, now(), dry_run=dry_run))
        if chosen and self.runtime and not dry_run and task.uid:
            denial = await self.runtime.evictor.why_bind_is_denied(task, next(iter(chosen)))
            if denial:
                scheduler.bound(task, Outcome(denial, denied=True), now())
                return {}
            self.runtime.announcer.preempted_by_scheduler(task, chosen)
            if recorder := self.history.recorder:
                recorder.proposed(chain(*chosen.values()), task)
        return chosen

    async def bind(self, call: BindCall) -> None:
        if self.runtime is None:
            raise BindError(self.inactive())
        await self.runtime.binder.bind(call)

    def dry_bind(self, call: BindCall) -> None:
        ledger = self.scheduler.ledger
        task = ledger.find(call.namespace, call.name)
        if task is None or call.uid not in ("", task.uid):
            raise BindError("there is no such pod")
        if task.node and task.node != call.node:
            raise BindError(f"the pod is already bound to {task.node}")
        if task.node:
            return
        if refusal := self.scheduler.ask.refusal(task):
            raise BindError(refusal.text)
        if (detail := Examiner(self.scheduler, task).detail(ledger.nodes.get(call.node))).refusal:
            raise BindError(detail.text)

    async def _catch_up_with(self, task: Task) -> None:
        """The scheduler's watch may have overtaken ours."""
        if self.runtime and self.runtime.cache.is_behind(task):
            await self.runtime.cache.catch_up_with(task)

    def _stand_in(self, name: str, supplied: Mapping[str, Json]) -> NodeState | None:
        """For a node that came with the request, and that our watch has not brought yet."""
        known = self.scheduler.ledger.nodes.get(name)
        if name not in supplied or (known and known.offer):
            return None
        state = NodeState(name, self.reader.offer(supplied[name]))
        state.claims = known.claims if known else {}
        return state
