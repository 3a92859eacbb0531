"""The finished rows that wait to be printed."""

from collections.abc import Callable, Iterable

from rich.text import Text

from narya.terminal.lines import INDENT, as_ansi, paragraphs, plain

_MARKS = {"red": "✗ ", "yellow": "! "}


class Page:
    def __init__(self, columns: Callable[[], int]) -> None:
        self._columns = columns
        self._unprinted: list[str] = []
        self._group: str | None = None
        self.additions = 0

    @property
    def width(self) -> int:
        return self._columns()

    def add(self, rows: Iterable[Text]) -> None:
        self._unprinted.append(as_ansi(rows))
        self.additions += 1

    def block(self, rows: Iterable[Text], group: str | None = None) -> None:
        """After an empty row, unless the block before is of the same group."""
        self.add(rows if group and group == self._group else [Text(), *rows])
        self._group = group

    def note(self, text: str, style: str = "dim") -> None:
        mark = plain(_MARKS[style], f"bold {style}") if style in _MARKS else INDENT
        # Yellow text is hard to read on a light background.
        self.block(paragraphs(text, self.width, "" if style == "yellow" else style, mark))

    def control(self, sequence: str) -> None:
        """For the terminal itself, and so never text from elsewhere."""
        self._unprinted.append(sequence)

    def ring(self) -> None:
        self.control("\a")

    def take(self) -> str:
        printed, self._unprinted = "".join(self._unprinted), []
        return printed
