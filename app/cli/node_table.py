"""`berth nodes`, pool by pool. An older server names no pools, labels, units or cordons."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from app.cli.amounts import rounded
from app.cli.tables import aligned, bar, print_lines, print_problem
from app.model.quantity import CPU, MEMORY
from app.model.shared import Json

MOST_WITH_CARDS = 20
_PRODUCT = "nvidia.com/gpu.product"
_UUID = re.compile(r"(GPU-[0-9a-f]{8})(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TOTALS = ("NODES", "DEVICES", "IN USE", "IDLE", "UNAVAILABLE")


class _Devices(NamedTuple):
    """One card, or all that the kubelet counts under one resource name."""

    name: str
    model: str
    total: int
    used: int
    healthy: bool
    fill: Text
    pods: list[str]


def print_nodes(nodes: Sequence[Json], with_cards: bool | None = None) -> None:
    """Unless told, with the cards only of a few nodes."""
    if not nodes:
        print("No nodes match.")
        return
    shows_cards = len(nodes) <= MOST_WITH_CARDS if with_cards is None else with_cards
    pools: dict[str, list[Json]] = defaultdict(list)
    for node in sorted(nodes, key=lambda node: (_pool(node), node["name"])):
        pools[_pool(node)].append(node)
    for pool, members in pools.items():
        print_lines([*_pool_lines(pool, members, shows_cards, whole_ids=len(nodes) == 1), ""])
    print_lines([*aligned(_totals(pools), ("POOL", "MODEL", *_TOTALS)), _census(nodes)])
    if with_cards is None and not shows_cards:
        print("--cards shows each card and its pods; -l narrows the list.")
    for node in nodes:
        for problem in node["problems"]:
            print_problem(node["name"], problem)


def _pool_lines(pool: str, nodes: list[Json], with_cards: bool, whole_ids: bool) -> Iterator[Text | str]:
    models = sorted({each.model for node in nodes for each in _devices(node)})  # "" if it is not known
    # A name of 50 characters leaves little room, so what all rows share goes above them.
    is_mixed = len(models) > 1
    yield f"Pool {pool}" + (f": {models[0]}" if len(models) == 1 and models[0] not in (pool, "") else "")
    headings = ("NODE", "STATUS", "IN USE", "CPU", "MEMORY", "MODEL" if is_mixed else "")
    heading, *rows = aligned([_node_row(node, is_mixed) for node in nodes], headings)
    yield heading
    for node, row in zip(nodes, rows, strict=True):
        yield row
        if window := node.get("maintenance"):
            yield f"  maintenance from {window['start']} to {window['end']}"
        if with_cards:
            yield from aligned(list(_card_rows(node, whole_ids)))
            for hold in node["holds"]:
                cards = f", on {', '.join(hold['cards'])}" if hold["cards"] else ""
                until = f", until {at}" if (at := hold.get("expected", {}).get("until")) else ""
                yield f"  held for {hold['pod']} ({hold['kind']}){cards}{until}"


def _node_row(node: Json, with_model: bool) -> Sequence[object]:
    def amounts(resource: str, scale: int) -> str:
        row = _amounts(node, resource)
        return f"{rounded(row['used'] / scale, 1)}/{rounded(row['allocatable'] / scale, 1)}"

    devices, marks = _devices(node), _marks(node)
    return (
        node["name"],
        Text(",".join(marks), "yellow") if marks else "Ready" if "ready" in node else "-",
        bar(sum(each.used for each in devices), sum(each.total for each in devices)) if devices else "-",
        amounts(CPU, 1000),
        amounts(MEMORY, 2**30) + "Gi",
        ", ".join(sorted({each.model for each in devices if each.model})) if with_model else "",
    )


def _card_rows(node: Json, whole_ids: bool) -> Iterator[Sequence[object]]:
    devices = _devices(node)
    short = [match[1] if (match := _UUID.fullmatch(each.name)) else each.name for each in devices]
    names = [each.name for each in devices] if whole_ids or len(set(short)) < len(short) else short
    is_mixed = len({each.model for each in devices}) > 1
    for name, each in zip(names, devices, strict=True):
        notes = ", ".join(filter(None, (each.model if is_mixed else "", "" if each.healthy else "unhealthy")))
        first, *others = each.pods or [""]
        yield f"  {name}" + (f" ({notes})" if notes else ""), each.fill, first
        yield from (("", "", pod) for pod in others)


def _totals(pools: dict[str, list[Json]]) -> list[Sequence[object]]:
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for pool, nodes in pools.items():
        for node in nodes:
            devices = _devices(node)
            for model in {each.model for each in devices} or {""}:
                counts[pool, model]["NODES"] += 1
            takes_pods = node.get("ready", True) and not node.get("cordoned")
            for each in devices:
                unused = "IDLE" if takes_pods and each.healthy else "UNAVAILABLE"
                counts[pool, each.model].update(
                    {"DEVICES": each.total, "IN USE": each.used, unused: max(each.total - each.used, 0)}
                )
    rows: list[Sequence[object]] = [
        (pool, model or "-", *(count[column] for column in _TOTALS))
        for (pool, model), count in sorted(counts.items())
    ]
    if len(rows) > 1:
        together = sum(counts.values(), Counter[str]())
        together["NODES"] = sum(map(len, pools.values()))  # one with two models is in two rows
        rows.append(("(all)", "", *(together[column] for column in _TOTALS)))
    return rows


def _census(nodes: Sequence[Json]) -> str:
    marks = Counter(mark for node in nodes for mark in _marks(node))
    marks["with problems"] = sum(bool(node["problems"]) for node in nodes)
    counts = (f"{number} {mark}" for mark, number in sorted(marks.items()) if number)
    return ", ".join((f"{len(nodes)} node{'s' * (len(nodes) > 1)}", *counts))


def _marks(node: Json) -> list[str]:
    marks = {
        "NotReady": not node.get("ready", True),
        "Cordoned": node.get("cordoned"),
        "Reserved": any(hold["kind"] == "reservation" for hold in node["holds"]),
    }
    return [mark for mark, applies in marks.items() if applies]


def _pool(node: Json) -> str:
    return str(node.get("pool", "-"))


def _amounts(node: Json, resource: str) -> dict[str, int]:
    return dict(node["resources"].get(resource, {"used": 0, "allocatable": 0}))


def _devices(node: Json) -> list[_Devices]:
    def counted(resource: str, model: str, pods: list[str], replicas_of: int = 0) -> _Devices:
        row = _amounts(node, resource)
        total, used = row["allocatable"], row["used"]
        label = f"{used}/{total}" + (f", replicas of {replicas_of}" if replicas_of else "")
        return _Devices(resource, model, total, used, True, bar(used, total, label), pods)

    product = node.get("labels", {}).get(_PRODUCT, "")  # some plugins do not say what their cards are
    devices = [
        _Devices(
            card["id"],
            card["model"] or product,
            1,
            int(bool(card["pods"] or card["memory"]["used"])),
            card["healthy"],
            _card_bar(card),
            card["pods"],
        )
        for card in node["cards"]
    ]
    devices += (
        counted(c["resource"], c["model"], c["pods"], c["replicasOf"]) for c in node.get("counted", ())
    )
    if not devices and node["gpuResource"] in node["resources"]:
        return [counted(node["gpuResource"], product, node["gpuPods"])]
    return devices


def _card_bar(card: Json) -> Text:
    memory, cores = card["memory"], card["cores"]["used"]
    if not memory["total"]:
        return bar(bool(card["pods"]), 1, "taken" if card["pods"] else "free")
    label = f"{memory['used']}/{memory['total']} {memory.get('unit', '')}".rstrip()
    return bar(memory["used"], memory["total"], label + (f", {cores} cores" if cores else ""))
