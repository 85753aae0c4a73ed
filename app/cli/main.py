"""The `berth` command. Commands import what is slow to load only when they run."""

import typer

cli = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)


@cli.callback()
def berth() -> None:
    """A kube-scheduler extender for GPU clusters."""


def main() -> None:
    cli(prog_name="berth")
