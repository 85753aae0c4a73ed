"""What HAMi's plugin for Huawei's Ascend adds to its rows: templates, soft mode, networks and pairs.

A part of a card is one of the driver's templates. In soft mode a library limits the container instead, so
that it can have any amount.
"""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import orjson

from app.devices.cards import Card, Grant, Links, Need, Stage
from app.devices.dialect import Container, Handover, NewPod, NodeView, PodView
from app.devices.hami_cards import Record, numa_links, plain_card, read_register
from app.devices.hami_defaults import containers_to_default, set_env, set_limit
from app.devices.hami_family import CardRules, Filters, HamiFamily, Row
from app.devices.options import Options
from app.model.request import declared
from app.model.shared import Json, shared

_DOMAIN = "huawei.com/"
_POD_MODE = "huawei.com/vnpu-mode"
_NODE_IS_SOFT = "hami-vnpu-core"
_SOFT = "hami-core"


class Chip(NamedTuple):
    word: str  # all of its names are made from this
    most_memory: int  # that a pod may ask for, which can be more than a card gives
    templates: Mapping[int, str]  # by MiB, the smallest first
    in_pairs: bool = False  # two cards make a module, and several cards must be whole modules

    @property
    def row(self) -> Row:
        word, number = self.word, _DOMAIN + self.word
        return Row(
            number=number,
            memory=f"{number}-memory",
            cores=f"{number}-core",
            register=f"hami.io/node-register-{word}",
            key=word,
            kind=word,
            filters=Filters(f"hami.io/use-{word}-uuid", f"hami.io/no-use-{word}-uuid"),
            chip=word,
        )

    def template_for(self, memory: int) -> int | None:
        """The memory of the smallest one that holds so much."""
        return next((size for size in self.templates if size >= memory), None) if memory else None


class Ascend(HamiFamily):
    name = "hami-ascend"
    options = ("runtime-class", "overwrite-env")

    def __init__(self, chips: Sequence[Chip], rows: Sequence[Row], options: Options) -> None:
        super().__init__(self.name, rows)
        self._chips = {chip.word: chip for chip in chips}
        self._runtime_class = options.object_name("runtime-class")
        self._overwrite_env = options.choice("overwrite-env", "false", "true") == "true"

    def _cards(self, row: Row, register: str, node: NodeView) -> tuple[Card, ...]:
        """Only soft mode gives out cores, and in percent, whatever number of them the register lists."""
        mode = _SOFT if node.annotations.get(_NODE_IS_SOFT) == "true" else "template"
        return tuple(
            plain_card(record)._replace(cores=100, mode=mode, numa=_network_of(record))
            for record in read_register(register)
        )

    def _links(self, row: Row, cards: tuple[Card, ...], node: NodeView) -> Links:
        if not self._chips[row.chip].in_pairs:
            return numa_links(cards)
        # With these, a pod that needs one card takes it from a pair that is broken already.
        return shared(tuple(tuple(int(a.pair == b.pair) for b in cards) for a in cards))

    def _need(self, row: Row, container: Container, position: int, stage: Stage, view: PodView) -> Need:
        need, chip = super()._need(row, container, position, stage, view), self._chips[row.chip]
        if _is_soft(view.annotations) or need.memory > chip.most_memory:
            return need
        size = chip.template_for(need.memory)
        return need._replace(memory=size) if size else need._replace(memory=0, percent=100)

    def _card_rules(self, row: Row, needs: Sequence[Need], notes: Mapping[str, str]) -> CardRules:
        only = row.filters.read(notes)
        return {
            "only": only._replace(modes=(_SOFT,)) if _is_soft(notes) else only,
            "in_pairs": self._chips[row.chip].in_pairs and any(need.cards > 1 for need in needs),
            # The plugin looks a container's share up by its card, so it knows only one for each.
            "one_size_a_card": len({(need.memory, need.cores) for need in needs}) > 1,
        }

    def _flaw(self, row: Row, containers: Sequence[Container], needs: Sequence[Need], view: PodView) -> str:
        if flaw := super()._flaw(row, containers, needs, view):
            return flaw
        chip = self._chips[row.chip]
        if chip.in_pairs and any(need.cards > 1 and need.cards % 2 for need in needs):
            return f"several {row.number} come in pairs; ask for an even number"
        if _is_soft(view.annotations):
            return ""
        if any(need.cores for need in needs):
            return f"{row.cores} needs soft mode; leave it out, or add the annotation {_POD_MODE}: {_SOFT}"
        if any(need.memory > chip.most_memory for need in needs):
            return f"{row.memory} is the MiB of each card, and at most {chip.most_memory}"
        if any(need.memory and need.cards > 1 for need in needs):
            return f"several {row.number} must be whole; leave out {row.memory}, or ask for one card"
        return ""

    def annotations(self, handover: Handover) -> dict[str, str]:
        chip, is_soft = self._chips[handover.ask.mode], handover.ask.only.modes is not None
        sliced = {need.container for need in handover.ask.needs if need.memory and not is_soft}
        shares = [
            _share(grant, chip.templates[grant.memory] if grant.container in sliced else "")
            for grant in sorted(handover.grants, key=attrgetter("container"))
        ]
        return super().annotations(handover) | {
            _DOMAIN + chip.word: orjson.dumps(shares).decode(),
            "predicate-time": str(handover.now_ns // 10**9),
        }

    def apply_defaults(self, pod: NewPod) -> None:
        for container in containers_to_default(pod):
            limits = (container.get("resources") or {}).get("limits") or {}
            if row := next((self._row_of[name] for name in limits if name in self._row_of), None):
                self._round_up_to_a_pair(row, container)
                if self._runtime_class and not pod.spec.get("runtimeClassName"):
                    pod.spec["runtimeClassName"] = self._runtime_class
            elif self._overwrite_env and not any(name.startswith(_DOMAIN) for name in limits):
                set_env(container, "ASCEND_VISIBLE_DEVICES", "")

    def _round_up_to_a_pair(self, row: Row, container: Json) -> None:
        """A part of a card stays on one, since several cards cannot have a template."""
        chip, asked = self._chips[row.chip], {name: n // 1000 for name, n in declared(container).items()}
        if chip.in_pairs and asked.get(row.number) == 1 and not chip.template_for(asked.get(row.memory, 0)):
            set_limit(container, row.number, 2)


def _is_soft(notes: Mapping[str, str]) -> bool:
    return notes.get(_POD_MODE) == _SOFT


def _network_of(record: Record) -> int:
    """It takes the place of the NUMA node, which the plugin leaves at 0."""
    custom = record.get("custominfo")
    network = custom.get("NetworkID") if isinstance(custom, dict) else None
    return network if isinstance(network, int) else 0


def _share(grant: Grant, template: str) -> Json:
    """The plugin takes a 0 for a limit, so what is not asked for is left out."""
    share = {"UUID": grant.card, "temp": template, "memory": grant.memory, "core": grant.cores}
    return {key: value for key, value in share.items() if value}
