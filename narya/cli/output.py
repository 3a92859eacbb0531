"""Tables and notes: in colour and fitted to a terminal, plain and unwrapped in a pipe."""

import os
import re
import sys
import time
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from threading import Event, Thread
from typing import NamedTuple

import click

from narya._util.text import printable, shorten

_GAP = "  "
_NARROWEST_TAIL = 36
_NARROWEST_CAP = 20
_ERASE_LINE = "\r\x1b[K"
_PROGRESS_SECONDS = 0.5
_RAW_CONTROL = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class Styled(NamedTuple):
    text: str
    colour: str | None = None


Cell = str | Styled


def paint(text: str, colour: str | None) -> str:
    """Colour text. click removes the colour again if the output is not a terminal."""
    if colour is None or os.environ.get("NO_COLOR"):
        return text
    return click.style(text, dim=True) if colour == "dim" else click.style(text, fg=colour)


def say(text: str, colour: str | None = None) -> None:
    click.echo(paint(printable(text, keep="\n"), colour))


def note(text: str, colour: str | None = "yellow") -> None:
    click.echo(paint(printable(text, keep="\n"), colour), err=True)


def print_body(body: bytes) -> None:
    """Print JSON. On a terminal, the control characters that a JSON string may hold are escaped."""
    if sys.stdout.isatty():
        text = body.decode(errors="replace").replace("\r", " ")
        click.echo(_RAW_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text))
    else:
        click.echo(body)


def format_table(header: Sequence[str], rows: Sequence[Sequence[Cell]], *, cut_tail: bool = False) -> str:
    return "\n".join(format_rows(header, rows, cut_tail=cut_tail))


def format_rows(
    header: Sequence[str], rows: Sequence[Sequence[Cell]], *, cut_tail: bool = False
) -> list[str]:
    """The header and each row, as text. A column whose heading starts with ">" is set to the right.

    The last cell of a short row, or of a last column set to the left, takes the rest of the line. On a
    terminal it is wrapped, or cut with `cut_tail`, and a name too long for its column ends its line.
    """
    to_right = [heading.startswith(">") for heading in header]
    headings = [Styled(heading.lstrip(">"), "dim") for heading in header]
    table = [[_clean(cell) for cell in row] for row in ([headings] if any(header) else []) + list(rows)]
    split = [
        (row, None) if len(row) == len(header) and to_right[-1] else (row[:-1], row[-1]) for row in table
    ]
    widths = _column_widths(split, len(header))
    texts = []
    for cells, tail in split:
        line, indent = "", 0
        for cell, width, is_right in zip(cells, widths, to_right, strict=False):
            indent += width + len(_GAP)
            fits = _width(cell.text) <= width
            line += _pad(cell, width, is_right) + _GAP if fits else paint(*cell) + "\n" + " " * indent
        if tail:
            line += _fit(tail, indent, cut_tail)
        texts.append("\n".join(part.rstrip() for part in line.split("\n") if part.strip()))
    return texts


def terminal_columns() -> int:
    # It loads three compression libraries, and output to a pipe never needs it.
    import shutil

    return shutil.get_terminal_size().columns


def screen_rows(text: str) -> int:
    """How many rows of the terminal the text takes."""
    columns = terminal_columns()
    return sum(max(-(-_width(line) // columns), 1) for line in click.unstyle(text).split("\n"))


def _column_widths(rows: Sequence[tuple[list[Styled], Styled | None]], number: int) -> list[int]:
    """On a terminal, the widest columns leave out their longest cells until the rows fit."""
    sizes = [
        {_width(cells[index].text) for cells, _ in rows if index < len(cells)} for index in range(number)
    ]
    widths = [max(column, default=0) for column in sizes]
    if not (rows and sys.stdout.isatty()):
        return widths

    def length(cells: list[Styled], tail: Styled | None) -> int:
        rest = min(_width(tail.text), _NARROWEST_TAIL) if tail else -len(_GAP)
        return sum(widths[: len(cells)]) + len(_GAP) * len(cells) + rest

    for index in sorted(range(number), key=widths.__getitem__, reverse=True):
        excess = max(length(*row) for row in rows) - terminal_columns()
        cap = max(widths[index] - excess, _NARROWEST_CAP)
        widths[index] = max((size for size in sizes[index] if size <= cap), default=len(_GAP))
    return widths


def print_table(header: Sequence[str], rows: Sequence[Sequence[Cell]], *, cut_tail: bool = False) -> None:
    click.echo(format_table(header, rows, cut_tail=cut_tail))


def print_fields(fields: dict[str, Cell | None]) -> None:
    print_table(["", ""], [[Styled(name, "dim"), value] for name, value in fields.items() if value])


def _clean(cell: Cell) -> Styled:
    text, colour = (cell, None) if isinstance(cell, str) else cell
    return Styled(printable(text), colour)


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_character_width, text))


def _character_width(character: str) -> int:
    return (
        0 if unicodedata.combining(character) else 2 if unicodedata.east_asian_width(character) in "WF" else 1
    )


def _pad(cell: Styled, width: int, to_right: bool) -> str:
    padding = " " * (width - _width(cell.text))
    return padding + paint(*cell) if to_right else paint(*cell) + padding


def _fit(tail: Styled, indent: int, cut: bool) -> str:
    if not tail.text:
        return ""
    if not sys.stdout.isatty() or indent + _width(tail.text) <= (columns := terminal_columns()):
        return paint(*tail)
    import textwrap

    start = ""
    if columns - indent < _NARROWEST_TAIL:
        indent = len(_GAP)
        start = "\n" + _GAP
    # textwrap counts characters and not columns, so text with wide characters gets half the room.
    room = max((columns - indent) // (1 if _width(tail.text) <= len(tail.text) else 2), 10)
    if cut:
        return start + paint(shorten(tail.text, room), tail.colour)
    # A URL must stay in one piece, to be clicked or copied.
    parts = textwrap.wrap(tail.text, room, break_long_words=False, break_on_hyphens=False)
    return start + ("\n" + " " * indent).join(paint(part, tail.colour) for part in parts)


def duration(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3_600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return f"{max(int(seconds), 0)}s"


def seconds_since(moment: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds()


@contextmanager
def waiting(what: str) -> Iterator[None]:
    """Show, on a terminal, that a block which takes a while is still at work."""
    if not sys.stderr.isatty():
        yield
        return
    done, began = Event(), time.monotonic()

    def show() -> None:
        while not done.wait(_PROGRESS_SECONDS):
            line = shorten(printable(what), terminal_columns() - 8)
            click.echo(f"{_ERASE_LINE}{line}… {duration(time.monotonic() - began)}", nl=False, err=True)
        click.echo(_ERASE_LINE, nl=False, err=True)

    thread = Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
