"""Front matter as people write it: YAML where it is valid, and otherwise `key: the rest of the line`."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from narya._util.text import printable

_MOST_CHARACTERS = 64 * 1024
_MOST_VALUES = 2000
_MOST_DEPTH = 20

_OPENING = re.compile(r"\s*+---[ \t]*\n")
_CLOSING = re.compile(r"^(?:---+|\.\.\.)[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""^["']?(\w[\w-]*+)["']?[ \t]*+:""", re.MULTILINE)
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)
_COMMENT_LINE = re.compile(r"^#.*", re.MULTILINE)
_BLANK_LINES = re.compile(r"(?:[ \t]*+\n)*+")
_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]{1,18})?")
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "null": None, "~": None, "": None}
# These are prose. YAML would take `[file]` for a list, and drop the end of `Fix issue #12`.
_PROSE = ("description", "argument-hint", "when_to_use")


class UnreadableError(Exception):
    """Its text is the cause, as a clause."""


def split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """The fields and the body of a text whose lines end with LF. Raises `UnreadableError`."""
    fields: dict[str, Any] = {}
    if opening := _OPENING.match(text):
        if not (closing := _CLOSING.search(text, opening.end())):
            # To read it all as the body would drop whatever the fields restrict.
            raise UnreadableError("its front matter has no closing ---")
        if closing.start() > _MOST_CHARACTERS:
            raise UnreadableError(f"its front matter is over the limit of {_MOST_CHARACTERS >> 10} KiB")
        head = printable(text[opening.end() : closing.start()], keep="\n\t")
        fields = _fields(textwrap.dedent(_INDENT.sub(lambda indent: indent[0].expandtabs(2), head)))
        text = text[closing.end() :]
    blank = _BLANK_LINES.match(text)
    return fields, text[blank.end() if blank else 0 :].rstrip()


def _fields(head: str) -> dict[str, Any]:
    _, *parts = _KEY.split(head)
    written = dict(zip(parts[::2], parts[1::2], strict=True))
    builder = _Builder()
    if (fields := builder.mapping(head)) is None:
        fields = {}
        for key, rest in written.items():
            fields |= builder.mapping(f"{key}: {rest}") or {key: _as_written(rest)}
    for key in _PROSE:
        if key in fields and key in written:
            rest = written[key].lstrip()
            if not (rest.startswith(('"', "'", "|", ">")) and isinstance(fields[key], str)):
                fields[key] = _as_written(written[key])
    return fields


def _as_written(rest: str) -> str:
    text = " ".join(_COMMENT_LINE.sub("", f" {rest}").split())
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


class _Builder:
    """Plain values from the parser's events. No tag makes an object, and an alias counts in full."""

    def __init__(self) -> None:
        self._count = 0
        self._anchors: dict[str, tuple[Any, int]] = {}

    def mapping(self, text: str) -> dict[str, Any] | None:
        """None if it is not a YAML mapping."""
        with suppress(yaml.YAMLError, ValueError):
            events = yaml.parse(text, yaml.CBaseLoader)
            for event in events:
                if isinstance(event, yaml.NodeEvent):
                    value = self._value(event, events, 0)
                    is_whole = isinstance(next(events), yaml.DocumentEndEvent) and isinstance(
                        next(events), yaml.StreamEndEvent
                    )
                    return value if is_whole and isinstance(value, dict) else None
        return None

    def _value(self, event: Any, events: Iterator[Any], depth: int) -> Any:
        before, value, size = self._count, None, 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ValueError(event.anchor)
            value, size = self._anchors[event.anchor]
        elif isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else _plain(event.value)
            # A long text weighs more, or its aliases could add up to far more than the file.
            size += len(event.value) // 100
        self._count += size
        if self._count > _MOST_VALUES or depth > _MOST_DEPTH:
            limits = f"{_MOST_VALUES:,} values, {_MOST_DEPTH} deep"
            raise UnreadableError(f"its front matter is over the limit of {limits}")
        if isinstance(event, yaml.CollectionStartEvent):
            value = []
            while not isinstance(inner := next(events), yaml.CollectionEndEvent):
                value.append(self._value(inner, events, depth + 1))
            if isinstance(event, yaml.MappingStartEvent):
                value = dict(zip(map(str, value[::2]), value[1::2], strict=True))
                if isinstance(value.get("<<"), dict):
                    value = value.pop("<<") | value
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before
        return value


def _plain(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    return _WORDS.get(text.lower(), text)
