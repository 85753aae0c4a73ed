"""What the commands' flags have in common."""

from typing import Any, NoReturn

import typer


def option(flag: str, help: str, panel: str | None = None, **more: Any) -> Any:
    """A flag with its BERTH_* twin."""
    twin = "BERTH_" + flag.partition("/")[0].removeprefix("--").replace("-", "_").upper()
    return typer.Option(flag, envvar=twin, help=help, rich_help_panel=panel, **more)


def seconds(flag: str, help: str, least: float = 0.1) -> Any:
    return option(flag, help, "Timing", min=least, max=86_400 * 365, metavar="SECONDS")


def listed(values: list[str] | None) -> tuple[str, ...]:
    """A repeatable flag also takes commas, which is how one variable gives several values."""
    return tuple(item.strip() for value in values or () for item in value.split(",") if item.strip())


def fail(reason: object, status: int = 1) -> NoReturn:
    typer.echo(f"berth: {reason}", err=True)
    raise typer.Exit(status)
