"""`berth queues` as a tree."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from app.cli.tables import bar, can_draw, print_lines, print_problem, print_table
from app.model.quantity import spoken
from app.model.shared import Json

_OF_THE_QUEUE = ("QUEUE", "STATE", "WEIGHT", "RUNNING", "PENDING", "GROUPS")
_OF_A_RESOURCE = ("POOL", "RESOURCE", "ALLOCATED/SHARE", "ENTITLED", "")
_SETTINGS = ("deserved", "guarantee", "capability")
_ALL_POOLS = "(all)"  # no label has such a value
_OVER_ALL_POOLS = (
    f"DESERVED in {_ALL_POOLS} counts over all pools. "
    "In each pool, ENTITLED is at most what the queue's use of the others leaves of it."
)


def print_queues(queues: Sequence[Json]) -> None:
    # A column that no queue sets would only push the others off the screen.
    quota = [row for queue in queues for row in queue["quota"]]
    written = [field for field in _SETTINGS if any(row[field] is not None for row in quota)]
    rows: list[Sequence[object]] = []
    for queue, branch, trunk in _as_a_tree(queues):
        groups = "/".join(str(n) for n in (queue["runningGroups"], queue["podGroupNumber"]) if n is not None)
        gated = f" +{queue['gatedPods']} gated" if queue["gatedPods"] else ""
        facts = (queue["state"], queue["weight"], queue["runningPods"], f"{queue['pendingPods']}{gated}")
        first, *rest = [_cells(row, written) for row in queue["quota"]] or [()]
        rows.append((branch + queue["name"], *facts, groups, *first))
        rows += [(trunk, *[""] * (len(_OF_THE_QUEUE) - 1), *row) for row in rest]
    print_table((*_OF_THE_QUEUE, *_OF_A_RESOURCE, *map(str.upper, written)), rows)
    if any(row["pool"] is None and row["deserved"] for row in quota):
        print_lines([_OVER_ALL_POOLS])
    for queue in queues:
        for problem in queue["problems"]:
            print_problem(queue["name"], problem)


def _as_a_tree(queues: Sequence[Json]) -> Iterator[tuple[Json, str, str]]:
    """Each queue, with what is drawn before its name and on its further rows."""
    fork, end, line = ("├─ ", "└─ ", "│  ") if can_draw() else ("|- ", "`- ", "|  ")
    children: dict[str | None, list[Json]] = {}
    for queue in queues:
        children.setdefault(queue["parent"], []).append(queue)
    tops, left = children.get(None, []), {queue["name"] for queue in queues}
    # The tree may have changed while the server answered, so some may hang from no top.
    stack = [(queue, "", "") for queue in reversed([*tops, *queues])]
    while stack:
        queue, branch, indent = stack.pop()
        if queue["name"] in left:
            left.remove(queue["name"])
            below = children.get(queue["name"], [])
            yield queue, branch, indent + (line if below else "")
            for at, child in enumerate(reversed(below)):
                stack.append((child, indent + (fork if at else end), indent + (line if at else "   ")))


def _cells(row: Json, settings: Sequence[str]) -> Sequence[object]:
    name, used, share = row["resource"], row["allocated"], row["share"]
    if _amount(name, used) == _amount(name, share):
        share = used  # or the bar would turn red for a difference that is not shown
    return (
        row["pool"] or _ALL_POOLS,
        name,
        bar(used, share, f"{_amount(name, used)}/{_amount(name, share)}"),
        _amount(name, row["entitlement"]),
        Text(", ").join(_marks(row)),
        *(_amount(name, row[field]) for field in settings),
    )


def _marks(row: Json) -> Iterator[Text]:
    """Amounts are compared as they are shown, since parts of odd sizes may sum to a hair less than a card."""
    name, used, entitled = row["resource"], row["allocated"], row["entitlement"]
    if entitled is not None and (used or row["waiting"]) and _amount(name, used) != _amount(name, entitled):
        yield Text("over", "red") if used > entitled else Text("under", "green")
    if row["isShort"]:
        yield Text("short", "yellow")


def _amount(resource: str, amount: float | None) -> str:
    return "-" if amount is None else spoken(resource, amount)
