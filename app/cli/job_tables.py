"""`berth explain` for whole workloads."""

from collections.abc import Sequence

from app.cli.tables import MOST_NODES, print_explanation, print_paragraph, print_table, print_verdicts
from app.model.shared import Json


def print_answer(explanation: Json, every_row: bool) -> None:
    show = _print_workloads if "workloads" in explanation else print_explanation
    show(explanation, every_row)
    if skipped := explanation.get("skipped"):
        print()
        print_table(("ALSO IN THE FILE", ""), ((f"{s['kind']} {s['name']}", s["why"]) for s in skipped))


def _print_workloads(explanation: Json, every_row: bool) -> None:
    """A lone workload that is stopped is followed by the verdicts on the pod that would not start."""
    workloads = explanation["workloads"]
    for at, workload in enumerate(workloads):
        print(end="\n" * bool(at))
        print_paragraph(f"{workload['kind']} {workload['name']}", workload["summary"])
        places = [
            (p["pod"], p["node"], ", ".join(p["cards"]), "bound" * p["bound"]) for p in workload["placements"]
        ]
        victims = [(victim["pod"], victim["node"], victim["why"]) for victim in workload["evicts"]]
        _print_some(("POD", "NODE", "CARDS", ""), places, workload["placed"], every_row)
        _print_some(("EVICTS", "NODE", "WHY"), victims, len(victims), every_row)
    if len(workloads) == 1 and workloads[0]["placed"] < workloads[0]["pods"] and not explanation["evicts"]:
        print_verdicts(explanation, every_row)


def _print_some(headings: Sequence[str], rows: Sequence[Sequence[str]], total: int, every_row: bool) -> None:
    if shown := rows if every_row else rows[:MOST_NODES]:
        print()
        print_table(headings, shown)
    if total > len(shown):
        print(f"and {total - len(shown)} more; --all lists them")
