"""Volcano's vGPU plugin: slices of memory and cores on cards that are known by UUID."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from app.devices import device_list, volcano_mig
from app.devices.cards import ANY_CARD, Allocation, Ask, Card, CardFilter, Grant, Inventory, Meters, Need
from app.devices.dialect import Container, Dialect, Handover, Leftover, NodeView, PodView
from app.model.scalars import go_bool, go_int
from app.model.shared import shared

_REGISTER = "volcano.sh/node-vgpu-register"
_NODE = "volcano.sh/vgpu-node"
_TIME = "volcano.sh/vgpu-time"
_BIND_TIME = "volcano.sh/bind-time"
_RECORD = "volcano.sh/vgpu-ids-new"
_TO_ALLOCATE = "volcano.sh/devices-to-allocate"
_PHASE = "volcano.sh/bind-phase"

_PERCENT_UNSET = 101
_DISARMED = ((_TO_ALLOCATE, ""), (_PHASE, "failed"), (_TIME, str(2**64 - 1)))
_SERVE_SEVERAL_CONTAINERS = ("1.9.0", "1.9.1", "1.9.2", "1.9.3", "1.11.0")


class VolcanoVgpu(Dialect):
    name = "volcano-vgpu"
    configs = volcano_mig.CONFIGS
    leaves_leftovers = True

    def __init__(self, rename: Callable[[str], str], plugin_version: str = "") -> None:
        self._number, self._memory = rename("volcano.sh/vgpu-number"), rename("volcano.sh/vgpu-memory")
        self._percent, self._cores = (
            rename("volcano.sh/vgpu-memory-percentage"),
            rename("volcano.sh/vgpu-cores"),
        )
        self.unadvertised = frozenset({self._memory, self._percent, self._cores})  # by plugin 1.9.0
        self.resources = self.unadvertised | {self._number}
        self._meters = Meters(self._number, self._memory, self._cores)
        self._serves_several = plugin_version.removeprefix("v") in _SERVE_SEVERAL_CONTAINERS

    def read_node(self, node: NodeView) -> Inventory | None:
        register = node.annotations.get(_REGISTER)
        if register is None and self._number not in node.allocatable:
            return None
        cards = _read_register(register or "")
        problem = ""
        if register is None:
            problem = f"{self._number} is advertised, but the plugin has not published {_REGISTER}"
        elif not cards:
            problem = f"{_REGISTER} lists no cards"
        live = node.allocatable.get(self._number, 0) > 0
        unmetered = shared(self.unadvertised.difference(node.allocatable))
        return Inventory(
            self.name,
            self._number,
            cards,
            live=live,
            unmetered=unmetered,
            problem=problem,
            meters=self._meters,
            remark=self._memory_remark(node) if live and any(card.healthy for card in cards) else "",
        )

    def _memory_remark(self, node: NodeView) -> str:
        """Each unit of memory is a device, and the kubelet drops a list of devices that is above 4 MiB."""
        if node.allocatable.get(self._memory) != 0:
            return ""
        return f"{self._memory} reads 0 beside healthy cards; raise the plugin's gpuMemoryFactor"

    def depends_on_configs(self, inventory: Inventory) -> bool:
        return any(card.mode == "mig" for card in inventory.cards)

    def configured(self, inventory: Inventory, data: Mapping[str, str] | None) -> Inventory:
        cards = tuple(volcano_mig.configured(card, data) for card in inventory.cards)
        return inventory if cards == inventory.cards else replace(inventory, cards=cards)

    def read_ask(self, view: PodView) -> Ask:
        notes = view.annotations
        needs = tuple(self._need(c, at) for at, c in enumerate(view.containers) if self._number in c.amounts)
        group = notes.get("scheduling.k8s.io/group-name") or notes.get("scheduling.volcano.sh/group-name")
        return Ask(
            self.name,
            needs,
            only=_card_filter(notes),
            group=f"{view.pod.namespace}/{group}" if group else "",
            apart=bool(group) and notes.get("volcano.sh/vgpu-podgroup-policy") == "spread",
            containers=len(view.containers),
            flaw=self._flaw(view, needs),
            meters=self._meters,
        )

    def _flaw(self, view: PodView, needs: tuple[Need, ...]) -> str:
        if any(self.resources.intersection(c.amounts) for c in view.init_containers):
            return "an init container asks for a vGPU, and would use up the pod's card; ask in a regular one"
        if any(
            self.resources.intersection(c.amounts) and self._number not in c.amounts for c in view.containers
        ):
            return (
                f"a container asks for part of a vGPU, but for no card; add '{self._number}: 1' to its limits"
            )
        if any(need.percent is not None and not 0 < need.percent <= 100 for need in needs):
            return f"{self._percent} must be from 1 to 100"  # the limiter reads a memory of 0 as no limit
        if any(need.cores > 100 for need in needs):
            return (
                f"{self._cores} is a percentage of one card, at most 100; raise {self._number} for more cards"
            )
        if len(needs) > 1 and not self._serves_several:
            return (
                f"several containers ask for {self._number}, which most plugins mis-serve; ask in one "
                "container, or start Berth with --vgpu-plugin-version if you run 1.9.0 to 1.9.3 or 1.11.0"
            )
        return ""

    def read_allocation(self, view: PodView, ask: Ask) -> Allocation:
        notes = view.annotations
        record = device_list.decode(notes.get(_RECORD, ""))
        grants = tuple(
            Grant(
                shared(entry.card),
                entry.memory,
                entry.cores,
                container=at,
                placement=volcano_mig.placement_in(entry.device),
            )
            for at, segment in enumerate(record.segments)
            for entry in segment
        )
        # A record made for another node was copied from some other pod.
        trusted = record.intact and notes.get(_NODE, view.node) == view.node and all(g.card for g in grants)
        since = float(go_int(notes.get(_BIND_TIME) or notes.get(_TIME)) or 0) if self._awaits(view) else None
        return Allocation(self.name, grants if grants and trusted else None, since)

    def read_leftover(self, view: PodView) -> Leftover | None:
        # The plugin looks at every pod of the cluster, bound or not, finished or not.
        node = view.annotations.get(_NODE)
        if node and view.annotations.get(_TO_ALLOCATE, "").strip(";") and not self._awaits(view):
            return Leftover(self.name, node, _DISARMED)
        return None

    def _awaits(self, view: PodView) -> bool:
        return (
            view.annotations.get(_PHASE) == "allocating"
            and view.annotations.get(_NODE) == view.node
            and view.pod.phase == "Pending"
            and self._number in view.request
        )

    def _need(self, container: Container, position: int) -> Need:
        amounts = container.amounts
        percent = 0 if self._percent in container.zeroes else amounts.get(self._percent)
        if percent is None or percent == _PERCENT_UNSET:
            percent = None if self._memory in amounts else 100
        memory = amounts[self._memory] if percent is None else 0
        return Need(amounts[self._number], memory, percent, amounts.get(self._cores, 0), container=position)

    def annotations(self, handover: Handover) -> dict[str, str]:
        devices = ";".join(device_list.encode_segments(handover.grants, handover.ask.containers))
        seconds = str(handover.now_ns // 10**9)
        return {
            _NODE: handover.node,
            _TIME: seconds,
            _BIND_TIME: seconds,
            _PHASE: "allocating",
            _RECORD: devices,
            _TO_ALLOCATE: devices,
        }


def _read_register(text: str) -> tuple[Card, ...]:
    cards: dict[str, Card] = {}
    for record in text.split(":") if ":" in text else ():
        fields = record.split(",")
        if len(fields) < 5 or not fields[0]:
            continue
        uuid, slots, memory, model, health, *rest = fields
        mig = rest[:1] == ["mig"]
        closed = "" if "NVIDIA" in model else "not an NVIDIA card"
        if (go_int(memory) or 0) <= 0:  # the limiter would read a grant of 0 as no limit
            closed = closed or "its memory is unknown"
        cards[uuid] = Card(
            shared(uuid),
            memory=max(go_int(memory) or 0, 0),
            cores=100,
            slots=max(go_int(slots) or 0, 0),
            healthy=bool(go_bool(health)) or not rest,  # plugins that write five fields always say false
            model=shared(model),
            mode="mig" if mig else "hami-core",
            closed=closed or (volcano_mig.NO_GEOMETRY if mig else ""),
        )
    return tuple(sorted(cards.values()))  # the plugin's order is not stable


def _card_filter(notes: Mapping[str, str]) -> CardFilter:
    # As in Volcano: types are not trimmed, and `use` switches `nouse` off.
    use, nouse = notes.get("nvidia.com/use-gputype"), notes.get("nvidia.com/nouse-gputype")
    mode = notes.get("volcano.sh/vgpu-mode")
    only = CardFilter(
        models=tuple(use.upper().split(",")) if use is not None else (),
        not_models=tuple(nouse.upper().split(",")) if use is None and nouse is not None else (),
        ids=device_list.comma_list(
            notes.get("volcano.sh/vgpu-use-gpuuuid") or notes.get("nvidia.com/use-gpuuuid")
        ),
        not_ids=device_list.comma_list(
            notes.get("volcano.sh/vgpu-nouse-gpuuuid") or notes.get("nvidia.com/nouse-gpuuuid")
        ),
        modes=(mode,) if mode else None,
    )
    return ANY_CARD if only == ANY_CARD else only
