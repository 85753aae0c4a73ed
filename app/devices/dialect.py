"""The protocol that each device-plugin dialect implements, and the views that it reads."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from app.devices.cards import Allocation, Ask, Grant, Inventory
from app.model.pod import Pod
from app.model.quantity import Resources
from app.model.shared import Json


class NodeView(NamedTuple):
    capacity: Resources
    allocatable: Resources
    annotations: Mapping[str, str]
    labels: Mapping[str, str] = {}


class Container(NamedTuple):
    amounts: Mapping[str, int]  # device resources only, and none of 0
    zeroes: frozenset[str] = frozenset()  # those given as 0, which can differ from leaving them out
    sidecar: bool = False


class PodView(NamedTuple):
    pod: Pod
    node: str
    request: Resources
    annotations: Mapping[str, str]
    init_containers: tuple[Container, ...]
    containers: tuple[Container, ...]
    initialised: bool  # its plain init containers have ended


class NewPod(NamedTuple):
    """A pod that is being admitted."""

    spec: Json
    labels: Mapping[str, str]
    namespace_labels: Mapping[str, str]
    gpu_resources: frozenset[str]  # of every plugin


class Handover(NamedTuple):
    """A decision to be told to the plugin."""

    pod: Pod
    node: str
    inventory: Inventory
    ask: Ask
    grants: tuple[Grant, ...]
    now_ns: int


@dataclass(frozen=True, slots=True)
class Leftover:
    """Annotations that would capture the plugin's next call on `node`, and the patch that disarms them."""

    dialect: str
    node: str
    cure: tuple[tuple[str, str], ...]


class LockHolder(NamedTuple):
    since: float
    namespace: str = ""
    name: str = ""


class NodeLock(ABC):
    """A node annotation that must name a pod before that pod is bound."""

    key: str

    @abstractmethod
    def value(self, pod: Pod, now: float) -> str: ...

    @abstractmethod
    def holder(self, value: str) -> LockHolder | None:
        """None if the value is malformed."""


class Config(NamedTuple):
    """A ConfigMap that a dialect reads."""

    namespace: str
    name: str
    per_node: bool = False  # there is one for each node, called by `name` and the node's name

    def name_for(self, node: str) -> str:
        return self.name + node if self.per_node else self.name


class Dialect(ABC):
    """Reading never raises: what cannot be understood becomes a problem, a flaw or an unknown card."""

    name: str
    resources: frozenset[str]  # every name that its pods may use
    unadvertised: frozenset[str] = frozenset()  # those that a node may leave out of its status
    # The node annotations that list its cards, each with the resource that counts their slots.
    registers: Mapping[str, str] = {}
    needs_register: bool = False  # it need not be asked about a node that has none of them
    leaves_leftovers: bool = False  # `read_leftover` is called only if so
    options: tuple[str, ...] = ()  # what an operator may set
    lock: NodeLock | None = None
    configs: tuple[Config, ...] = ()  # the first that exists counts
    webhook: str = ""  # the plugin's project installs it, and it takes pods to that project's scheduler

    @abstractmethod
    def read_node(self, node: NodeView) -> Inventory | None:
        """None if the node shows no trace of this plugin."""

    def remark_on(self, node: NodeView) -> str:
        """Called for a node that another dialect was chosen for."""
        return ""

    def configured(self, inventory: Inventory, data: Mapping[str, str] | None) -> Inventory:
        """With the node's ConfigMap applied, in place of any earlier one."""
        return inventory

    def depends_on_configs(self, inventory: Inventory) -> bool:
        """Whether they have a say about that node."""
        return bool(self.configs)

    def apply_defaults(self, pod: NewPod) -> None:
        """Changes the spec as the plugin's own webhook would. A second call must change nothing."""
        return

    @abstractmethod
    def read_ask(self, view: PodView) -> Ask:
        """Called for pods that name one of `resources`."""

    def read_allocation(self, view: PodView, ask: Ask) -> Allocation | None:
        """What a bound pod was given; None if it carries no record and awaits nothing."""
        return None

    def read_leftover(self, view: PodView) -> Leftover | None:
        """Called for every pod that has annotations."""
        return None

    def annotations(self, handover: Handover) -> dict[str, str]:
        """For the Binding. Every key of the protocol is set: a cloned pod carries stale ones."""
        return {}

    def labels(self, node: str) -> dict[str, str]:
        """For a pod that goes to this node. A Binding cannot carry them."""
        return {}
