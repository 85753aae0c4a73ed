"""`berth queues` as a tree. An older server names no parents and no pools, and gets a flat list."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from app.cli.amounts import spoken
from app.cli.tables import bar, can_draw, print_problem, print_table
from app.model.shared import Json

_OF_THE_QUEUE = ("QUEUE", "STATE", "WEIGHT", "RUNNING", "PENDING", "GROUPS")
_OF_A_RESOURCE = ("POOL", "RESOURCE", "ALLOCATED/SHARE", "ENTITLED", "", "CAPABILITY")
_ALL_POOLS = "(all)"  # no label has such a value


def print_queues(queues: Sequence[Json]) -> None:
    rows: list[Sequence[object]] = []
    for queue, branch, trunk in _as_a_tree(queues):
        groups = "/".join(str(n) for n in (queue["runningGroups"], queue["podGroupNumber"]) if n is not None)
        gated = f" +{queue['gatedPods']} gated" if queue.get("gatedPods") else ""
        facts = (queue["state"], queue["weight"], queue["runningPods"], f"{queue['pendingPods']}{gated}")
        first, *rest = [row for pool in _pools(queue) for row in _resource_rows(pool)] or [()]
        rows.append((branch + queue["name"], *facts, groups, *first))
        rows += [(trunk, *[""] * (len(_OF_THE_QUEUE) - 1), *row) for row in rest]
    print_table((*_OF_THE_QUEUE, *_OF_A_RESOURCE), rows)
    for queue in queues:
        for problem in queue["problems"]:
            print_problem(queue["name"], problem)


def _as_a_tree(queues: Sequence[Json]) -> Iterator[tuple[Json, str, str]]:
    """Each queue, with what is drawn before its name and on its further rows."""
    fork, end, line = ("├─ ", "└─ ", "│  ") if can_draw() else ("|- ", "`- ", "|  ")
    children: dict[str | None, list[Json]] = {}
    for queue in queues:
        children.setdefault(queue.get("parent"), []).append(queue)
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


def _pools(queue: Json) -> list[Json]:
    """With the sum over all of them, if that has a limit or is all that there is."""
    pools: list[Json] = queue.get("pools") or []
    return [*pools, queue | {"name": _ALL_POOLS}] if queue["capability"] or not pools else pools


def _resource_rows(pool: Json) -> Iterator[Sequence[object]]:
    limits, entitlement = pool["capability"], pool.get("entitlement")
    names = sorted({*pool["allocated"], *pool["share"], *pool.get("waiting", ()), *limits})
    for name in [name for name in names if "/" in name or name in limits] or names:
        used, share = pool["allocated"].get(name, 0), pool["share"].get(name, 0)
        entitled = None if entitlement is None else entitlement.get(name, 0)
        yield (
            pool["name"],
            name,
            bar(used, share, f"{_amount(name, used)}/{_amount(name, share)}"),
            _amount(name, entitled),
            _mark(used, entitled),
            _amount(name, limits.get(name)),
        )


def _mark(used: float, entitled: float | None) -> Text:
    if entitled is None or used == entitled:
        return Text()
    return Text("over", "red") if used > entitled else Text("under", "green")


def _amount(resource: str, amount: float | None) -> str:
    return "-" if amount is None else spoken(resource, amount)
