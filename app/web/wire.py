"""The messages of kube-scheduler's extender protocol, and of admission."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, RootModel

from app.model.shared import Json
from app.web.lenient import Lenient
from app.web.manifests import Node, Pod

_LIMITS = {"volcano.sh/vgpu-number": 1, "volcano.sh/vgpu-memory": 4000}
EXAMPLE_POD = {"metadata": {"name": "train"}, "spec": {"containers": [{"resources": {"limits": _LIMITS}}]}}


MOST_NODES = 50_000
_LONGEST_UID = 320  # in a snapshot, a pod without one goes by its namespace and name


class NodeList(Lenient):
    items: list[Node] = Field([], max_length=MOST_NODES, fail_fast=True)


class NodeNames(RootModel[list[str]]):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    root: list[str] = Field(max_length=MOST_NODES, fail_fast=True)


class Args(Lenient):
    """Nodes are given by name or whole. With neither, the question is about all nodes."""

    pod: Pod = Field(alias="Pod", examples=[EXAMPLE_POD])
    node_names: NodeNames | None = Field(None, alias="NodeNames", examples=[["gpu-1", "gpu-2"]])
    nodes: NodeList | None = Field(None, alias="Nodes")


class FilterResult(BaseModel):
    """The nodes that pass come back in the form in which they were sent."""

    NodeNames: list[str] | None
    Nodes: dict[Literal["items"], list[Json]] | None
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
    uid: str = Field(alias="UID", max_length=_LONGEST_UID)


class MetaVictims(Lenient):
    pods: list[MetaPod] = Field([], alias="Pods", fail_fast=True)
    violations: int = Field(0, alias="NumPDBViolations", ge=0, lt=2**31)


class VictimMetadata(Lenient):
    uid: str = Field("", max_length=_LONGEST_UID)


class Victim(Lenient):
    """A v1 Pod. Only its UID counts."""

    metadata: VictimMetadata

    @property
    def uid(self) -> str:
        return self.metadata.uid


class Victims(Lenient):
    pods: list[Victim] = Field([], alias="Pods", fail_fast=True)
    violations: int = Field(0, alias="NumPDBViolations", ge=0, lt=2**31)


class PreemptArgs(Lenient):
    """With no victims proposed at all, Berth picks them, on every node."""

    pod: Pod = Field(alias="Pod", examples=[EXAMPLE_POD])
    by_uid: dict[str, MetaVictims] | None = Field(None, alias="NodeNameToMetaVictims")
    whole: dict[str, Victims] | None = Field(None, alias="NodeNameToVictims")


class PreemptResult(BaseModel):
    NodeNameToMetaVictims: dict[str, MetaVictims]


class AdmissionRequest(Lenient):
    uid: str = ""
    kind: dict[str, str] = Field({})
    operation: str = "CREATE"
    sub_resource: str = ""
    namespace: str = ""
    object: Json | None = Field(None, description="A Pod or a Job. Any other kind is allowed unchanged.")
    old_object: Json | None = None


class AdmissionReview(Lenient):
    request: AdmissionRequest
