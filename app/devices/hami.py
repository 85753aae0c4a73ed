"""NVIDIA's row of HAMi's family, and what only it has: MIG, scored links, and defaults for bare requests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from app.devices import device_list, hami_defaults, hami_mig
from app.devices.cards import Card, CardFilter, Grant, Inventory, Links, Need, Stage
from app.devices.dialect import Container, Handover, NewPod, NodeView, PodView
from app.devices.hami_cards import Record, plain_card, read_links, read_register
from app.devices.hami_family import CardRules, Filters, HamiFamily, Row
from app.devices.mig import Instances
from app.devices.options import Options
from app.model.scalars import go_bool

NVIDIA = Row(
    number="nvidia.com/gpu",
    memory="nvidia.com/gpumem",
    cores="nvidia.com/gpucores",
    further=("nvidia.com/gpumem-percentage", "nvidia.com/priority"),
    register="hami.io/node-nvidia-register",
    key="vgpu",
    kind="NVIDIA",
    filters=Filters(
        "nvidia.com/use-gpuuuid",
        "nvidia.com/nouse-gpuuuid",
        "nvidia.com/use-gputype",
        "nvidia.com/nouse-gputype",
    ),
)

_OLD_REGISTERS = ("4pd.io/node-nvidia-register", "hami.sh/node-nvidia-register")
_MODES = ("hami-core", "mig", "mps")


class Hami(HamiFamily):
    name = "hami"
    needs_register = False  # it also tells what is wrong with a node of an old HAMi
    options = ("memory-factor", "default-memory", "default-cores", *hami_defaults.OPTIONS)

    def __init__(self, rename: Callable[[str], str], options: Options) -> None:
        self._row = row = NVIDIA.renamed(rename)
        super().__init__(self.name, [row])
        self._percent, priority = row.further
        self._factor = options.number("memory-factor") or 1
        self._default_memory = options.number("default-memory")
        self._default_cores = options.number("default-cores")
        self._defaults = hami_defaults.HamiDefaults(row.number, row.parts - {priority}, priority, options)

    def read_node(self, node: NodeView) -> Inventory | None:
        if self._row.register in node.annotations:
            return super().read_node(node)
        if old := next((key for key in _OLD_REGISTERS if key in node.annotations), None):
            problem = f"{old} comes from a HAMi before 2.3, which is not supported"
            return replace(self._blank(self._row, node), problem=problem)
        return None

    def _cards(self, row: Row, register: str, node: NodeView) -> tuple[Card, ...]:
        cordoned = device_list.comma_list(node.annotations.get("hami.io/device-cordon"))
        return tuple(_card(record, cordoned) for record in read_register(register))

    def _links(self, row: Row, cards: tuple[Card, ...], node: NodeView) -> Links:
        return read_links(node.annotations.get("hami.io/node-nvidia-score"), cards)

    def apply_defaults(self, pod: NewPod) -> None:
        self._defaults.apply(pod)

    def _need(self, row: Row, container: Container, position: int, stage: Stage, view: PodView) -> Need:
        amounts = container.amounts
        memory, percent = amounts.get(row.memory, 0) * self._factor, min(amounts.get(self._percent, 0), 100)
        if row.cores in amounts or row.cores in container.zeroes:
            cores = min(amounts.get(row.cores, 0), 100)
        else:  # as HAMi's webhook would have it: all of a card's memory brings all of its cores
            cores = (
                100
                if percent == 100 or not (percent or memory or self._default_memory)
                else self._default_cores
            )
        memory = memory or (0 if percent else self._default_memory)
        return Need(
            amounts[row.number],
            memory,
            None if memory else percent or 100,
            cores,
            container=position,
            stage=stage,
        )

    def _card_rules(self, row: Row, needs: Sequence[Need], notes: Mapping[str, str]) -> CardRules:
        return {"only": card_filter(notes), "one_numa": binds_numa(notes), "repeats_cards": True}

    def _with_placements(self, grants: tuple[Grant, ...], notes: Mapping[str, str]) -> tuple[Grant, ...]:
        record = notes.get(hami_mig.RECORD)
        return grants if record is None else hami_mig.with_placements(grants, record)

    def annotations(self, handover: Handover) -> dict[str, str]:
        mig = {hami_mig.RECORD: hami_mig.encode(handover.grants)} if handover.inventory.cuts_cards else {}
        return mig | super().annotations(handover)


def binds_numa(notes: Mapping[str, str]) -> bool:
    return bool(go_bool(notes.get("nvidia.com/numa-bind")))


def card_filter(notes: Mapping[str, str]) -> CardFilter:
    only, mode = NVIDIA.filters.read(notes), notes.get("nvidia.com/vgpu-mode", "").strip()
    return only._replace(modes=tuple(known for known in _MODES if known in mode)) if mode else only


def _card(record: Record, cordoned: Sequence[str]) -> Card:
    card = plain_card(record)
    instances, closed = _instances(record.get("migProfiles")) if card.mode == "mig" else ((), "")
    if "nvidia" not in card.model.lower():
        closed = "not an NVIDIA card"
    elif card.closed:
        closed = card.closed
    elif card.id in cordoned:
        closed = "cordoned"
    return card._replace(closed=closed, instances=instances) if closed or instances else card


def _instances(profiles: object) -> tuple[Instances, str]:
    """Or why there are none."""
    if not profiles:
        return (), "it is in MIG mode but lists no migProfiles; dynamic MIG needs HAMi 2.10 or later"
    try:
        return hami_mig.read_profiles(profiles), ""
    except ValueError as error:
        return (), f"its MIG profiles cannot be read: {error}"
