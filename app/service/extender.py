"""The four verbs, free of their wire format."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from app.ledger.book import Book
from app.ledger.reader import Reader
from app.ledger.records import Task
from app.model.shared import Json
from app.policy.engine import Engine
from app.policy.fit import judge
from app.policy.refusal import Reason, Refusal
from app.policy.verdicts import Sorted
from app.report.shortfall import Detail, Examiner
from app.service.binder import BindCall
from app.service.clock import now
from app.service.politely import politely
from app.service.runtime import Runtime
from app.service.writer import BindError


@dataclass(frozen=True)
class Extender:
    engine: Engine
    reader: Reader
    runtime: Runtime | None  # None for a snapshot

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
        return sorted(name for name, book in self.engine.ledger.books.items() if book.offer)

    async def filter(self, task: Task, names: Sequence[str], supplied: Mapping[str, Json]) -> Sorted:
        if self.runtime and self.runtime.cache.is_behind(task):
            await self.runtime.cache.catch_up_with(task)
        verdicts = self.engine.filter(task, names, now())
        unknown = Refusal(Reason.UNKNOWN_NODE).message
        async for name in politely([name for name in supplied if verdicts.hopeless.get(name) == unknown]):
            if (book := self._stand_in(name, supplied)) is not None:
                del verdicts.hopeless[name]
                refusal = judge(task.shape, book)
                verdicts.add(name, refusal, refusal.message if refusal else "")
        return verdicts

    async def dry_filter(self, task: Task, names: Sequence[str], supplied: Mapping[str, Json]) -> Sorted:
        verdicts, examiner = Sorted([], {}, {}), Examiner(self.engine, task)
        refusal = self.engine.gate(task, now())
        texts: dict[str, str] = {}  # one copy of each, since a long one may be said of every node
        async for name in politely(names):
            book = self._stand_in(name, supplied) or self.engine.ledger.books.get(name)
            detail = Detail(refusal, refusal.text, []) if refusal else examiner.detail(book)
            verdicts.add(name, detail.refusal, texts.setdefault(detail.text, detail.text))
        return verdicts

    def prioritize(self, task: Task, names: Sequence[str], *, dry_run: bool) -> list[tuple[str, int]]:
        scores = self.engine.prioritize(task, names, None if dry_run else now())
        return list((dict.fromkeys(names, 0) | dict(scores)).items()) if dry_run else scores

    def preempt(
        self, task: Task, proposed: Mapping[str, Collection[str]], *, dry_run: bool
    ) -> dict[str, list[str]]:
        return self.engine.preempt(task, proposed, now(), dry_run=dry_run)

    async def bind(self, call: BindCall) -> None:
        if self.runtime is None:
            raise BindError(self.inactive())
        await self.runtime.binder.bind(call)

    def dry_bind(self, call: BindCall) -> None:
        ledger = self.engine.ledger
        task = ledger.find(call.namespace, call.name)
        if task is None or call.uid not in ("", task.uid):
            raise BindError("there is no such pod")
        if task.node and task.node != call.node:
            raise BindError(f"the pod is already bound to {task.node}")
        if task.node:
            return
        if refusal := self.engine.gate(task, now()):
            raise BindError(refusal.text)
        if (detail := Examiner(self.engine, task).detail(ledger.books.get(call.node))).refusal:
            raise BindError(detail.text)

    def _stand_in(self, name: str, supplied: Mapping[str, Json]) -> Book | None:
        """For a node that came with the request, and that our watch has not brought yet."""
        known = self.engine.ledger.books.get(name)
        if name not in supplied or (known and known.offer):
            return None
        book = Book(name, self.reader.offer(supplied[name]))
        book.claims = known.claims if known else {}
        return book
