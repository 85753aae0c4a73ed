"""`berth explain`, `nodes`, `queues` and `doctor`."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from app.cli import tables
from app.cli.options import fail, option
from app.cli.queue_table import print_queues
from app.cli.session import run_session
from app.cli.source_flags import SourceFlags, with_source_flags
from app.cli.sources import Session, ask


@with_source_flags
def explain(
    flags: SourceFlags,
    pod: Annotated[str | None, typer.Argument(help="NAME or NAMESPACE/NAME.", show_default=False)] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", envvar="BERTH_NAMESPACE", help="Of the pod.")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--file", "-f", envvar="BERTH_FILE", help="A manifest instead, or - for standard input."
        ),
    ] = None,
    every_node: Annotated[bool, option("--all", "List every node, not just the closest.")] = False,
) -> None:
    """Say why a pod can or cannot start."""
    if (pod is None) == (file is None):
        fail("name a pod, or a manifest with --file", 2)
    if pod is not None:
        space, _, name = pod.removeprefix("pod/").rpartition("/")
        answer = _ask(
            flags, lambda s: f"/api/explain/{_piece(space or namespace or s.namespace)}/{_piece(name)}"
        )
    else:
        answer = _ask(flags, lambda _: "/api/explain", _read(file or Path("-")))
    _print_json(answer) if flags.as_json else tables.print_explanation(answer, every_node)


@with_source_flags
def nodes(
    flags: SourceFlags, name: Annotated[str | None, typer.Argument(help="Just this node.")] = None
) -> None:
    """Show each node's cards, who is on them, and what is wrong."""
    answer = _ask(flags, lambda _: f"/api/nodes/{_piece(name)}" if name else "/api/nodes")
    _print_json(answer) if flags.as_json else tables.print_nodes([answer] if name else answer)


@with_source_flags
def queues(flags: SourceFlags) -> None:
    """Show the tree of queues, with each one's use, entitlement and share in each pool."""
    answer = _ask(flags, lambda _: "/api/queues")
    _print_json(answer) if flags.as_json else print_queues(answer)


@with_source_flags
def doctor(
    flags: SourceFlags,
    scheduler_config: Annotated[
        Path | None, option("--scheduler-config", "Check this KubeSchedulerConfiguration.", metavar="FILE")
    ] = None,
) -> None:
    """Check the installation and the cluster, and print the fixes. An error exits with 1."""
    from app.cli.doctor import examine

    given = _read(scheduler_config) if scheduler_config else None
    findings, checked = run_session(flags, lambda session: examine(session, flags.devices, given))
    _print_json({"checked": checked, "findings": findings}) if flags.as_json else tables.print_findings(
        findings, checked
    )
    raise typer.Exit(any(found["level"] == "error" for found in findings))


def _ask(flags: SourceFlags, path: Callable[[Session], str], body: bytes | None = None) -> Any:
    return run_session(flags, lambda session: ask(session.source, path(session), body))


def _piece(name: str) -> str:
    return quote(name, safe="")


def _read(file: Path) -> bytes:
    try:
        return sys.stdin.buffer.read() if file == Path("-") else file.read_bytes()
    except OSError as error:
        fail(f"{file}: {error.strerror}")


def _print_json(answer: object) -> None:
    print(json.dumps(answer, indent=2))
