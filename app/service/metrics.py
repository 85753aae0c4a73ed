"""Prometheus metrics. No label holds a pod's name, or anything else without a bound."""

from collections import Counter as Tally
from contextlib import AbstractContextManager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from app.policy.refusal import reason_of
from app.policy.verdicts import Sorted
from app.report.nodes import deficits
from app.service.extender import Extender
from app.service.politely import politely

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 90)


class Metrics:
    def __init__(self, extender: Extender) -> None:
        self._extender = extender
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        latency = Histogram(
            "berth_verb_duration_seconds",
            "Time to answer a verb.",
            ["verb"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._latency = {verb: latency.labels(verb) for verb in ("filter", "prioritize", "bind", "preempt")}
        self._refusals = Counter(
            "berth_refusals_total", "Filter calls that passed no node.", ["reason"], registry=registry
        )
        self._ready = Gauge("berth_ready", "1 if the cache is synced and fresh.", registry=registry)
        self._age = Gauge(
            "berth_cache_age_seconds", "Since the cache was current.", ["kind"], registry=registry
        )
        self._deficits = Gauge(
            "berth_node_deficit", "Use beyond allocatable.", ["node", "resource"], registry=registry
        )

    def timing(self, verb: str) -> AbstractContextManager[object]:
        return self._latency[verb].time()

    def count_refusal(self, verdicts: Sorted) -> None:
        """Under the commonest reason, preferring nodes that are only full to those that never fit."""
        for message, _ in Tally((verdicts.failed or verdicts.hopeless).values()).most_common(1):
            self._refusals.labels(reason_of(message).name.lower()).inc()

    async def render(self) -> bytes:
        extender = self._extender
        overdrawn = {
            (book.name, resource): amount
            async for book in politely(list(extender.engine.ledger.managed()))
            if book.offer
            for resource, amount in deficits(book).items()
        }
        self._deficits.clear()
        for labels, amount in overdrawn.items():
            self._deficits.labels(*labels).set(amount)
        self._ready.set(not extender.unready())
        for kind, informer in extender.runtime.cache.informers.items():
            self._age.labels(kind).set(float("inf") if informer.age is None else informer.age)
        return generate_latest(self._registry)
