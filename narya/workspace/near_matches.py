"""Why a text is not in a file, and what is nearest to it. It takes a fixed number of passes over the file."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from narya._util.text import printable, shorten
from narya.workspace.alignment import equal_run
from narya.workspace.text_file import UNKNOWN, find_places, line_numbers

_MOST_LINES = 12
_LINE_LENGTH = 200
_MOST_COMPARED = 20_000
_MOST_FRAGMENTS = 24
_MOST_PLACES = 200
_CHUNK = 4096
_LINE_NUMBER = re.compile(r"^ *\d+(?:\t|$)", re.MULTILINE)
_ODD_SPACES = "\xa0\u2002\u2003\u2007\u2009\u202f\u3000"
_INVISIBLE = "\xad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"


def _replaced(pairs: dict[str, str], text: str) -> str:
    # On text outside ASCII, `str.translate` is many times slower.
    for old, new in pairs.items():
        text = text.replace(old, new)
    return text


def _decomposed(text: str) -> str:
    # Normalising is quadratic in a run of accents, which chunks keep short.
    return "".join(unicodedata.normalize("NFD", text[at : at + _CHUNK]) for at in range(0, len(text), _CHUNK))


# Each function removes one kind of difference, and no line feed.
_CAUSES: dict[str, Callable[[str], str]] = {
    "Unicode normalisation (NFC or NFD: an accent is part of its letter, or follows it)": _decomposed,
    "no-break spaces or invisible characters": partial(
        _replaced, dict.fromkeys(_ODD_SPACES, " ") | dict.fromkeys(_INVISIBLE, "")
    ),
    "curly quotes or dashes": partial(
        _replaced, dict(zip("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---", strict=True))
    ),
    "white space or indentation": partial(_replaced, dict.fromkeys(" \t\r\f", "")),
    "upper and lower case": str.lower,
}


def why_no_match(text: str, old: str) -> str:
    folded = _folded(text, _CAUSES.values())
    attempts = {old: ""}
    attempts.setdefault(_LINE_NUMBER.sub("", old), "Leave out the line numbers and tabs that read adds. ")
    for attempt, advice in attempts.items():
        wanted = _folded(attempt, _CAUSES.values())
        if wanted.strip() and (at := folded.find(wanted)) >= 0:
            first = folded.count("\n", 0, at) + 1
            found = _lines_from(text, first, attempt.count("\n") + 1)
            return advice + _causes(found, attempt) + _excerpt(found, first, attempt)
    first = _likeliest_line(folded, _folded(attempt[:_MOST_COMPARED], _CAUSES.values()))
    if not first:
        return "Nothing in it is similar. Read the file again."
    found = _lines_from(text, first, attempt.count("\n") + 1)
    advice = f"Write {UNKNOWN} where read shows it. " if UNKNOWN in found and UNKNOWN not in old else ""
    return advice + _excerpt(found, first, attempt)


def _folded(text: str, folds: Iterable[Callable[[str], str]]) -> str:
    for fold in folds:
        text = fold(text)
    return text


def _causes(found: str, old: str) -> str:
    """Those of the differences that must be removed for a match."""
    needed = dict(_CAUSES)
    for cause in reversed(_CAUSES):
        others = {name: fold for name, fold in needed.items() if name != cause}
        if _folded(old, others.values()) in _folded(found, others.values()):
            needed = others
    return f"It differs only in {', and in '.join(needed)}. " if needed else ""


def _likeliest_line(text: str, old: str) -> int:
    """Each fragment of `old` votes for the lines where `old` would start, and a rare one counts for more."""
    size = min(8, max(3, len(old) // 3))
    fragments = [
        (index, line[at : at + size])
        for index, line in enumerate(old.split("\n"))
        for at in range(0, len(line) - size + 1, size // 2)
    ]
    hits: list[tuple[int, int, float]] = []
    for index, fragment in fragments[:: len(fragments) // _MOST_FRAGMENTS + 1]:
        places = find_places(text, fragment, _MOST_PLACES)
        hits += [(place, index, 1 / len(places)) for place in places]
    hits.sort()
    votes: dict[int, float] = defaultdict(float)
    for number, (_, index, weight) in zip(line_numbers(text, [hit[0] for hit in hits]), hits, strict=True):
        votes[max(1, number - index)] += weight
    return max(votes, key=votes.__getitem__, default=0)


def _lines_from(text: str, first: int, count: int) -> str:
    start = _after_lines(text, 0, first - 1)
    return text[start : _after_lines(text, start, count)]


def _after_lines(text: str, at: int, count: int) -> int:
    while at < len(text) and (ends := text.count("\n", at, at + _CHUNK)) < count:
        at, count = at + _CHUNK, count - ends
    for _ in range(count if at < len(text) else 0):
        at = text.index("\n", at) + 1
    return at


def _excerpt(found: str, first: int, old: str) -> str:
    """The part of `found` where it begins to differ."""
    pairs = list(zip(found.removesuffix("\n").split("\n"), old.split("\n"), strict=False))
    differing = next((n for n, (line, wanted) in enumerate(pairs) if not _agrees(line, wanted, n)), 0)
    start = max(0, min(differing - 3, len(pairs) - _MOST_LINES))
    shown = [
        f"{number}\t{_around_difference(line, wanted)}"
        for number, (line, wanted) in enumerate(pairs[start : start + _MOST_LINES], first + start)
    ]
    odd = sorted(set("".join(shown)) & set(_ODD_SPACES + _INVISIBLE))
    note = [f"[These lines hold {', '.join(f'U+{ord(char):04X}' for char in odd)}.]"] if odd else []
    return "\n".join([f"The nearest match begins at line {first}:", *shown, *note])


def _agrees(line: str, wanted: str, index: int) -> bool:
    return line == wanted if index else line.endswith(wanted)


def _around_difference(line: str, wanted: str) -> str:
    start = 0
    if len(line) > _LINE_LENGTH:
        at = max(0, line.find(wanted[:16]))
        at += equal_run(line, wanted, at, 0, min(len(line) - at, len(wanted)))
        start = max(0, at - _LINE_LENGTH // 2)
    part = shorten(line[start : start + _LINE_LENGTH + 1], _LINE_LENGTH)
    return ("…" if start else "") + printable(part, keep="\t")
