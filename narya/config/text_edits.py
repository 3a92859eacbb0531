"""Changing values in the text of a JSON or TOML file, with every other character kept."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from difflib import SequenceMatcher
from typing import Any, TypeAlias

from narya.config.text_spans import JSON_TOKEN, TOML_TOKEN, Keys, Span, spans_in
from narya.errors import NaryaError

_Document: TypeAlias = dict[str, Any]
_Splice: TypeAlias = tuple[int, int, str]
Patch: TypeAlias = list[tuple[str, str]]

_GONE = object()
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_REST_OF_LINE = re.compile(r"[ \t]*,?[ \t]*(?:(?://|#)[^\r\n]*|/\*(?:(?!\*/).)*\*/[ \t]*)?(?=[\r\n]|\Z)")
_LINE_AND_BLANKS = re.compile(r"[^\r\n]*[\r\n]*")
_LINE_END = re.compile(r"[ \t]*(?:\r\n?|\n|\Z)")


def edited(text: str, is_toml: bool, parse: Callable[[str], _Document], intended: _Document) -> str | None:
    """The text, changed so that it parses to `intended`. None if the result would parse to anything else."""
    with suppress(NaryaError, StopIteration, ValueError):
        result = rewritten(text, is_toml, parse(text), intended)
        # An emptied table of servers leaves no trace in TOML.
        empty = {key: value for key, value in intended.items() if value == {}}
        if _canonical(empty | parse(result)) == _canonical(intended):
            return result
    return None


def rewritten(text: str, is_toml: bool, old: _Document, new: _Document) -> str:
    """The text, which parses to `old`, changed so that it should parse to `new`."""
    differences = dict(_differences((), old, new))
    gone = {keys for keys, value in differences.items() if value is _GONE}
    values = {keys: value for keys, value in differences.items() if value is not _GONE}
    # Keys are added first, so that each finds a neighbour to take its layout from.
    text = _spliced(text, _Editor(text, is_toml).setting(values, gone))
    return _spliced(text, _Editor(text, is_toml).deleting(gone)) if gone else text


def without_tables(text: str, keys: Keys) -> str:
    """TOML with the `[table]` sections at or under `keys` cut out, and the comments inside them too.

    Comments below a section's last value stay, since they are about the next section.
    """
    cuts, start = [], None
    for span in spans_in(text, True):
        if span.base is None:
            start = text.rfind("\n", 0, span.start) + 1 if span.keys[: len(keys)] == keys else None
        if start is not None and (rest := _LINE_AND_BLANKS.match(text, span.end)):
            cuts.append((start, rest.end(), ""))
    return _spliced(text, cuts)


def patch_between(old: str, new: str) -> Patch:
    """Each run of lines that differs, as it is in `new` and as it was in `old`."""
    was, now = old.splitlines(keepends=True), new.splitlines(keepends=True)
    patch = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, was, now).get_opcodes():
        if tag != "equal":
            # Lines that were only deleted are put back after the line that came before them.
            above = now[new_start - 1] if tag == "delete" and new_start else ""
            patch.append((above + "".join(now[new_start:new_end]), above + "".join(was[start:end])))
    return patch


def reverted(text: str, patch: Patch) -> str:
    """The text with a patch's old lines back wherever its new ones still stand. It may no longer parse."""
    splices, place = [], 0
    for now, was in patch:
        if (start := text.find(now, place)) >= 0:
            place = start + len(now)
            splices.append((start, place, was))
    return _spliced(text, splices)


def _differences(keys: Keys, old: Any, new: Any) -> Iterator[tuple[Keys, Any]]:
    if _canonical(old) == _canonical(new):
        return
    if isinstance(old, dict) and isinstance(new, dict) and old:
        for key in old | new:
            yield from _differences((*keys, key), old.get(key, _GONE), new.get(key, _GONE))
    else:
        yield keys, new


def _holds_servers(keys: Keys, table: _Document) -> bool:
    """A top-level table of tables, such as `[servers]`, unlike one of plain values such as `[sessions]`."""
    return not keys[1:] and any(isinstance(value, dict) for value in table.values())


def _canonical(value: Any) -> str:
    """Values are compared as text, since `==` takes true for 1, and finds NaN unlike itself."""
    return json.dumps(
        value, sort_keys=True, default=lambda each: float(each) if isinstance(each, Decimal) else str(each)
    )


def _spliced(text: str, splices: Iterable[_Splice]) -> str:
    parts, place = [], 0
    for start, end, replacement in sorted(splices, key=lambda splice: splice[:2]):
        parts += [text[place:start], replacement]
        place = max(place, end)
    return "".join([*parts, text[place:]])


class _Editor:
    def __init__(self, text: str, is_toml: bool) -> None:
        self._text, self._is_toml = text, is_toml
        self._spans = spans_in(text, is_toml)
        self._newline = ending[0] if (ending := re.search(r"\r\n?|\n", text)) else "\n"

    def setting(self, values: dict[Keys, Any], gone: set[Keys]) -> Iterator[_Splice]:
        members = {span.keys: span for span in self._spans if span.base is not None}
        # For each table, the last member that a new key can follow: if possible, one that is changing.
        # In a TOML table with no members it follows the header, except that a server gets its own table.
        neighbours = {span.keys: span for span in self._spans if span.base is None and span.keys[1:]}
        headers = {span.keys: span for span in self._spans if span.base is None}
        changing = gone | values.keys()
        for span in sorted(members.values(), key=lambda span: (span.keys in changing, span.start)):
            neighbours |= {span.keys[:depth]: span for depth in range(len(span.base or ()), len(span.keys))}
        additions: dict[Span, list[str]] = defaultdict(list)
        tables: list[str] = []
        for keys, value in values.items():
            if keys in members:
                span = members[keys]
                yield span.start, span.start, self._comments(span)
                yield span.value_start, span.end, self._value(value)
            elif keys in headers and isinstance(value, dict) and not _holds_servers(keys, value):
                additions[headers[keys]] += [self._member((key,), item) for key, item in value.items()]
            elif keys[:-1] in neighbours and (len(keys) > 1 or not self._is_toml):
                span = neighbours[keys[:-1]]
                table = span.keys if span.base is None else span.base
                additions[span].append(self._member(keys[len(table) :], value))
            elif self._is_toml:
                tables += self._tables(keys, value)
        for span, lines in additions.items():
            yield from self._adding(span, lines)
        if tables:
            # New tables go last, so that they separate no comment from the table that it is about.
            end = len(self._text.rstrip("\r\n"))
            yield end, len(self._text), self._newline * (2 if end else 0) + self._newline.join(tables)

    def deleting(self, gone: set[Keys]) -> Iterator[_Splice]:
        def is_gone(span: Span) -> bool:
            return any(span.keys[:depth] in gone for depth in range(len(span.keys) + 1))

        end = 0
        for span in self._spans:
            if span.start < end or not is_gone(span):
                continue
            start, end = span.start, span.end
            if span.comma == end:
                end += 1
            elif span.comma is not None:
                yield span.comma, span.comma + 1, ""
            elif kept := [each for each in span.siblings if each.comma and not is_gone(each)]:
                yield kept[-1].comma or 0, (kept[-1].comma or 0) + 1, ""
            comments, indent = self._comments(span), self._indent(span)
            if indent is not None and (blank := _LINE_END.match(self._text, end)):
                yield start - len(indent), blank.end(), (indent + comments).rstrip(" \t")
            elif indent is None and self._text[start - 1] == " " and not comments:
                yield start - 1, end, ""
            else:
                yield start, end + self._text.startswith(" ", end), comments

    def _adding(self, after: Span, members: list[str]) -> Iterator[_Splice]:
        indent, rest = self._indent(after), _REST_OF_LINE.match(self._text, after.end)
        if indent is None or rest is None or (after.comma or 0) > rest.end():
            yield after.end, after.end, "".join(f", {member}" for member in members)
            return
        comma = "," if after.siblings else ""
        if after.comma is None:
            yield after.end, after.end, comma
        lines = comma.join(self._newline + indent + member for member in members)
        yield rest.end(), rest.end(), lines + ("," if after.comma else "")

    def _indent(self, span: Span) -> str | None:
        """The blanks before a span, or None if it is not the first thing on its line."""
        start = span.start
        while start and self._text[start - 1] in " \t":
            start -= 1
        return self._text[start : span.start] if not start or self._text[start - 1] in "\r\n\ufeff" else None

    def _comments(self, span: Span) -> str:
        """The comments inside a span, as lines to put above it so that they outlast its value."""
        tokens = (TOML_TOKEN if self._is_toml else JSON_TOKEN).finditer(self._text, span.start, span.end)
        ending = self._newline + (self._indent(span) or "")
        return "".join(token[0] + ending for token in tokens if token["comment"])

    def _tables(self, keys: Keys, value: Any) -> Iterator[str]:
        """TOML sections: one for each server, and one for its imported rules, lest they pass for its own."""
        if not isinstance(value, dict):
            keys, value = keys[:-1], {keys[-1]: value}
        inner = [key for key in value if isinstance(value[key], dict) and (not keys[1:] or key == "imported")]
        if lines := [self._member((key,), item) for key, item in value.items() if key not in inner]:
            yield self._newline.join([f"[{self._key(keys)}]", *lines, ""])
        for key in inner:
            yield from self._tables((*keys, key), value[key])

    def _member(self, keys: Keys, value: Any) -> str:
        return f"{self._key(keys)}{' = ' if self._is_toml else ': '}{self._value(value)}"

    def _key(self, keys: Keys) -> str:
        is_bare = _BARE_KEY.fullmatch
        return ".".join(key if self._is_toml and is_bare(key) else self._value(key) for key in keys)

    def _value(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(self._member((key,), item) for key, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(self._value, value)) + "]"
        # TOML writes text, numbers and booleans as JSON does, but forbids a plain DEL.
        return json.dumps(value, ensure_ascii=False, default=float).replace("\x7f", "\\u007f")
