"""Keep secrets out of the text that the host writes."""

import json
import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from operator import eq
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from narya._util.secret_search import basic_credentials as basic_credentials
from narya._util.secret_search import is_secret_name as is_secret_name
from narya._util.secret_search import parts_of, secrets_in_arguments, secrets_in_text, secrets_in_variable

MASK = "***"

_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
# Masking anything shorter would garble ordinary words and numbers.
_SHORTEST = 6
# Tokens rotate for as long as the host runs, and the old ones stop mattering.
_MOST_TOKENS = 4096
# An error that quotes a long secret may have been cut short, so its start alone is masked too.
_PREFIX_LENGTH = 64
# A search for each secret runs in C, and up to about this many it beats one pass in Python.
_MOST_SEARCHES = 256


class Secrets:
    """The secret values that one host knows of."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._tokens: OrderedDict[str, None] = OrderedDict()
        self._index: _Index | None = None

    def add(self, value: str) -> None:
        self._learn(parts_of(value))

    def add_all(self, others: "Secrets") -> None:
        self._values |= others._values
        self._index = None

    def add_token(self, token: str) -> None:
        """Learn a secret that will be replaced. Only the latest are kept."""
        for spelling in _spellings(token):
            self._tokens[spelling] = None
            self._tokens.move_to_end(spelling)
        while len(self._tokens) > _MOST_TOKENS:
            self._tokens.popitem(last=False)
        self._index = None

    def add_named(self, values: Mapping[str, str]) -> None:
        """Learn the values whose names say that they are secret, and the secrets inside the others."""
        for name, value in values.items():
            self._learn(secrets_in_variable(name, value))

    def add_embedded(self, text: str) -> None:
        """Learn a URL's password, and the value in `token=…`, `Authorization: …` or `"token": "…"`."""
        self._learn(secrets_in_text(text))

    def add_arguments(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        self._learn(secrets_in_arguments(arguments, environment))

    def mask_json(self, value: Any) -> Any:
        """A copy of a JSON value, with every string in it masked."""

        def masked(string: re.Match[str]) -> str:
            return json.dumps(self.mask(json.loads(string[0])))

        return json.loads(_JSON_STRING.sub(masked, json.dumps(value)))

    def mask(self, text: str) -> str:
        self._index = self._index or _Index({*self._values, *self._tokens})
        return self._index.mask(text)

    def _learn(self, values: Iterable[str]) -> None:
        for value in set(values):
            self._values |= _spellings(value)
            self._index = None


def _spellings(value: str) -> set[str]:
    words, escaped = value.split(), value.replace("\\", "\\\\")
    spellings = (
        value,
        quote(value, safe="", errors="replace"),
        quote_plus(value, errors="replace"),
        unquote(value),
        unquote_plus(value),
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        # As Python and JavaScript print a string inside a list or an object.
        repr(value)[1:-1],
        repr(value.encode(errors="replace"))[2:-1],
        escaped,
        escaped.replace("'", "\\'"),
        # A header's credential is often quoted without its scheme, and a key file line by line.
        words[1] if len(words) == 2 else "",
        *value.splitlines(),
    )
    return {spelling for spelling in spellings if len(spelling) >= _SHORTEST}


class _Index:
    """Secrets by their start, so that the time to mask a text does not grow with their number."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._by_start: dict[str, list[str]] = {}
        self._lengths: dict[str, set[int]] = {}
        for secret in secrets:
            self._by_start.setdefault(start := secret[:_PREFIX_LENGTH], []).append(secret)
            self._lengths.setdefault(start[:_SHORTEST], set()).add(len(start))

    def mask(self, text: str) -> str:
        pieces, end = [], 0
        for at, start in sorted(self._starts_in(text)):
            if at >= end:
                pieces += [text[end:at], MASK]
            if at + len(start) > end:
                # Tokens of one provider often start alike, so the longest match is masked.
                alike = self._by_start[start]
                end = at + max(_shared_length(each, text[at : at + len(each)]) for each in alike)
        return "".join([*pieces, text[end:]])

    def _starts_in(self, text: str) -> Iterator[tuple[int, str]]:
        if len(self._by_start) <= _MOST_SEARCHES:
            for start in self._by_start:
                at = -len(start)
                while (at := text.find(start, at + len(start))) >= 0:
                    yield at, start
            return
        for at in range(len(text)):
            for length in self._lengths.get(text[at : at + _SHORTEST], ()):
                if (start := text[at : at + length]) in self._by_start:
                    yield at, start


def _shared_length(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))
