"""The `berth` command. Commands import what is slow to load only when they run."""

import atexit
import gc
from typing import Annotated

import typer

from app import __version__
from app.cli.crds import crds
from app.cli.demo import demo
from app.cli.history import history, usage
from app.cli.people import doctor, explain, nodes, podgroups, queues
from app.cli.scheduler_config import scheduler_config
from app.cli.serve import serve
from app.cli.simulate import simulate
from app.cli.ungate import ungate

cli = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    serve,
    explain,
    nodes,
    podgroups,
    queues,
    history,
    usage,
    doctor,
    ungate,
    scheduler_config,
    crds,
    simulate,
    demo,
):
    cli.command()(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"berth {__version__}")
        raise typer.Exit


@cli.callback()
def berth(
    version: Annotated[
        bool,
        typer.Option("--version", help="Print the version and exit.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """A kube-scheduler extender for GPU clusters."""


def main() -> None:
    _run_as("berth")


def kubectl_plugin() -> None:
    _run_as("kubectl berth")


def _run_as(name: str) -> None:
    # Searching the modules for garbage, as they load and again at exit, would take a third of a command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    cli(prog_name=name)
