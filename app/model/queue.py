"""Our Queues and Volcano's, read into one record. `QueueSpec` is also the source of our CRD."""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema
from pydantic.alias_generators import to_camel

from app.model.membership import VOLCANO
from app.model.quantity import CPU, MEMORY, NOTHING, Resources, read_resources
from app.model.scalars import go_int
from app.model.shared import Frozen, Json

OURS = "kube-berth.io"
DEFAULT_QUEUE = "default"
GROUP_CAP = "kube-berth.io/pod-group-number"

QUANTITY_SCHEMA = {
    "x-kubernetes-int-or-string": True,
    "anyOf": [{"type": "integer"}, {"type": "string"}],
    "minimum": 0,
    "pattern": r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$",
}
Quantities = dict[str, Annotated[int | float | str, WithJsonSchema(QUANTITY_SCHEMA)]]

_VOLCANO_HONOURED = {"weight", "capability", "guarantee", "reclaimable", "priority"}
_VOLCANO_DEFAULTS = {"parent": "root", "dequeueStrategy": "traverse", "type": "kube"}


class QueueSpec(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, use_attribute_docstrings=True)

    weight: int = Field(1, ge=1, le=65535)
    """The queue's part of a busy cluster, relative to other queues."""
    priority: int = Field(0, ge=0, le=2**31 - 1)
    """A higher queue is served first. It does not change shares."""
    capability: Quantities = {}
    """The most that the queue's pods may use. A resource that is not listed has no limit."""
    guarantee: Quantities = {}
    """Kept free for this queue, even while it is idle."""
    reclaimable: bool = True
    """Whether a queue below its share may evict from this one while it is above its own."""
    closed: bool = False
    """A closed queue starts no further pod."""
    pod_group_number: int | None = Field(None, ge=0, le=2**31 - 1)
    """The most pod groups that run at once."""
    namespaces: list[str] | None = None
    """Who may use the queue. Unset means everybody, and an empty list nobody."""


@dataclass(frozen=True, slots=True)
class Queue:
    name: str
    api: str = ""  # empty for `default` when no object defines it
    uid: str = ""
    weight: int = 1
    priority: int = 0
    capability: Resources = NOTHING
    guarantee: Resources = NOTHING
    reclaimable: bool = True
    closed: bool = False
    most_groups: int | None = None
    namespaces: tuple[str, ...] | None = None
    unhonoured: tuple[str, ...] = ()
    problem: str = ""

    def is_reclaimable(self, from_volcano: bool) -> bool:
        """Stock Volcano never reclaims, so taking over its queues must not start evictions unasked."""
        return self.reclaimable and (self.api != VOLCANO or from_volcano)


def read_queue(api: str, obj: Json) -> Queue:
    blank = Queue(obj["metadata"]["name"], api, obj["metadata"].get("uid", ""))
    try:
        return _with_spec(blank, obj.get("spec") or {}) if api == OURS else _from_volcano(blank, obj)
    except ValidationError as error:
        first = error.errors()[0]
        return replace(blank, problem=f"spec.{'.'.join(map(str, first['loc'][:1]))}: {first['msg']}")
    except (ValueError, TypeError, AttributeError) as error:
        return replace(blank, problem=str(error))


def _with_spec(queue: Queue, given: Json) -> Queue:
    spec = QueueSpec.model_validate(given)
    return replace(
        queue,
        weight=spec.weight,
        priority=spec.priority,
        capability=read_resources(spec.capability),
        guarantee=Frozen({name: n for name, n in read_resources(spec.guarantee).items() if n > 0}),
        reclaimable=spec.reclaimable,
        closed=spec.closed,
        most_groups=spec.pod_group_number,
        namespaces=None if spec.namespaces is None else tuple(spec.namespaces),
    )


def _from_volcano(queue: Queue, obj: Json) -> Queue:
    spec = {name: value for name, value in (obj.get("spec") or {}).items() if value is not None}
    cap = (obj["metadata"].get("annotations") or {}).get(GROUP_CAP)
    if cap is not None and ((number := go_int(cap)) is None or number < 0):
        raise ValueError(f"the annotation {GROUP_CAP} must be a whole number")
    translated = {name: spec[name] for name in _VOLCANO_HONOURED & spec.keys()} | {
        "weight": spec.get("weight") or 1,
        "guarantee": spec.get("guarantee", {}).get("resource") or {},
        "podGroupNumber": go_int(cap),
        # With only the CRD installed, nobody sets a state.
        "closed": (obj.get("status") or {}).get("state") not in (None, "", "Open"),
    }
    queue = _with_spec(queue, translated)
    limits = {name: n for name, n in queue.capability.items() if n or name not in (CPU, MEMORY)}  # 0: none
    others = (name for name in spec.keys() - _VOLCANO_HONOURED if spec[name] != _VOLCANO_DEFAULTS.get(name))
    return replace(
        queue, capability=Frozen(limits), unhonoured=tuple(sorted(f"spec.{n}" for n in others if spec[n]))
    )
