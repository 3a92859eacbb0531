"""One page of a text of any size, with a note on how to get the next."""

from typing import TextIO

import trio
from attrs import frozen

from narya._util.text import count
from narya.workspace.results import ROOM_FOR_NOTES, ToolError

_CHUNK = 256 * 1024


@frozen
class Page:
    """Lines and columns count from 1."""

    offset: int
    column: int
    limit: int | None
    most_characters: int


def read_page(text: TextIO, page: Page, *, is_numbered: bool) -> str:
    """Call it in a trio thread. It holds one page and one chunk in memory, however long a line is."""
    room = max(page.most_characters - ROOM_FOR_NOTES, ROOM_FOR_NOTES // 2)
    rest = _skip_columns(text, _skip_lines(text, page.offset), page)
    # This is more than can fit, so a line that it cuts short is never taken for a whole one.
    rest = rest[: 2 * room] + text.read(max(0, 2 * room - len(rest)))
    shown: list[str] = []
    start, number, note = 0, page.offset, ""
    while start < len(rest):
        end = rest.find("\n", start) + 1 or len(rest)
        label = f"{number}\t" if is_numbered else ""
        line = label + rest[start:end].removesuffix("\n").removesuffix("\r")
        if shown and (len(line) > room or len(shown) == page.limit):
            note = f"[More follows. Continue with offset={number}.]"
            break
        if len(line) > room:
            shown.append(line[:room])
            column = page.column + room - len(label)
            note = f"[Line {number} goes on. Continue with offset={number}, column={column}.]"
            break
        shown.append(line)
        start, number, room = end, number + 1, room - len(line) - 1
    if any("\ufffd" in line for line in shown):
        shown.append("[\ufffd marks bytes that are not UTF-8.]")
    return "\n".join([*shown, note] if note else shown)


def _skip_lines(text: TextIO, offset: int) -> str:
    """Returns what has been read past the start of that line."""
    left, chunk = offset - 1, ""
    while left:
        trio.from_thread.check_cancelled()
        last, chunk = chunk, text.read(_CHUNK)
        if not chunk:
            raise _past_the_end(offset - 1 - left + (last[-1:] not in ("", "\n")))
        if (ends := chunk.count("\n")) >= left:
            if rest := chunk.split("\n", left)[-1] or text.read(1):
                return rest
            raise _past_the_end(offset - 1)
        left -= ends
    return ""


def _skip_columns(text: TextIO, rest: str, page: Page) -> str:
    left = page.column - 1
    while left:
        trio.from_thread.check_cancelled()
        rest = rest or text.read(_CHUNK)
        if not rest or "\n" in rest[:left]:
            raise ToolError(f"Line {page.offset} ends before column {page.column}. Leave out column.")
        rest, left = rest[left:], max(0, left - len(rest))
    return rest


def _past_the_end(lines: int) -> ToolError:
    return ToolError(f"The offset is past the end: it has {count(lines, 'line')}.")
