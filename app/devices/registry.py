"""All dialects behind one object, so that nothing outside this package names one."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from app.devices.cards import Allocation, Ask, Inventory
from app.devices.dialect import Container, Dialect, Handover, Leftover, NodeView, PodView
from app.devices.volcano_gpu import VolcanoGpu
from app.devices.volcano_vgpu import VolcanoVgpu
from app.devices.whole import GPU_RESOURCES, Whole
from app.model.pod import Pod
from app.model.quantity import Resources, read_resources
from app.model.request import declared, is_sidecar
from app.model.shared import Json


@dataclass(frozen=True, slots=True)
class DeviceSettings:
    disabled: frozenset[str] = frozenset()
    ignored: frozenset[str] = frozenset()  # resources that never cause a refusal
    gpu_resources: tuple[str, ...] = ()
    vgpu_plugin_version: str = ""


class Wish(NamedTuple):
    """What a pod wants of cards."""

    resources: tuple[str, ...] = ()
    asks: tuple[Ask, ...] = ()  # one for each dialect that understands all of `resources`
    flaw: str = ""

    def ask_in(self, dialect: str) -> Ask | None:
        for ask in self.asks:
            if ask.dialect == dialect:
                return ask
        return None


NO_WISH = Wish()


class Devices:
    def __init__(self, settings: DeviceSettings | None = None) -> None:
        self._settings = settings = settings or DeviceSettings()
        whole = [name for name in (*GPU_RESOURCES, *settings.gpu_resources) if name not in settings.ignored]
        # Where a node shows traces of several plugins, the first live one counts.
        dialects = [VolcanoVgpu(settings.vgpu_plugin_version), VolcanoGpu(), Whole(whole)]
        self._dialects: dict[str, Dialect] = {dialect.name: dialect for dialect in dialects}
        self.resources = frozenset[str]().union(*(dialect.resources for dialect in dialects))
        self.unadvertised = frozenset[str]().union(*(dialect.unadvertised for dialect in dialects))
        if unknown := settings.disabled.difference(self._dialects):
            raise ValueError(
                f"no dialect is called {min(unknown)!r}; choose from {', '.join(self._dialects)}"
            )
        if needed := settings.ignored & self.resources:
            raise ValueError(f"{min(needed)} cannot be ignored: its plugin needs Berth to choose a card")

    def read_node(self, obj: Json) -> Inventory | None:
        status = obj.get("status") or {}
        view = NodeView(
            read_resources(status.get("capacity")),
            read_resources(status.get("allocatable") or status.get("capacity")),
            obj["metadata"].get("annotations") or {},
        )
        found = [inventory for dialect in self._dialects.values() if (inventory := dialect.read_node(view))]
        disabled = self._settings.disabled
        chosen = min(found, key=lambda i: (not i.live, i.dialect in disabled, not i.cards), default=None)
        if chosen and chosen.dialect in disabled:
            return replace(chosen, problem=f"the {chosen.dialect} dialect is switched off")
        return chosen

    def read_pod(
        self, obj: Json, pod: Pod, request: Resources
    ) -> tuple[Wish, Allocation | None, Leftover | None]:
        spec, annotations = obj.get("spec") or {}, (obj.get("metadata") or {}).get("annotations") or {}
        named = self.resources.intersection(request)
        if not named and not annotations:
            return NO_WISH, None, None
        view = PodView(
            pod,
            spec.get("nodeName") or "",
            request,
            annotations,
            tuple(map(self._container, spec.get("initContainers") or ())) if named else (),
            tuple(map(self._container, spec.get("containers") or ())) if named else (),
        )
        leftovers = (dialect.read_leftover(view) for dialect in self._dialects.values())
        leftover = next(filter(None, leftovers), None)
        if not named:
            return NO_WISH, None, leftover
        asks = tuple(
            dialect.read_ask(view) for dialect in self._dialects.values() if named <= dialect.resources
        )
        resources = tuple(sorted(named))
        allocations = (self._dialects[ask.dialect].read_allocation(view, ask) for ask in asks if view.node)
        return (
            Wish(resources, asks, self._flaw(resources, asks)),
            next(filter(None, allocations), None),
            leftover,
        )

    def annotations(self, handover: Handover) -> dict[str, str]:
        return self._dialects[handover.inventory.dialect].annotations(handover)

    def _flaw(self, resources: tuple[str, ...], asks: tuple[Ask, ...]) -> str:
        """What keeps the pod off every node."""
        if not asks:
            return f"{' and '.join(resources)} belong to different device plugins; ask for one kind"
        enabled = [ask for ask in asks if ask.dialect not in self._settings.disabled]
        if not enabled:
            return f"the {asks[0].dialect} dialect is switched off by --disable-dialect"
        return enabled[0].flaw if all(ask.flaw for ask in enabled) else ""

    def _container(self, container: Json) -> Container:
        named = {
            name: -(-milli // 1000) for name, milli in declared(container).items() if name in self.resources
        }
        amounts = {name: amount for name, amount in named.items() if amount > 0}
        return Container(amounts, frozenset(named.keys() - amounts.keys()), is_sidecar(container))
