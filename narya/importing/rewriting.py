"""Changing values in the text of a JSON or TOML file, with every other character kept."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Any, TypeAlias

import tomlkit

from narya.importing.entry_parts import Document
from narya.importing.spans import JSON_TOKEN, TOML_TOKEN, Keys, Span, spans_in

_Splice: TypeAlias = tuple[int, int, str]
Patch: TypeAlias = list[tuple[str, str]]

_GONE = object()
_REST_OF_LINE = re.compile(r"[ \t]*,?[ \t]*(?:(?://|#)[^\r\n]*|/\*(?:(?!\*/).)*\*/[ \t]*)?(?=[\r\n]|\Z)")
_LINE_END = re.compile(r"[ \t]*(?:\r\n?|\n|\Z)")


def rewritten(text: str, is_toml: bool, old: Document, new: Document) -> str:
    """The text, which means `old`, changed to mean `new`. The caller checks that it does."""
    differences = dict(_differences((), old, new))
    gone = {keys for keys, value in differences.items() if value is _GONE}
    values = {keys: value for keys, value in differences.items() if value is not _GONE}
    # Keys are added first, so that each finds a neighbour to take its layout from.
    text = _spliced(text, _Editor(text, is_toml).setting(values, gone))
    return _spliced(text, _Editor(text, is_toml).deleting(gone)) if gone else text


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
    """With the old lines back wherever the new ones still stand. The caller checks what that means."""
    splices, place = [], 0
    for now, was in patch:
        if (start := text.find(now, place)) >= 0:
            place = start + len(now)
            splices.append((start, place, was))
    return _spliced(text, splices)


def _differences(keys: Keys, old: Any, new: Any) -> Iterator[tuple[Keys, Any]]:
    if isinstance(old, dict) and isinstance(new, dict) and (old or not new):
        for key in old | new:
            yield from _differences((*keys, key), old.get(key, _GONE), new.get(key, _GONE))
    # By their text too, since NaN differs from itself.
    elif old != new and repr(old) != repr(new):
        yield keys, new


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
        neighbours: dict[Keys, Span] = {}
        changing = gone | values.keys()
        for span in sorted(members.values(), key=lambda span: (span.keys in changing, span.start)):
            neighbours |= {span.keys[:depth]: span for depth in range(len(span.base or ()), len(span.keys))}
        additions: dict[Span, list[str]] = defaultdict(list)
        for keys, value in values.items():
            if keys in members:
                span = members[keys]
                yield span.start, span.start, self._comments(span)
                yield span.value_start, span.end, self._value(value)
            elif keys[:-1] in neighbours:
                span = neighbours[keys[:-1]]
                additions[span].append(self._member(keys[len(span.base or ()) :], value))
            elif self._is_toml:
                yield len(self._text), len(self._text), self._table(keys, value)
        for span, lines in additions.items():
            yield from self._adding(span, lines)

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
        """None unless it is the first thing on its line."""
        start = span.start
        while start and self._text[start - 1] in " \t":
            start -= 1
        return self._text[start : span.start] if not start or self._text[start - 1] in "\r\n\ufeff" else None

    def _comments(self, span: Span) -> str:
        """Those inside it, as lines to go in front of its place."""
        tokens = (TOML_TOKEN if self._is_toml else JSON_TOKEN).finditer(self._text, span.start, span.end)
        ending = self._newline + (self._indent(span) or "")
        return "".join(token[0] + ending for token in tokens if token["comment"])

    def _table(self, keys: Keys, value: Any) -> str:
        if not isinstance(value, dict):
            keys, value = keys[:-1], {keys[-1]: value}
        lines = [f"[{self._key(keys)}]", *(self._member((key,), item) for key, item in value.items())]
        return self._newline + "".join(line + self._newline for line in lines)

    def _member(self, keys: Keys, value: Any) -> str:
        return f"{self._key(keys)}{' = ' if self._is_toml else ': '}{self._value(value)}"

    def _key(self, keys: Keys) -> str:
        if self._is_toml:
            return ".".join(tomlkit.key(key).as_string() for key in keys)
        return self._value(keys[0])

    def _value(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(self._member((key,), item) for key, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(self._value, value)) + "]"
        # TOML writes text, numbers and booleans as JSON does.
        return json.dumps(value, ensure_ascii=False, default=float)
