"""How the tour looks in a terminal. Text is never read as markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table

_WIDEST = 100


class Narrator:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False)
        self._console.width = min(self._console.width, _WIDEST)

    def heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def say(self, text: str) -> None:
        self._indented(text, 3)

    def outcome(self, text: str) -> None:
        """Something that was just checked."""
        self._indented(text, 5, "green")

    def quote(self, text: str) -> None:
        """Berth's own words."""
        self._indented(text, 5, "yellow")

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        table = Table(*columns, box=None, pad_edge=False, header_style="dim")
        for row in rows:
            table.add_row(*map(str, row))
        self._indented(table, 5)

    def commands(self, *lines: str) -> None:
        # Unwrapped, so that they can be pasted.
        self._console.print(
            "", *(f"     {line}" for line in lines), "", sep="\n", style="cyan", soft_wrap=True
        )

    def _indented(self, what: RenderableType, indent: int, style: str = "none") -> None:
        self._console.print(Padding(what, (0, 0, 0, indent), style=style, expand=False))
