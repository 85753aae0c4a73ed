"""What the commands' flags have in common."""

from typing import Any, NoReturn
from urllib.parse import urlsplit

import typer

from app.report.words import printable


def option(flag: str, help: str, panel: str | None = None, **more: Any) -> Any:
    """A flag with its BERTH_* twin."""
    twin = "BERTH_" + flag.partition("/")[0].removeprefix("--").replace("-", "_").upper()
    return typer.Option(flag, envvar=twin, help=help, rich_help_panel=panel, **more)


def namespace_option(help: str = "Only this namespace. Default: all.") -> Any:
    return typer.Option("--namespace", "-n", envvar="BERTH_NAMESPACE", help=help, metavar="NAME")


def seconds(flag: str, help: str, least: float = 0.1) -> Any:
    return option(flag, help, "Timing", min=least, max=86_400 * 365, metavar="SECONDS")


def listed(values: list[str] | None) -> tuple[str, ...]:
    """A repeatable flag also takes commas, which is how one variable gives several values."""
    return tuple(item.strip() for value in values or () for item in value.split(",") if item.strip())


def http_url(url: str | None) -> str | None:
    if url is None:
        return None
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError as error:
        raise typer.BadParameter(f"{url!r} is not a URL: {error}") from None
    if not usable or parts.query or parts.fragment:
        raise typer.BadParameter(f"{url!r} is not an address like http://127.0.0.1:8888")
    return url


def note(text: object) -> None:
    typer.echo("berth: " + "\n".join(map(printable, str(text).split("\n"))), err=True)


def fail(reason: object, status: int = 1) -> NoReturn:
    note(reason)
    raise typer.Exit(status)
