"""Which device plugin a node runs, by the traces that it leaves on the node object."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from app.devices.cards import Inventory
from app.devices.dialect import Dialect, NodeView
from app.devices.hami_vendors import DOMAIN_OF
from app.devices.model_labels import LABEL_OF
from app.devices.nvidia_labels import read_counted, static_mig_of
from app.devices.unserved import Withheld, counted_by, registers_in
from app.devices.whole import Whole
from app.model.quantity import Resources
from app.model.shared import Frozen, shared

FORCED_DIALECT = "kube-berth.io/dialect"  # on a node, in place of detection


class Detected(NamedTuple):
    inventory: Inventory | None
    withheld: tuple[Withheld, ...] = ()


class Detector:
    def __init__(
        self, dialects: Mapping[str, Dialect], disabled: Collection[str], ignored: Collection[str]
    ) -> None:
        self._dialects, self._disabled, self._ignored = dialects, disabled, ignored
        self._whole = dialects[Whole.name].resources
        self._known = frozenset[str]().union(*(dialect.resources for dialect in dialects.values()))
        self._number_of = {key: name for d in dialects.values() for key, name in d.registers.items()}
        self._on_any_node = [dialect for dialect in dialects.values() if not dialect.needs_register]
        self._usual_registers = {key for dialect in self._on_any_node for key in dialect.registers}

    def detect(self, view: NodeView) -> Detected:
        forced = view.annotations.get(FORCED_DIALECT)
        if forced is not None and forced not in self._dialects:
            raise ValueError(f"the annotation {FORCED_DIALECT} must be one of {', '.join(self._dialects)}")
        dialects: Collection[Dialect] = self._on_any_node
        withheld: tuple[Withheld, ...] = ()
        if forced == Whole.name:
            dialects = [self._dialects[forced]]
        elif not self._usual_registers.issuperset(registers := registers_in(view.annotations)):
            dialects, withheld = self._dialects.values(), self._withheld(registers, view)
            view = _without(view, {each.resource for each in withheld})
        found = [inventory for dialect in dialects if (inventory := dialect.read_node(view))]
        # A sharing plugin fails a pod that lacks its annotations, so its slots must not pass for cards.
        slots = {inventory.resource for inventory in found if not inventory.kubelet_picks}
        found = [
            i for i in found if forced in (None, i.dialect) and not (i.kubelet_picks and i.resource in slots)
        ]
        chosen = self._choose(found, () if forced else dialects, view)
        return Detected(self._with_counted(chosen, slots, view), withheld)

    def _withheld(self, registers: list[str], view: NodeView) -> tuple[Withheld, ...]:
        """An unknown register may be left over from an older plugin, beside one that Berth can read."""
        served = {self._number_of[key] for key in registers if key in self._number_of}
        register_of = {
            name: key
            for key in sorted(registers)
            if key not in self._number_of
            for name in counted_by(key, view.allocatable, self._known)
            if name not in served and name not in self._ignored
        }
        return tuple(Withheld(*each) for each in sorted(register_of.items()))

    def _choose(
        self, found: list[Inventory], dialects: Collection[Dialect], view: NodeView
    ) -> Inventory | None:
        # Another vendor's whole devices are not the cards that it shares, and are counted beside them.
        sharing = [i for i in found if i.live and not i.kubelet_picks]
        found = [
            i
            for i in found
            if not (i.kubelet_picks and any(is_another_vendor_s(i.resource, s) for s in sharing))
        ]
        if not found:
            return None
        chosen = min(found, key=lambda i: (not i.live, i.dialect in self._disabled, not i.cards))
        if chosen.dialect in self._disabled:
            return replace(chosen, problem=f"the {chosen.dialect} dialect is switched off", disabled=True)
        others = (dialect for dialect in dialects if dialect.name != chosen.dialect)
        remark = next(filter(None, (dialect.remark_on(view) for dialect in others)), "")
        if rivals := [i.resource for i in found if i.live and i is not chosen]:
            # They may be the same cards, so only one of them is given out.
            remark = f"{rivals[0]} is offered too, but only {chosen.resource} is used; see {FORCED_DIALECT}"
        return replace(chosen, remark=remark) if remark else chosen

    def _with_counted(self, inventory: Inventory | None, slots: set[str], view: NodeView) -> Inventory | None:
        names = [name for name in static_mig_of(view) if name not in self._ignored]
        if names and (inventory is None or (inventory.kubelet_picks and _is_bare(inventory, view))):
            inventory = Inventory(Whole.name, names[0], kubelet_picks=True)
        if inventory is None:
            return None
        whole = sorted(
            name for name in self._whole.intersection(view.allocatable) - slots if view.allocatable[name]
        )
        if inventory.kubelet_picks:
            names = [inventory.resource, *whole, *names]
        else:
            names += (name for name in whole if is_another_vendor_s(name, inventory))
            if not any(card.model for card in inventory.cards):
                names = [inventory.resource, *names]
        counted = tuple(read_counted(name, view) for name in dict.fromkeys(names))
        return replace(inventory, counted=shared(counted)) if counted else inventory


def _without(view: NodeView, names: Collection[str]) -> NodeView:
    def rest(amounts: Resources) -> Resources:
        return Frozen({name: amount for name, amount in amounts.items() if name not in names})

    return view._replace(capacity=rest(view.capacity), allocatable=rest(view.allocatable)) if names else view


def _is_bare(inventory: Inventory, view: NodeView) -> bool:
    """The name stays in the status, at 0, once every card is cut."""
    return not (inventory.live or view.capacity.get(inventory.resource))


def is_another_vendor_s(resource: str, sharing: Inventory) -> bool:
    if domain := DOMAIN_OF.get(sharing.dialect):
        return not resource.startswith(domain)
    # Every other dialect shares NVIDIA's cards.
    return resource in LABEL_OF or resource.startswith(tuple(DOMAIN_OF.values()))
