"""A change to a file as git would show it."""

import io
import os
from collections.abc import Iterator

from narya.workspace.alignment import Difference, differences
from narya.workspace.files import HEAD_BYTES, is_binary, utf16_encoding

_CONTEXT = 3
_ESCAPES = {ord("\t"): r"\t", ord("\n"): r"\n", ord('"'): r"\"", ord("\\"): r"\\"}


def unified_diff(path: str, old: bytes | None, new: bytes | None) -> str | None:
    """None as content means that there is no file. Returns None for binary content, and "" for no change.

    UTF-16 is shown as text, and other bytes that are not UTF-8 as escapes, so `git apply` takes neither.
    """
    if old == new:
        return ""
    if any(content and is_binary(content[:HEAD_BYTES]) for content in (old, new)):
        return None
    old_name, new_name = (_quoted(f"{side}/{path.lstrip('/')}") for side in "ab")
    out = [f"diff --git {old_name} {new_name}\n"]
    if old is None or new is None:
        out.append(f"{'new' if old is None else 'deleted'} file mode 100644\n")
    old_lines, new_lines = _lines(old or b""), _lines(new or b"")
    if found := differences(old_lines, new_lines):
        # The tab tells a reader of the patch where a name with spaces ends.
        end = "\t\n" if " " in path else "\n"
        out.append("--- /dev/null\n" if old is None else f"--- {old_name}{end}")
        out.append("+++ /dev/null\n" if new is None else f"+++ {new_name}{end}")
        for group in _groups(found):
            out += _hunk(old_lines, new_lines, group)
    return "".join(out)


def _lines(content: bytes) -> list[str]:
    encoding = utf16_encoding(content) or "utf-8"
    return io.TextIOWrapper(io.BytesIO(content), encoding, "backslashreplace", newline="\n").readlines()


def _quoted(name: str) -> str:
    if name.isprintable() and '"' not in name and "\\" not in name:
        return name
    spelled = (
        _ESCAPES.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}")
        for byte in os.fsencode(name)
    )
    return f'"{"".join(spelled)}"'


def _groups(found: list[Difference]) -> Iterator[list[Difference]]:
    group = [found[0]]
    for difference in found[1:]:
        if difference.old_start - group[-1].old_end > 2 * _CONTEXT:
            yield group
            group = []
        group.append(difference)
    yield group


def _hunk(old: list[str], new: list[str], group: list[Difference]) -> Iterator[str]:
    first, last = group[0], group[-1]
    before, after = min(_CONTEXT, first.old_start), min(_CONTEXT, len(old) - last.old_end)
    at = first.old_start - before
    old_range = _range(at, last.old_end + after)
    yield f"@@ -{old_range} +{_range(first.new_start - before, last.new_end + after)} @@\n"
    for old_start, old_end, new_start, new_end in group:
        yield _marked(" ", old[at:old_start])
        yield _marked("-", old[old_start:old_end])
        yield _marked("+", new[new_start:new_end])
        at = old_end
    yield _marked(" ", old[at : at + after])


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _marked(mark: str, lines: list[str]) -> str:
    if not lines:
        return ""
    return mark + mark.join(lines) + ("" if lines[-1].endswith("\n") else "\n\\ No newline at end of file\n")
