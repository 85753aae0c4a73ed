"""Traces in the openb format, as published and as a spreadsheet saves them."""

from pathlib import Path
from typing import NamedTuple

from app.model.documents import BadDocument
from app.simulate.sheet import Row, read_rows

WHOLE = 1000
_MOST_CARDS = 64


class TraceNode(NamedTuple):
    cpu_milli: int
    memory_mib: int
    cards: int
    model: str


class TracePod(NamedTuple):
    cpu_milli: int
    memory_mib: int
    cards: int
    share: int  # thousandths of each card
    models: tuple[str, ...] = ()

    @property
    def demand(self) -> int:
        return self.cards * self.share


class Trace(NamedTuple):
    nodes: list[TraceNode]
    pods: list[TracePod]

    @property
    def capacity(self) -> int:
        return WHOLE * sum(node.cards for node in self.nodes)


def read_trace(nodes: Path, pods: Path) -> Trace:
    trace = Trace(
        [_node(row) for row in read_rows(nodes, ("cpu_milli", "memory_mib", "gpu"))],
        [_pod(row) for row in read_rows(pods, ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli"))],
    )
    if not trace.capacity:
        raise BadDocument(f"{nodes} lists no node with a GPU")
    if not any(pod.demand for pod in trace.pods):
        raise BadDocument(f"{pods} lists no pod that asks for a GPU")
    return trace


def _node(row: Row) -> TraceNode:
    model = row.cells.get("model", "").upper()
    return TraceNode(row.number("cpu_milli"), row.number("memory_mib"), row.number("gpu", _MOST_CARDS), model)


def _pod(row: Row) -> TracePod:
    cards = row.number("num_gpu", WHOLE)
    share = row.number("gpu_milli", WHOLE) if cards else 0
    if cards and not share:
        raise BadDocument(f"{row.where}: num_gpu is {cards}, but gpu_milli is 0")
    models = {model.strip() for model in row.cells.get("gpu_spec", "").upper().split("|")} - {"", "NAN"}
    return TracePod(row.number("cpu_milli"), row.number("memory_mib"), cards, share, tuple(sorted(models)))
