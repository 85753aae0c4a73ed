"""`berth explain`, `nodes`, `podgroups`, `queues` and `doctor`."""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import typer

from app.cli import tables
from app.cli.group_table import print_groups
from app.cli.names import check_names, namespace_hint
from app.cli.node_table import MOST_WITH_CARDS, print_nodes
from app.cli.options import fail, namespace_option, option
from app.cli.queue_table import print_queues
from app.cli.session import run_session
from app.cli.source_flags import SourceFlags, with_source_flags
from app.cli.sources import NotFound, Session, Unanswered, ask
from app.kube.errors import Rejected
from app.model.selector import parse_selector
from app.model.shared import Json
from app.report.plain_text import MOST_NODES


@with_source_flags
def explain(
    flags: SourceFlags,
    pod: Annotated[
        str | None,
        typer.Argument(help="A pod, NAMESPACE/POD, or KIND/NAME such as job/train.", show_default=False),
    ] = None,
    namespace: Annotated[str | None, namespace_option("The namespace of the pod, job or manifest.")] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--file",
            "-f",
            envvar="BERTH_FILE",
            help="Judge a manifest instead; - is standard input.",
            metavar="FILE",
        ),
    ] = None,
    every_node: Annotated[bool, option("--all", "List every node and pod, not just the first.")] = False,
) -> None:
    """Say why a pod or a whole job can or cannot start."""
    if (pod is None) == (file is None):
        fail("name a pod or a job, or a manifest with --file", 2)
    query: Json = {} if every_node or flags.as_json else {"limit": MOST_NODES, "relevant": "true"}
    if pod is not None:
        answer = run_session(flags, lambda session: _explain_named(session, pod, namespace, urlencode(query)))
    else:
        manifest = _read(file or Path("-"))
        answer = run_session(flags, lambda session: _explain_file(session, manifest, namespace, query))
    _print_json(answer) if flags.as_json else tables.print_explanation(answer, every_node)


async def _explain_file(session: Session, manifest: bytes, namespace: str | None, query: Json) -> Any:
    query = query | {"skipped": "true"} | ({"namespace": namespace} if namespace else {})
    answer = await ask(session.source, f"/api/explain?{urlencode(query)}", manifest)
    makes_it = {"kind": "Namespace", "name": namespace}.items()
    if not any(makes_it <= each.items() for each in answer.get("skipped", ())):
        await check_names(session.source, namespace)
    return answer


async def _explain_named(session: Session, named: str, namespace: str | None, query: str) -> Any:
    """A/B is a pod in namespace A if there is one, and else the B of kind A."""
    parts = named.removeprefix("pod/").split("/", 2)
    in_namespace = [namespace or session.namespace, *parts]
    readings = [parts if len(parts) > 1 else in_namespace]
    if len(parts) == 2 and not named.startswith("pod/"):
        readings.append(in_namespace)
    misses = []
    for pieces in readings:
        try:
            return await ask(session.source, f"/api/explain/{'/'.join(map(_piece, pieces))}?{query}")
        except NotFound as miss:
            misses.append(str(miss))
    with suppress(Rejected):  # a user with rights in one namespace may not see the others
        if len(readings) == 1 or namespace:
            await check_names(session.source, readings[-1][0])
        else:
            misses[-1] += await namespace_hint(session.source, parts[0])
    raise Unanswered(", and ".join(misses))


@with_source_flags
def nodes(
    flags: SourceFlags,
    name: Annotated[str | None, typer.Argument(help="A node's name, to show only that one.")] = None,
    selectors: Annotated[
        list[str] | None,
        typer.Option(
            "--selector",
            "-l",
            help="Only nodes with these labels, as for kubectl; repeatable.",
            metavar="SELECTOR",
        ),
    ] = None,
    cards: Annotated[
        bool | None,
        option(
            "--cards/--no-cards", f"List each card and its pods. Default: for up to {MOST_WITH_CARDS} nodes."
        ),
    ] = None,
) -> None:
    """Show each pool's nodes and totals, who is on each card, and what is wrong."""
    if name and selectors:
        fail("name a node or give --selector, not both", 2)
    answer = _ask(flags, f"/api/nodes/{_piece(name)}") if name else _selected_nodes(flags, selectors or [])
    _print_json(answer) if flags.as_json else print_nodes([answer] if name else answer, cards)


def _selected_nodes(flags: SourceFlags, selectors: list[str]) -> Any:
    try:
        for selector in selectors:
            parse_selector(selector)
    except ValueError as error:
        fail(f"--selector: {error}", 2)
    query = "?" + urlencode({"selector": selectors}, doseq=True) if selectors else ""
    return _ask(flags, "/api/nodes" + query)


@with_source_flags
def podgroups(
    flags: SourceFlags,
    namespace: Annotated[str | None, namespace_option()] = None,
) -> None:
    """Show every gang, with or without a PodGroup, how far its members are, and why it waits."""
    query = f"?namespace={_piece(namespace)}" if namespace else ""

    async def listed(session: Session) -> Any:
        if not (groups := await ask(session.source, f"/api/podgroups{query}")):
            await check_names(session.source, namespace)
        return groups

    groups = run_session(flags, listed)
    _print_json(groups) if flags.as_json else print_groups(groups)


@with_source_flags
def queues(flags: SourceFlags) -> None:
    """Show the tree of queues, with each one's use, entitlement and share in each pool."""
    answer = _ask(flags, "/api/queues")
    _print_json(answer) if flags.as_json else print_queues(answer)


@with_source_flags
def doctor(
    flags: SourceFlags,
    scheduler_config: Annotated[
        Path | None, option("--scheduler-config", "Check this KubeSchedulerConfiguration.", metavar="FILE")
    ] = None,
) -> None:
    """Check the installation and the cluster, and print the fixes. An error exits with 1."""
    from app.cli.doctor.examine import examine

    given = _read(scheduler_config) if scheduler_config else None
    findings, checked = run_session(flags, lambda session: examine(session, flags.devices, given))
    _print_json({"checked": checked, "findings": findings}) if flags.as_json else tables.print_findings(
        findings, checked
    )
    raise typer.Exit(any(found["level"] == "error" for found in findings))


def _ask(flags: SourceFlags, path: str) -> Any:
    return run_session(flags, lambda session: ask(session.source, path))


def _piece(name: str) -> str:
    return quote(name, safe="")


def _read(file: Path) -> bytes:
    try:
        return sys.stdin.buffer.read() if file == Path("-") else file.read_bytes()
    except OSError as error:
        fail(f"{file}: {error.strerror}")


def _print_json(answer: object) -> None:
    print(json.dumps(answer, indent=2))
