"""The objects that say who may be evicted, and for whom."""

from typing import NamedTuple

from app.model.pod import Pod
from app.model.selector import Selector, read_label_selector
from app.model.shared import Json


class Budget(NamedTuple):
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    uid: str
    selector: Selector | None
    allowed: int
    lets_unready_go: bool = False

    def charges(self, pod: Pod) -> bool:
        """Whether the Eviction API counts this pod's eviction against what the budget allows."""
        return pod.is_ready or not self.lets_unready_go


class PriorityClass(NamedTuple):
    name: str
    uid: str
    value: int
    preempts: bool


def read_budget(obj: Json) -> Budget:
    metadata, spec, status = obj["metadata"], obj.get("spec") or {}, obj.get("status") or {}
    selector = read_label_selector(spec.get("selector"))
    # The API server allows no eviction either until the budget's controller has caught up.
    current = status.get("observedGeneration", 0) >= metadata.get("generation", 0)
    allowed = status.get("disruptionsAllowed", 0) if current else 0
    is_healthy = status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0
    lets_unready_go = is_healthy or spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
    namespace = metadata.get("namespace") or "default"
    return Budget(namespace, metadata["name"], metadata.get("uid", ""), selector, allowed, lets_unready_go)


def read_priority_class(obj: Json) -> PriorityClass:
    metadata = obj["metadata"]
    preempts = obj.get("preemptionPolicy") in (None, "", "PreemptLowerPriority")
    return PriorityClass(metadata["name"], metadata.get("uid", ""), int(obj.get("value") or 0), preempts)
