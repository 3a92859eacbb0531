"""Where each key and value stands in the text of a JSON or TOML file that is known to parse."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import TypeAlias

import pyjson5
from attrs import define, field

Keys: TypeAlias = tuple[str, ...]

_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
JSON_TOKEN = re.compile(
    rf"(?P<comment>//[^\r\n]*|/\*.*?\*/)|{_QUOTED}|'(?:[^'\\]++|\\.)*+'|[^\s\ufeff{{}}\[\],:/]+|[^\s\ufeff]",
    re.DOTALL,
)
TOML_TOKEN = re.compile(
    rf'''(?P<comment>#[^\r\n]*)|"""(?:[^\\]|\\.)*?"{{3,5}}|'{{3}}.*?'{{3,5}}|{_QUOTED}|'[^']*'|'''
    r"""\d{4}-\d\d-\d\d \d\d:[\w:.+-]+|[^\s\ufeff{}\[\],=#"']+|[^\s\ufeff]""",
    re.DOTALL,
)


@define(eq=False)
class Span:
    """A key with its value, or a TOML table's header."""

    keys: Keys
    """From the top of the file."""
    base: Keys | None
    """The table that its key is written relative to. None for a header."""
    start: int
    value_start: int
    end: int
    comma: int | None = None
    siblings: list["Span"] = field(factory=list, repr=False)
    """The members between the same braces, itself among them. Empty if it is not in braces."""


def spans_in(text: str, is_toml: bool) -> list[Span]:
    """In the order written. What is inside an array is not listed."""
    scanner = _Scanner(text, is_toml)
    if is_toml:
        scanner.read_toml()
    else:
        scanner.read_value(())
    return scanner.spans


class _Scanner:
    def __init__(self, text: str, is_toml: bool) -> None:
        self.spans: list[Span] = []
        self._text, self._is_toml = text, is_toml
        found = (TOML_TOKEN if is_toml else JSON_TOKEN).finditer(text)
        self._tokens: Iterator[re.Match[str]] = (token for token in found if not token["comment"])

    def read_toml(self) -> None:
        base: Keys = ()
        for token in self._tokens:
            if token[0] == "[":
                end = self._skip_array()
                header = self._text[token.start() : end]
                # No path of keys leads into an array of tables, so it gets one that nothing asks for.
                base = ("[[",) if header.startswith("[[") else self._keys(header[1:-1])
                self.spans.append(Span(base, None, token.start(), end, end))
            else:
                self._read_member(token, base)

    def read_value(self, keys: Keys) -> tuple[int, int]:
        token = next(self._tokens)
        if token[0] == "{":
            return token.start(), self._read_braces(keys)
        return token.start(), self._skip_array() if token[0] == "[" else token.end()

    def _read_braces(self, base: Keys) -> int:
        members: list[Span] = []
        while (token := next(self._tokens))[0] != "}":
            if token[0] == ",":
                members[-1].comma = token.start()
            else:
                members.append(self._read_member(token, base))
                members[-1].siblings = members
        return token.end()

    def _read_member(self, first: re.Match[str], base: Keys) -> Span:
        last = first
        while (token := next(self._tokens))[0] not in (":", "="):
            last = token
        span = Span(base + self._keys(self._text[first.start() : last.end()]), base, first.start(), 0, 0)
        self.spans.append(span)
        span.value_start, span.end = self.read_value(span.keys)
        return span

    def _skip_array(self) -> int:
        depth = 1
        while depth:
            token = next(self._tokens)
            depth += (token[0] == "[") - (token[0] == "]")
        return token.end()

    def _keys(self, written: str) -> Keys:
        if not self._is_toml:
            # pyjson5 reads a bare key, but refuses a lone surrogate, which agents do save.
            return (json.loads(written),) if written[0] == '"' else tuple(pyjson5.decode(f"{{{written}:0}}"))
        keys, table = [], tomllib.loads(f"{written}=0")
        while table:
            keys.append(next(iter(table)))
            table = table[keys[-1]]
        return tuple(keys)
