"""Answers as tables. Text from the cluster is never read as markup, and cannot move the cursor."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from app.cli.options import printable
from app.model.quantity import CPU, MEMORY
from app.model.shared import Json

_BAR = 10
_MOST_NODES = 20
_LEVELS = {"error": "bold red", "warning": "yellow", "note": "dim"}


def _console() -> Console:
    console = Console(highlight=False)
    return console if console.is_terminal else Console(highlight=False, width=200)


def can_draw() -> bool:
    return "utf" in _console().encoding


def _text(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else _text(cell) for cell in row))
    console = _console()
    with console.capture() as drawn:
        console.print(table)
    print(*map(str.rstrip, drawn.get().splitlines()), sep="\n")


def bar(used: float, total: float, label: str = "") -> Text:
    filled = min(max(round(_BAR * used / total), 1) if total else _BAR, _BAR) if used else 0
    full, empty = "█░" if can_draw() else "#."
    drawn = Text(full * filled, "red" if used > total else "blue") + Text(empty * (_BAR - filled), "dim")
    return Text.assemble(drawn, " ", _text(label or f"{used:g}/{total:g}"))


def print_problem(name: str, problem: str) -> None:
    _console().print(_text(f"{name}: {problem}", "red"), soft_wrap=True)


def print_explanation(explanation: Json, every_node: bool) -> None:
    console, nodes = _console(), explanation["nodes"]
    console.print(_text(explanation["pod"], "bold"), _text(explanation["summary"]), sep="\n", soft_wrap=True)
    if moves := explanation.get("moves"):  # the summary names only the first few
        console.print()
        print_table(
            ("MOVE", "FROM", "TO", "MOVABLE"),
            ((m["pod"], m["node"], m["to"], "yes" if m["movable"] else "no") for m in moves),
        )
    if nodes:
        console.print()
        shown = nodes if every_node else nodes[:_MOST_NODES]
        print_table(
            ("NODE", "FITS", "WHY"), ((n["name"], "yes" if n["fits"] else "no", n["message"]) for n in shown)
        )
        if len(shown) < len(nodes):
            console.print(f"and {len(nodes) - len(shown)} more nodes; --all lists them")


def print_nodes(nodes: Sequence[Json]) -> None:
    print_table(
        ("NODE", "CPU", "MEMORY", "CARD", "IN USE", "PODS"), (row for n in nodes for row in _node_rows(n))
    )
    for node in nodes:
        for problem in node["problems"]:
            print_problem(node["name"], problem)


def _node_rows(node: Json) -> Iterable[Sequence[object]]:
    def amounts(resource: str) -> str:
        row = node["resources"].get(resource, {"used": 0, "allocatable": 0})
        scale, unit = (1000, "") if resource == CPU else (2**30, "Gi")
        return f"{round(row['used'] / scale, 1):g}/{round(row['allocatable'] / scale, 1):g}{unit}"

    cards = [
        (card["id"] + ("" if card["healthy"] else " (unhealthy)"), _card_bar(card), ", ".join(card["pods"]))
        for card in node["cards"]
    ]
    if not cards and (row := node["resources"].get(node["gpuResource"])):
        cards = [(node["gpuResource"], bar(row["used"], row["allocatable"]), ", ".join(node["gpuPods"]))]
    first, *rest = cards or [("-", Text(), "")]
    return [(node["name"], amounts(CPU), amounts(MEMORY), *first), *(("", "", "", *card) for card in rest)]


def _card_bar(card: Json) -> Text:
    memory, cores = card["memory"], card["cores"]["used"]
    if not memory["total"]:
        return bar(bool(card["pods"]), 1, "taken" if card["pods"] else "free")
    return bar(
        memory["used"],
        memory["total"],
        f"{memory['used']}/{memory['total']}" + (f", {cores} cores" if cores else ""),
    )


def print_findings(findings: Sequence[Json], checked: Sequence[str]) -> None:
    console = _console()
    for found in findings:
        label = Text(f"{found['level']:8}", _LEVELS[found["level"]])
        console.print(label + _text(f"{found['check']}: {found['message']}"), soft_wrap=True)
        console.print(_text(f"{'':8}fix: {found['fix']}"), soft_wrap=True)
    troubles = sum(found["level"] != "note" for found in findings)
    console.print(f"Checked {', '.join(checked)}: {troubles or 'nothing'} to mend.", soft_wrap=True)
