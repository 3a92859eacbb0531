"""What the `edit` and `write` tools would change. These functions block, and write nothing."""

import errno
import os
import stat

from attrs import frozen

from narya._util.text import count
from narya.workspace.files import HEAD_BYTES, Stamp, is_binary, open_parent, open_real, stamp_of
from narya.workspace.near_matches import why_no_match
from narya.workspace.results import ToolError
from narya.workspace.saving import check_writable
from narya.workspace.splicing import splice
from narya.workspace.text_file import TextFile, find_places, line_numbers

MOST_BYTES = 32 * 1024 * 1024
_MOST_PLACES = 100_000
_MOST_OVERLAPS = 100
_MOST_LISTED = 10


@frozen
class Change:
    """`expected` and `old` are None for a new file."""

    real_path: str
    expected: Stamp | None
    old: bytes | None
    new: bytes
    summary: str


def plan_edit(real_path: str, old_string: str, new_string: str, replace_all: bool) -> Change:
    """Raises `ToolError` and `OSError`."""
    if not old_string:
        raise ToolError(
            "old_string is empty. To insert, give the text beside the place in both strings. "
            "To make a file, use write."
        )
    _encoded(old_string, "old_string")
    growth = len(_encoded(new_string, "new_string")) - len(old_string.encode())
    stamp, content = _load(real_path)
    file = TextFile(content)
    old, new = (_as_in(file, string) for string in (old_string, new_string))
    if old == new:
        raise ToolError(
            "old_string and new_string are the same. Put the changed text in new_string."
            if old_string == new_string
            else "The strings differ only in line endings, which edit keeps. Convert them with a command."
        )
    # `read` does not show whether the last line has an ending, so `old` may give it one.
    lacks_ending = old[-1] == "\n" and old[-2:-1] not in ("", "\n") and file.text.endswith(old[:-1])
    if lacks_ending:
        file = TextFile(file.content_for(file.body + file.ending))
    places = _places(file.text, old, new, replace_all)
    _check_size(len(file.body) + growth * len(places), "The result")
    body = _replaced(file, places, old, new)
    if lacks_ending and (ending := next(filter(body.endswith, (b"\r\n", b"\n", file.ending)), None)):
        body = body.removesuffix(ending)
    # The lines are those of the result, which is what the model reads next.
    moved = new.count("\n") - old.count("\n")
    lines = [line + moved * n for n, line in enumerate(line_numbers(file.text, places[: _MOST_LISTED + 1]))]
    summary = f"Replaced {count(len(places), 'place')}, at {_listed(lines)}."
    return Change(real_path, stamp, content, file.content_for(body), summary)


def plan_write(real_path: str, content: str) -> Change:
    """Raises `ToolError` and `OSError`."""
    new = _encoded(content, "content")
    lines = count(content.count("\n") + (content[-1:] not in ("", "\n")), "line")
    try:
        stamp, old = _load(real_path)
    except FileNotFoundError:
        return Change(real_path, None, None, new, f"Created the file, with {lines}.")
    file = TextFile(old)
    text = content.removeprefix("\ufeff") if file.mark else content
    new = file.content_for(_replaced(file, [0], file.text, _as_in(file, text)))
    summary = f"Replaced the file's content with {lines}."
    if new == old:
        summary = "Nothing changed: the file has this text already, and keeps its line endings and encoding."
    return Change(real_path, stamp, old, new, summary)


def _load(real_path: str) -> tuple[Stamp, bytes]:
    with open_real(real_path) as (descriptor, status):
        if stat.S_ISDIR(status.st_mode):
            raise OSError(errno.EISDIR, "it is a folder")
        _check_size(status.st_size, "The file")
        if is_binary(os.pread(descriptor, HEAD_BYTES, 0)):
            raise ToolError(
                "It is a binary file, or UTF-16 with no byte order mark. Change it with a command."
            )
        with open_parent(real_path) as (parent, name):
            check_writable(parent, name, status)
        with open(descriptor, "rb", closefd=False) as file:
            # If it grows meanwhile, its stamp changes and it will not be saved.
            return stamp_of(status), file.read(status.st_size)


def _check_size(size: int, subject: str) -> None:
    if size > MOST_BYTES:
        raise ToolError(f"{subject} is over {MOST_BYTES >> 20} MiB, at {size:,} bytes. Use a command.")


def _encoded(text: str, name: str) -> bytes:
    try:
        encoded = text.encode()
    except UnicodeEncodeError as error:
        half = f"U+{ord(text[error.start]):X}"
        raise ToolError(f"{name} holds {half}, half of a surrogate pair. Give the whole character.") from None
    _check_size(len(encoded), name)
    return encoded


def _as_in(file: TextFile, text: str) -> str:
    """Endings stay as given for a file that has none, or whose lines show a CR since they end in CR CR LF."""
    shows_returns = "\r" in text and 2 * file.text.count("\r\n") > file.text.count("\n")
    return text if shows_returns or not file.has_endings else file.with_line_feeds(text)


def _places(text: str, old: str, new: str, replace_all: bool) -> list[int]:
    places = find_places(
        text, old, _MOST_PLACES + 1 if replace_all else _MOST_OVERLAPS, overlapping=not replace_all
    )
    if not places:
        done = find_places(text, new, 2) if new.strip() and new not in old else []
        note = (
            f"new_string is there already, at {_listed(line_numbers(text, done))}. " if len(done) == 1 else ""
        )
        raise ToolError(f"old_string is not in the file. {note}{why_no_match(text, old)}")
    if len(places) > _MOST_PLACES:
        raise ToolError(f"old_string is in over {_MOST_PLACES:,} places. Use a command.")
    if len(places) > 1 and not replace_all:
        many = (
            f"at least {max(len(places), text.count(old)):,}"
            if len(places) == _MOST_OVERLAPS
            else len(places)
        )
        raise ToolError(
            f"old_string is in {many} places, at {_listed(line_numbers(text, places))}. "
            "Add the text around the one that you mean, or set replace_all."
        )
    return places


def _replaced(file: TextFile, places: list[int], old: str, new: str) -> bytes:
    return (
        file.encode(file.text.replace(old, new, len(places)))
        if file.is_regular
        else splice(file, places, old, new)
    )


def _listed(lines: list[int]) -> str:
    distinct = [str(line) for line in dict.fromkeys(lines[:_MOST_LISTED])]
    more = " and more" if len(lines) > _MOST_LISTED else ""
    return f"line{'s' if len(distinct) > 1 else ''} {', '.join(distinct)}{more}"
