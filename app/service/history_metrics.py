"""Prometheus metrics on the state of the history's store. No label holds its URL."""

from collections.abc import Iterator

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from app.service.history import History


class _OfTheStore(Collector):
    def __init__(self, history: History) -> None:
        self._history = history

    def collect(self) -> Iterator[Metric]:
        recorder, scribe = self._history.recorder, self._history.scribe
        if not (recorder and scribe):
            return
        yield GaugeMetricFamily(
            "berth_history_up", "1 if the history's store takes writes.", not scribe.problem
        )
        yield GaugeMetricFamily(
            "berth_history_unwritten_pods", "Pods of which the store has yet to be told.", recorder.unwritten
        )
        yield CounterMetricFamily("berth_history_failures", "Attempts to write that failed.", scribe.failures)
        yield CounterMetricFamily(
            "berth_history_lost_pods", "Pods that were dropped unwritten.", recorder.lost + scribe.refused
        )


def history_metrics(history: History) -> bytes:
    return generate_latest(_OfTheStore(history))
