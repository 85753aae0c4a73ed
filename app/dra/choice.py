"""A pod's choice of cards by annotation, such as `nvidia.com/use-gputype`, as it applies to DRA's devices."""

from typing import NamedTuple

from app.devices.cards import CardFilter

MODEL = "model"


class Described(NamedTuple):
    """A device, in the terms of those annotations."""

    model: str  # with hyphens in place of blanks; empty if its slice does not tell
    ids: frozenset[str]  # its UUID, and its card's
    mode: str


class Choice(NamedTuple):
    only: CardFilter
    one_numa: bool = False  # it wants several cards of one NUMA node

    def objection(self, device: Described) -> str:
        """What of the device the pod does not want. What the slice does not tell counts against it."""
        only, (model, ids, mode) = self.only, device
        if (only.models or only.not_models) and not (model and only.allows_model(model)):
            return MODEL
        if only.ids and ids.isdisjoint(only.ids):
            return "UUID"
        if only.not_ids and not (ids and ids.isdisjoint(only.not_ids)):
            return "UUID"
        if only.modes is not None and mode not in only.modes:
            return "mode"
        return "NUMA node, which only a matchAttribute constraint can choose" if self.one_numa else ""
