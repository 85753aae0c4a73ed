"""The messages of kube-scheduler's extender protocol."""

from pydantic import BaseModel, Field, RootModel, field_validator

from app.web.lenient import Lenient
from app.web.manifests import Metadata, Node, Pod

_LIMITS = {"volcano.sh/vgpu-number": 1, "volcano.sh/vgpu-memory": 4000}
EXAMPLE_POD = {"metadata": {"name": "train"}, "spec": {"containers": [{"resources": {"limits": _LIMITS}}]}}


MOST_NODES = 50_000


class NodeList(Lenient):
    items: list[Node] = Field([], max_length=MOST_NODES, fail_fast=True)


class Args(Lenient):
    """Nodes are given by name or whole. With neither, the question is about all nodes."""

    pod: Pod = Field(alias="Pod", examples=[EXAMPLE_POD])
    node_names: list[str] | None = Field(
        None, alias="NodeNames", max_length=MOST_NODES, fail_fast=True, examples=[["gpu-1", "gpu-2"]]
    )
    nodes: NodeList | None = Field(None, alias="Nodes")


class FilterResult(BaseModel):
    """The nodes that pass come back in the form in which they were sent."""

    NodeNames: list[str] | None
    Nodes: NodeList | None
    FailedNodes: dict[str, str]
    FailedAndUnresolvableNodes: dict[str, str] = Field(description="Where no preemption could help.")
    Error: str


class HostPriority(BaseModel):
    Host: str
    Score: int = Field(ge=0, le=10)


class Priorities(RootModel[list[HostPriority]]):
    """The best few hosts; the others score 0."""


class BindArgs(Lenient):
    name: str = Field(alias="PodName", min_length=1, examples=["train"])
    namespace: str = Field("default", alias="PodNamespace", min_length=1)
    uid: str = Field("", alias="PodUID")
    node: str = Field(alias="Node", min_length=1, examples=["gpu-1"])


class Outcome(BaseModel):
    Error: str = Field(description="Empty on success.")


class MetaPod(Lenient):
    uid: str = Field(alias="UID")


class MetaVictims(Lenient):
    pods: list[MetaPod] = Field([], alias="Pods")
    violations: int = Field(0, alias="NumPDBViolations", ge=0, lt=2**31)


class Victim(Lenient):
    metadata: Metadata


class Victims(Lenient):
    pods: list[Victim] = Field([], alias="Pods")
    violations: int = Field(0, alias="NumPDBViolations", ge=0, lt=2**31)


class PreemptArgs(Lenient):
    """With no victims proposed at all, Berth picks them, on every node."""

    pod: Pod = Field(alias="Pod", examples=[EXAMPLE_POD])
    by_uid: dict[str, MetaVictims] | None = Field(None, alias="NodeNameToMetaVictims")
    whole: dict[str, Victims] | None = Field(None, alias="NodeNameToVictims")

    @field_validator("by_uid", "whole", mode="before")
    @classmethod
    def _not_too_many(cls, given: object) -> object:
        """On a dict, `max_length` is checked only after every value has been."""
        if isinstance(given, dict) and len(given) > MOST_NODES:
            raise ValueError(f"it names more than {MOST_NODES:,} nodes")
        return given


class PreemptResult(BaseModel):
    NodeNameToMetaVictims: dict[str, MetaVictims]
