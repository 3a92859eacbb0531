"""Styled lines. Text from elsewhere becomes one only through `plain`, and no markup is ever parsed.

Styles use the terminal's own colours and no background, so that they suit a dark theme and a light one.
"""

import io
import os
from collections.abc import Iterable
from functools import cache

from rich.cells import chop_cells
from rich.color import ColorSystem
from rich.console import Console
from rich.style import Style
from rich.text import Text

from narya._util.text import one_line, printable
from narya.terminal.frames import Row

INDENT = "  "
# It only measures and lays out.
CONSOLE = Console(file=io.StringIO(), markup=False, emoji=False, highlight=False, width=10_000)


def plain(text: str, style: str = "") -> Text:
    line = Text()
    line.append(printable(text.expandtabs(4)), style or None)
    return line


def joined(*parts: Text | str | tuple[str, str]) -> Text:
    """Of lines, texts, and texts with a style."""
    return Text().join(
        each if isinstance(each, Text) else plain(each) if isinstance(each, str) else plain(*each)
        for each in parts
    )


def cut(line: Text, width: int) -> Text:
    line.truncate(width - 1, overflow="ellipsis")
    return line


def gist(text: str, width: int, style: str = "") -> Text:
    return cut(plain(one_line(text, width), style), width)


def wrapped(line: Text, width: int, first: Text | str = INDENT, rest: Text | str | None = None) -> list[Text]:
    """Broken between words. `first` goes before the first row, and `rest` or as much space before others."""
    first = joined(first)
    room = max(width - first.cell_len - 1, 4)
    rows = [line] if line.cell_len <= room else list(line.wrap(CONSOLE, room))
    for row in rows:
        row.rstrip()
    return [joined((rest or " " * first.cell_len) if index else first, row) for index, row in enumerate(rows)]


def paragraphs(text: str, width: int, style: str = "", first: Text | str = INDENT) -> list[Text]:
    lines = text.replace("\r\n", "\n").strip("\n").split("\n")
    rest = " " * joined(first).cell_len
    return [
        row
        for index, line in enumerate(lines)
        for row in wrapped(plain(line, style), width, rest if index else first)
    ]


def chopped(text: str, width: int, style: str, first: Text, rest: Text) -> list[Text]:
    """Broken at the margin, with every character kept."""
    rows = chop_cells(plain(text).plain, max(width - first.cell_len - 1, 4)) or [""]
    return [joined(rest if index else first, (row, style)) for index, row in enumerate(rows)]


def as_ansi(lines: Iterable[Text]) -> str:
    def painted(text: str, style: Style | None) -> str:
        if style and os.environ.get("NO_COLOR"):
            style = style.without_color
        return style.render(printable(text), color_system=ColorSystem.STANDARD) if style else printable(text)

    return "".join(
        "".join(painted(each.text, each.style) for each in line.render(CONSOLE)) + "\n" for line in lines
    )


def as_row(line: Text) -> Row:
    return [(_toolkit_style(each.style), each.text) for each in line.render(CONSOLE)]


@cache
def _toolkit_style(style: Style | None) -> str:
    words = [name for name in ("bold", "dim", "italic", "underline", "strike") if getattr(style, name, None)]
    return " ".join([*words, f"ansi{style.color.name}"] if style and style.color else words)
