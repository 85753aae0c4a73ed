"""The objects that say who may be evicted, and for whom."""

from typing import NamedTuple

from app.model.selector import Selector, read_label_selector
from app.model.shared import Json


class Budget(NamedTuple):
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    uid: str
    selector: Selector | None
    allowed: int


class PriorityClass(NamedTuple):
    name: str
    uid: str
    value: int
    preempts: bool


def read_budget(obj: Json) -> Budget:
    metadata, status = obj["metadata"], obj.get("status") or {}
    selector = read_label_selector((obj.get("spec") or {}).get("selector"))
    # The API server allows no eviction either until the budget's controller has caught up.
    current = status.get("observedGeneration", 0) >= metadata.get("generation", 0)
    allowed = status.get("disruptionsAllowed", 0) if current else 0
    return Budget(
        metadata.get("namespace") or "default", metadata["name"], metadata.get("uid", ""), selector, allowed
    )


def read_priority_class(obj: Json) -> PriorityClass:
    metadata = obj["metadata"]
    preempts = obj.get("preemptionPolicy") != "Never"
    return PriorityClass(metadata["name"], metadata.get("uid", ""), int(obj.get("value") or 0), preempts)
