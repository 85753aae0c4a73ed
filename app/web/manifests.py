"""Pods and nodes as people type them: keys in any case, numbers for quantities, most fields left out.

These models only check and tidy. Meaning is given to the result by the same reader that the cache uses.
"""

from typing import Annotated, Any

import orjson
from pydantic import BeforeValidator, FailFast, Field, model_validator

from app.model.quantity import thousandths
from app.web.lenient import Lenient, charged_as_items
from app.web.workloads import pod_in

_LARGEST_POD = 2 * 2**20


def _quantity(value: object) -> str:
    if thousandths(value) < 0:
        raise ValueError("a quantity cannot be negative")
    return str(value)


def _text(value: object) -> object:
    """YAML reads an unquoted true as a boolean, and nothing as null."""
    return str(value).lower() if isinstance(value, bool) else "" if value is None else value


Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[dict[str, Text], FailFast()]
Quantity = Annotated[str, BeforeValidator(_quantity, json_schema_input_type=str | float)]
Quantities = Annotated[dict[str, Quantity], FailFast(), BeforeValidator(charged_as_items)]
Int32 = Annotated[int, Field(ge=-(2**31), lt=2**31)]


class Owner(Lenient):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Lenient):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: str = ""
    deletion_timestamp: str = ""
    labels: Texts = {}
    annotations: Texts = {}
    owner_references: list[Owner] = []


class Resources(Lenient):
    limits: Quantities = {}
    requests: Quantities = {}


class Port(Lenient):
    host_port: int = 0


class Container(Lenient):
    name: str = ""
    resources: Resources = Resources()
    restart_policy: str = ""
    ports: list[Port] = []


class Toleration(Lenient):
    key: str = ""
    operator: str = ""
    value: Text = ""
    effect: str = ""


class Expression(Lenient):
    key: str
    operator: str
    values: list[Text] = []


class Term(Lenient):
    match_expressions: list[Expression] = []
    match_fields: list[Expression] = []


class Terms(Lenient):
    node_selector_terms: list[Term] = []


class NodeAffinity(Lenient):
    required_during_scheduling_ignored_during_execution: Terms | None = None
    preferred_during_scheduling_ignored_during_execution: list[Any] = []


class PodAffinity(Lenient):
    required_during_scheduling_ignored_during_execution: list[Any] = []
    preferred_during_scheduling_ignored_during_execution: list[Any] = []


class Affinity(Lenient):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Spread(Lenient):
    when_unsatisfiable: str = ""


class PodSpec(Lenient):
    containers: list[Container] = Field(min_length=1)
    init_containers: list[Container] = []
    resources: Resources | None = None
    overhead: Quantities = {}
    scheduler_name: str = ""
    node_selector: Texts = {}
    affinity: Affinity | None = None
    tolerations: list[Toleration] = []
    topology_spread_constraints: list[Spread] = []
    priority: Int32 = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    scheduling_gates: list[Any] = []
    volumes: list[dict[str, Any]] = []
    resource_claims: list[Any] = []


class PodStatus(Lenient):
    nominated_node_name: str = ""


class Pod(Lenient):
    """A v1 Pod. Fields that are not listed are accepted, and play no part."""

    metadata: Metadata = Metadata()
    spec: PodSpec
    status: PodStatus = PodStatus()

    @model_validator(mode="before")
    @classmethod
    def _from_a_workload(cls, given: Any) -> Any:
        if len(orjson.dumps(given, default=str, option=orjson.OPT_NON_STR_KEYS)) > _LARGEST_POD:
            raise ValueError("it is larger than 2 MiB, which no cluster would store")
        return (pod_in(given) or given) if isinstance(given, dict) else given


class NodeMetadata(Metadata):
    name: str


class NodeSpec(Lenient):
    taints: list[Toleration] = []
    unschedulable: bool = False


class NodeStatus(Lenient):
    capacity: Quantities = {}
    allocatable: Quantities = {}


class Node(Lenient):
    """A v1 Node. Only its name counts once Berth's own watch has seen it."""

    metadata: NodeMetadata
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()
