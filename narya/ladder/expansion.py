"""A skill's or command's text, with its arguments. Nothing is run or read here."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import PurePath
from typing import TypeAlias

from attrs import frozen

from narya.errors import NaryaError, Problem
from narya.ladder.entries import Entry
from narya.ladder.markdown import Piece, pieces_of
from narya.ladder.placeholders import placeholders_in
from narya.ladder.quoting import Value, quoted
from narya.ladder.values import field_of, names_of

MAX_CHARACTERS = 2 * 1024 * 1024

# A quote counts only around a word or an option's value, so that an apostrophe is a letter.
_QUOTED = r"""(?<![^\s=])(?:"(?P<double>(?:[^"\\]|\\.)*+)"|'(?P<single>[^']*+)')(?!\S)|\\(?P<escaped>[ "'])"""
_WORD = re.compile(rf"(?:{_QUOTED}|\S)+", re.DOTALL)
_QUOTING = re.compile(_QUOTED, re.DOTALL)


@frozen
class Shell:
    """A command whose output goes here. `written` is the same with its marks."""

    command: str
    written: str


@frozen
class File:
    """A file to attach, if there is one at that path."""

    path: str
    written: str


Segment: TypeAlias = str | Shell | File


def expand(entry: Entry, arguments: str, variables: Mapping[str, str]) -> list[Segment]:
    """Raises `NaryaError` past `MAX_CHARACTERS`, or if an argument could not stay text in a command."""
    _check_size(entry, len(arguments))
    segments: list[Segment] = []
    size = 0
    for is_text, group in groupby(
        _segments(entry, arguments.strip(), variables), lambda each: isinstance(each, str)
    ):
        run = list(group)
        text = as_text(run)
        _check_size(entry, size := size + len(text))
        segments += [text] if is_text else run
    return [segment for segment in segments if segment]


def as_text(segments: Iterable[Segment]) -> str:
    return "".join(segment if isinstance(segment, str) else segment.written for segment in segments)


def _segments(entry: Entry, arguments: str, variables: Mapping[str, str]) -> Iterator[Segment]:
    variables = {**variables, **entry.variables}
    names = names_of(field_of(entry.fields, "arguments")) or []
    pieces = list(pieces_of(entry.body))
    expects_arguments = entry.kind == "command" or bool(field_of(entry.fields, "argumenthint", "arguments"))
    found = placeholders_in(pieces, {"ARGUMENTS", *names, *variables}, expects_arguments)
    has_zero = any(form["digit"] == "0" and not form["escape"] for forms in found for form in forms)
    values = _Values(entry, arguments, names, variables, first=0 if has_zero else 1)
    if entry.kind == "skill":
        yield f"This skill's folder is {PurePath(entry.path).parent}. Its relative paths start there.\n\n"
    for piece, forms in zip(pieces, found, strict=True):
        parts = list(values.fill(piece, forms))
        if piece.kind == "shell":
            command = "".join(quoted(parts))
            yield Shell(command, piece.before + command + piece.after)
        else:
            text = "".join(part if isinstance(part, str) else part.text for part in parts)
            yield File(text, piece.before + text) if piece.kind == "file" else text
    if values.has_words_left:
        yield ("\n" if entry.body.endswith("\n") else "\n\n") + f"ARGUMENTS: {arguments}"


class _Values:
    """What each placeholder stands for. It counts what it gives out, to stop before a result is huge."""

    def __init__(
        self, entry: Entry, arguments: str, names: Sequence[str], variables: Mapping[str, str], first: int
    ) -> None:
        self._entry = entry
        self._all = Value(arguments, [_QUOTING.sub(_unquoted, word[0]) for word in _WORD.finditer(arguments)])
        self._positions = {name: position for position, name in enumerate(names)}
        self._variables = variables
        self._first = first
        self._left = set(range(len(self._all.words)))
        self._size = 0

    @property
    def has_words_left(self) -> bool:
        return bool(self._left)

    def fill(self, piece: Piece, forms: Sequence[re.Match[str]]) -> Iterator[str | Value]:
        at = 0
        for form in forms:
            yield piece.text[at : form.start()]
            at = form.end()
            if form["escape"]:
                yield form[0][1:]
            elif value := self._value(form):
                self._size += len(value.text)
                _check_size(self._entry, self._size)
                yield value
            else:
                yield form[0] if piece.kind == "shell" or form["default"] is None else form["default"]
        yield piece.text[at:]

    def _value(self, form: re.Match[str]) -> Value | None:
        """None for a numbered argument that was not given."""
        if (name := form["name"]) in self._variables:
            return Value(self._variables[name], [self._variables[name]])
        if name == "ARGUMENTS" or (form["rest"] and not form["start"]):
            self._left.clear()
            return self._all
        if name:
            return self._words(self._positions[name], 1)
        if form["start"]:
            return self._words(max(int(form["start"]) - 1, 0), int(form["length"] or len(self._all.words)))
        position = int(form["index"]) if form["index"] else int(form["digit"]) - self._first
        return self._words(position, 1) if position < len(self._all.words) else None

    def _words(self, start: int, length: int) -> Value:
        words = self._all.words[start : start + length]
        self._left.difference_update(range(start, start + len(words)))
        return Value(" ".join(words), words)


def _unquoted(match: re.Match[str]) -> str:
    return (match["double"] or "").replace('\\"', '"') or match["single"] or match["escaped"] or ""


def _check_size(entry: Entry, size: int) -> None:
    if size > MAX_CHARACTERS:
        raise NaryaError(
            Problem.TOO_LARGE, f"/{entry.name} with these arguments is over {MAX_CHARACTERS:,} characters"
        )
