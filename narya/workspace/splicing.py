"""Replacing text in a file whose bytes the text does not determine: mixed line endings, or not UTF-8.

The new text is split into spans that it shares with the old, whose bytes are copied, and text to encode.
"""

import io
import re
from collections.abc import Iterator
from itertools import accumulate, chain
from typing import NamedTuple

from narya._util.text import one_line
from narya.workspace.alignment import differences
from narya.workspace.results import ToolError
from narya.workspace.text_file import UNKNOWN, TextFile, count_endings

_WORD_OR_SIGN = re.compile(r"[\w\ufffd]+|[^\w\ufffd]")
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_MOST_COMPARED_BY_WORD = 1_000_000

_Part = str | range
"""Text to encode, or a span of the old text."""


class _Layout(NamedTuple):
    parts: list[_Part]
    alike: list[list[range]]
    """Words that look the same and could be taken for each other, so their bytes must be the same too."""


def splice(file: TextFile, places: list[int], old: str, new: str) -> bytes:
    """The body with `new` in place of `old` at each place of the text. Raises `ToolError`."""
    layouts: dict[str, _Layout] = {}
    rendered: dict[bytes, bytes] = {}
    out = []
    at_text = at_byte = 0
    for place, following in zip(places, [*places[1:], -1], strict=True):
        end = place + len(old)
        # With its ending taken in, the last line keeps it when lines are added or removed after it.
        ending = "\n" if file.text.startswith("\n", end) and following != end else ""
        if ending not in layouts:
            layouts[ending] = _layout(file, old + ending, new + ending)
        start = file.advance(file.body, at_byte, place - at_text)
        out.append(file.body[at_byte:start])
        at_text, at_byte = end + len(ending), file.advance(file.body, start, len(old + ending))
        raw = file.body[start:at_byte]
        if raw not in rendered:
            rendered[raw] = _render(file, raw, layouts[ending])
        out.append(rendered[raw])
    return b"".join([*out, file.body[at_byte:]])


def _render(file: TextFile, raw: bytes, layout: _Layout) -> bytes:
    spans = [span for span in chain(layout.parts, *layout.alike) if isinstance(span, range)]
    offsets, last = {0: 0}, 0
    for cut in sorted({cut for span in spans for cut in (span.start, span.stop)}):
        offsets[cut], last = file.advance(raw, offsets[last], cut - last), cut

    def bytes_of(span: range) -> bytes:
        return raw[offsets[span.start] : offsets[span.stop]]

    for group in layout.alike:
        if len(set(map(bytes_of, group))) > 1:
            raise _unclear(file.shown(bytes_of(group[0])))
    ending = max([file.ending, b"\n", b"\r\n"], key=count_endings(raw).__getitem__)
    return b"".join(
        part.encode().replace(b"\n", ending) if isinstance(part, str) else bytes_of(part)
        for part in layout.parts
    )


def _compare(file: TextFile, old: str, new: str) -> tuple[list[tuple[range, str]], list[list[range]]]:
    """Each span that changes with its new text, and the look-alike words that may have been confused."""
    changes: list[tuple[range, str]] = []
    alike: list[list[range]] = []
    for span, added in _differing(_lines(old), _lines(new), 0):
        if not span or not added or len(span) + len(added) > _MOST_COMPARED_BY_WORD:
            changes.append((span, added))
            continue
        found = list(_differing(_words(old[span.start : span.stop]), _words(added), span.start))
        changes += found
        if file.has_unknown_bytes and (len(found) > 1 or _non_ascii_words(old, [found[0][0]])):
            staying = set(_words(added))
            words = _non_ascii_words(old, [span])
            alike += [places for word, places in words.items() if len(places) > 1 and word in staying]
    return changes, alike


def _layout(file: TextFile, old: str, new: str) -> _Layout:
    changes, alike = _compare(file, old, new)
    layout = _Layout([], alike)
    removed = _non_ascii_words(old, [span for span, _ in changes if file.has_unknown_bytes])
    moved = {word for _, added in changes if removed for word in _words(added) if word in removed}
    layout.alike.extend(removed[word] for word in moved)
    at = 0
    for span, added in changes:
        layout.parts.append(range(at, span.start))
        at = span.stop
        if added.isascii() or not file.has_unknown_bytes:
            layout.parts.append(added)
            continue
        gone = [places for word, places in _non_ascii_words(old, [span]).items() if word not in moved]
        reworded = iter(sorted(chain(*gone), key=lambda place: place.start))
        for word in _words(added):
            if word.isascii() or (file.is_unicode and UNKNOWN not in word):
                layout.parts.append(word)
            elif word in moved:
                layout.parts.append(removed[word][0])
            else:
                layout.parts.extend(_reworded(word, old, next(reworded, range(0)), file.is_unicode))
    layout.parts.append(range(at, len(old)))
    return layout


def _differing(old: list[str], new: list[str], start: int) -> Iterator[tuple[range, str]]:
    offsets = list(accumulate(map(len, old), initial=start))
    for old_start, old_end, new_start, new_end in differences(old, new):
        yield range(offsets[old_start], offsets[old_end]), "".join(new[new_start:new_end])


def _reworded(word: str, old: str, place: range, is_unicode: bool) -> Iterator[_Part]:
    """A word may take the place of one that has the same characters outside ASCII, whose bytes it keeps."""
    kept = list(_NON_ASCII.finditer(old, place.start, place.stop))
    if [match[0] for match in kept] != _NON_ASCII.findall(word):
        if is_unicode or word.replace(UNKNOWN, "").isascii():
            raise _unclear(word)
        raise ToolError(
            f'The file is not UTF-8 (it may be Latin-1 or Windows-1252), so "{one_line(word, 60)}" would mix '
            "two encodings. Add only ASCII, or use a command that names the encoding."
        )
    first, *rest = _NON_ASCII.split(word)
    yield first
    for match, text in zip(kept, rest, strict=True):
        yield from (range(*match.span()), text)


def _unclear(word: str) -> ToolError:
    return ToolError(
        f'In "{one_line(word, 60)}", {UNKNOWN} stands for bytes that are not UTF-8, and it is unclear '
        "for which. Make a smaller edit that leaves such words out, or use a command."
    )


def _non_ascii_words(text: str, spans: list[range]) -> dict[str, list[range]]:
    places: dict[str, list[range]] = {}
    for span in spans:
        if _NON_ASCII.search(text, span.start, span.stop):
            for match in _WORD_OR_SIGN.finditer(text, span.start, span.stop):
                if not match[0].isascii():
                    places.setdefault(match[0], []).append(range(*match.span()))
    return places


def _words(text: str) -> list[str]:
    return _WORD_OR_SIGN.findall(text)


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()
