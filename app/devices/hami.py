"""HAMi's plugin: `nvidia.com/gpu` counts slots, and memory and cores are asked for beside it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from app.devices import device_list, hami_defaults, hami_mig
from app.devices.cards import ANY_CARD, Allocation, Ask, CardFilter, Grant, Inventory, Meters, Need, Stage
from app.devices.dialect import Container, Dialect, Handover, LockHolder, NewPod, NodeLock, NodeView, PodView
from app.devices.hami_cards import read_links, read_register
from app.devices.options import Options
from app.model.pod import Pod
from app.model.scalars import go_bool, go_int, read_time, write_time
from app.model.shared import shared
from app.model.strategy import Strategy

_REGISTER = "hami.io/node-nvidia-register"
_OLD_REGISTERS = ("4pd.io/node-nvidia-register", "hami.sh/node-nvidia-register")
_NODE = "hami.io/vgpu-node"
_BIND_TIME = "hami.io/bind-time"
_PHASE = "hami.io/bind-phase"
_RECORD = "hami.io/vgpu-devices-allocated"

_MOST_MEMORY = 2**31 - 1
_MODES = ("hami-core", "mig", "mps")


class _Mutex(NodeLock):
    """The plugin serves whichever pod this names, and removes it afterwards."""

    key = "hami.io/mutex.lock"

    def value(self, pod: Pod, now: float) -> str:
        return f"{write_time(now)},{pod.namespace},{pod.name}"

    def holder(self, value: str) -> LockHolder | None:
        time, *owner = value.split(",")
        since = read_time(time)
        return LockHolder(since, *owner) if since is not None and len(owner) in (0, 2) else None


class Hami(Dialect):
    name = "hami"
    lock = _Mutex()
    webhook = "vgpu.hami.io"
    options = ("memory-factor", "default-memory", "default-cores", *hami_defaults.OPTIONS)

    def __init__(self, rename: Callable[[str], str], options: Options) -> None:
        self._number, self._memory = rename("nvidia.com/gpu"), rename("nvidia.com/gpumem")
        self._percent, self._cores = rename("nvidia.com/gpumem-percentage"), rename("nvidia.com/gpucores")
        parts, priority = (self._memory, self._percent, self._cores), rename("nvidia.com/priority")
        self.unadvertised = frozenset({*parts, priority})
        self.resources = self.unadvertised | {self._number}
        self._meters = Meters(self._number, self._memory, self._cores, by_fraction=True)
        self._factor = options.number("memory-factor") or 1
        self._default_memory = options.number("default-memory")
        self._default_cores = options.number("default-cores")
        self._defaults = hami_defaults.HamiDefaults(self._number, parts, priority, options)

    def read_node(self, node: NodeView) -> Inventory | None:
        inventory = self._published(node)
        return None if inventory is None or self._is_stale(inventory, node) else inventory

    def remark_on(self, node: NodeView) -> str:
        if (inventory := self._published(node)) and self._is_stale(inventory, node):
            return (
                f"{_REGISTER} is left over from HAMi, and is ignored: the node counts whole cards; remove it"
            )
        return ""

    def _published(self, node: NodeView) -> Inventory | None:
        notes = node.annotations
        register, old = notes.get(_REGISTER), next((key for key in _OLD_REGISTERS if key in notes), None)
        if register is None and old is None:
            return None
        live = node.allocatable.get(self._number, 0) > 0
        blank = Inventory(
            self.name, self._number, live=live, unmetered=self.unadvertised, meters=self._meters
        )
        if register is None:
            return replace(blank, problem=f"{old} comes from a HAMi before 2.3, which is not supported")
        try:
            cards = read_register(register, device_list.comma_list(notes.get("hami.io/device-cordon")))
        except ValueError as error:
            return replace(blank, problem=f"{_REGISTER} cannot be read: {error}")
        links = read_links(notes.get("hami.io/node-nvidia-score"), cards)
        return replace(
            blank, cards=cards, links=links, problem="" if cards else f"{_REGISTER} lists no cards"
        )

    def _is_stale(self, inventory: Inventory, node: NodeView) -> bool:
        """Nothing removes the annotation when HAMi gives way to NVIDIA's own plugin."""
        cards = inventory.cards
        sliced = any(card.slots > 1 for card in cards) and not any(card.mode == "mig" for card in cards)
        return sliced and node.capacity.get(self._number) == len(cards)

    def apply_defaults(self, pod: NewPod) -> None:
        self._defaults.apply(pod)

    def read_ask(self, view: PodView) -> Ask:
        notes = view.annotations
        staged = [
            *((c, Stage.SIDECAR if c.sidecar else Stage.INIT) for c in view.init_containers),
            *((c, Stage.REGULAR) for c in view.containers),
        ]
        needs = tuple(
            self._need(c, at, stage) for at, (c, stage) in enumerate(staged) if self._number in c.amounts
        )
        card_policies = device_list.comma_list(notes.get("hami.io/gpu-scheduler-policy"))
        flaw = ""
        if any(
            self.unadvertised.intersection(c.amounts) and self._number not in c.amounts for c, _ in staged
        ):
            flaw = (
                f"a container asks for part of a GPU, but for no card; add '{self._number}: 1' to its limits"
            )
        elif any(need.memory > _MOST_MEMORY for need in needs):
            flaw = f"{self._memory} is a number of MiB; write 4000, not 4Gi"
        return Ask(
            self.name,
            needs,
            only=card_filter(notes),
            containers=len(staged),
            flaw=flaw,
            meters=self._meters,
            one_numa=binds_numa(notes),
            repeats_cards=True,
            unshared="mutex" in card_policies,
            node_policy=_strategy(notes.get("hami.io/node-scheduler-policy", "").strip()),
            card_policy=next(filter(None, map(_strategy, card_policies)), None),
        )

    def _need(self, container: Container, position: int, stage: Stage) -> Need:
        amounts = container.amounts
        memory, percent = amounts.get(self._memory, 0) * self._factor, min(amounts.get(self._percent, 0), 100)
        if self._cores in amounts or self._cores in container.zeroes:
            cores = min(amounts.get(self._cores, 0), 100)
        else:  # as HAMi's webhook would have it: all of a card's memory brings all of its cores
            cores = (
                100
                if percent == 100 or not (percent or memory or self._default_memory)
                else self._default_cores
            )
        memory = memory or (0 if percent else self._default_memory)
        return Need(
            amounts[self._number],
            memory,
            None if memory else percent or 100,
            cores,
            container=position,
            stage=stage,
        )

    def read_allocation(self, view: PodView, ask: Ask) -> Allocation | None:
        notes = view.annotations
        if _RECORD not in notes or notes.get(_NODE, view.node) != view.node:  # or cloned from another pod
            return None
        record = device_list.decode(notes[_RECORD])
        # Versions differ in their empty segments, so the others are paired with the containers that ask.
        segments = [entries for segment in record.segments if (entries := [e for e in segment if e.card])]
        needs = (
            ask.needs
            if len(segments) >= len(ask.needs)
            else [n for n in ask.needs if n.stage is Stage.REGULAR]
        )
        owners = (
            [(n.container, n.stage) for n in needs]
            if len(needs) == len(segments)
            else [(0, Stage.REGULAR)] * len(segments)
        )
        grants = tuple(
            Grant(shared(entry.card), entry.memory, entry.cores, container=container, stage=stage)
            for (container, stage), segment in zip(owners, segments, strict=True)
            for entry in segment
        )
        if hami_mig.RECORD in notes:
            grants = hami_mig.with_placements(grants, notes[hami_mig.RECORD])
        lasting = tuple(
            grant
            for grant in grants
            if grant.stage is not Stage.INIT or not view.initialised or grant.placement.size
        )
        awaits = notes.get(_PHASE) == "allocating" and view.pod.phase == "Pending"
        since = float(go_int(notes.get(_BIND_TIME)) or 0) if awaits else None
        return Allocation(self.name, lasting if grants and record.intact else None, since)

    def annotations(self, handover: Handover) -> dict[str, str]:
        devices = "".join(
            f"{part};" for part in device_list.encode_segments(handover.grants, handover.ask.containers)
        )
        seconds = str(handover.now_ns // 10**9)
        mig = {hami_mig.RECORD: hami_mig.encode(handover.grants)} if handover.inventory.cuts_cards else {}
        return {
            **mig,
            _NODE: handover.node,
            "hami.io/vgpu-time": seconds,
            _BIND_TIME: seconds,
            _PHASE: "allocating",
            _RECORD: devices,
            "hami.io/vgpu-devices-to-allocate": devices,
        }

    def labels(self, node: str) -> dict[str, str]:
        """HAMi's monitor finds a node's pods by this. A longer name is no valid label."""
        return {_NODE: node} if len(node) <= 63 else {}


def binds_numa(notes: Mapping[str, str]) -> bool:
    return bool(go_bool(notes.get("nvidia.com/numa-bind")))


def _strategy(name: str) -> Strategy | None:
    return Strategy(name) if name in (Strategy.BINPACK, Strategy.SPREAD) else None


def card_filter(notes: Mapping[str, str]) -> CardFilter:
    def listed(key: str) -> tuple[str, ...]:
        return device_list.comma_list(notes.get(f"nvidia.com/{key}"))

    mode = notes.get("nvidia.com/vgpu-mode", "").strip()
    only = CardFilter(
        models=tuple(map(str.upper, listed("use-gputype"))),
        not_models=tuple(map(str.upper, listed("nouse-gputype"))),
        ids=listed("use-gpuuuid"),
        not_ids=listed("nouse-gpuuuid"),
        modes=tuple(known for known in _MODES if known in mode) if mode else None,
    )
    return ANY_CARD if only == ANY_CARD else only
