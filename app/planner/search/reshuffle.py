"""Each member of a gang takes the DRA devices that suit it best, which may corner a later one."""

from app.ledger.records import Task
from app.placement.dra import choose_together
from app.placement.fit import barred
from app.planner.search.draft import Draft


def reshuffled(draft: Draft, task: Task, node: str) -> list[Task] | None:
    """The pods that the draft has placed there, with other devices, and last this one beside them."""
    state, placed = draft.ledger.nodes.get(node), [each for each in draft.placed_on(node) if each.devices]
    if state is None or not placed or barred(task.shape, state) or not task.shape.on(state.empty.offer).dra:
        return None
    trial = draft.fork()
    for each in placed:
        trial.unplace(each.uid)
    if (together := choose_together([*placed, task], trial.room(node))) is None:
        return None
    *moved, last = together
    for each in moved:
        trial.place(each)
    fitted = draft.placer.place(task, trial.room(node), last)
    return [*moved, fitted] if fitted else None


def place_anew(draft: Draft, moved: list[Task]) -> Draft:
    for task in moved:
        draft.unplace(task.uid)
        draft.place(task)
    return draft
