"""Whether the best node of a sample packs as well as the best of the whole cluster."""

from collections.abc import Sequence

from app.ledger.records import Task
from app.model.strategy import Strategy
from app.placement.packing.kinds import WHOLE
from app.placement.placer import Placer

# In fill value. On the traces, settling for half a GPU less costs under 0.1 of a point.
_SMALL_LOSS = WHOLE / 2
# Where so many sampled nodes like the best have room, it does not matter which is broken into next.
_PLENTY = 16
_BEYOND_PACKING = 10 * WHOLE  # less than any preference weighs


def packs_as_well(placer: Placer, task: Task, chosen: str, best: str, sample: Sequence[str]) -> bool:
    """`chosen` is the best that the sample has."""
    costs, fleet = placer.costs(task), placer.scores.fleet
    at, best_at = fleet.places[chosen], fleet.places[best]
    if (whole := placer.scores.whole_domains.count()) is not None and whole[at] > whole[best_at]:
        return False  # it would break into a rack that a gang could have had whole
    if costs[at] <= costs[best_at]:  # both are infinite if the pod can only borrow reserved room
        return True
    if placer.node_policy(task.shape) is not Strategy.FILL:
        return False  # `binpack` and `spread` mean the very fullest and emptiest
    # Samples follow the nodes' names, so one may well have none of the model that suits the pod best.
    alike = [fleet.places[name] for name in sample if fleet.makes.get(name) == fleet.makes[best]]
    with_room = int((costs[alike] < float("inf")).sum())
    loss = costs[at] - costs[best_at]
    return with_room > 0 and bool(loss <= (_BEYOND_PACKING if with_room >= _PLENTY else _SMALL_LOSS))
