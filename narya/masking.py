"""Keep secrets out of the text that the host writes."""

import json
import re
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from operator import eq
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from narya.secret_search import basic_credentials as basic_credentials
from narya.secret_search import is_secret_name as is_secret_name
from narya.secret_search import parts_of, secrets_in_arguments, secrets_in_text, secrets_in_variable

MASK = "***"

_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
# Masking anything shorter would garble ordinary words and numbers.
_SHORTEST = 6
# Tokens rotate for as long as the host runs, and the old ones stop mattering.
_MOST_TOKENS = 4096
# An error that quotes a long secret may have been cut short, so this much of its start gives it away.
_TELLING_START = 64


class Secrets:
    """The secret values that one host knows of."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._tokens: OrderedDict[str, None] = OrderedDict()
        self._longest_first: list[str] | None = None

    def add(self, value: str) -> None:
        self._learn(parts_of(value))

    def add_all(self, others: "Secrets") -> None:
        self._values |= others._values
        self._longest_first = None

    def add_token(self, token: str) -> None:
        """Learn a secret that will be replaced. Only the latest are kept."""
        for spelling in _spellings(token):
            self._tokens[spelling] = None
            self._tokens.move_to_end(spelling)
        while len(self._tokens) > _MOST_TOKENS:
            self._tokens.popitem(last=False)
        self._longest_first = None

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
        if self._longest_first is None:
            self._longest_first = sorted({*self._values, *self._tokens}, key=len, reverse=True)
        for secret in self._longest_first:
            text = text.replace(secret, MASK)
        # Only now, because tokens of one provider often start alike.
        for secret in takewhile(lambda secret: len(secret) > _TELLING_START, self._longest_first):
            text = _mask_starts(text, secret)
        return text

    def _learn(self, values: Iterable[str]) -> None:
        for value in set(values):
            self._values |= _spellings(value)
            self._longest_first = None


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


def _mask_starts(text: str, secret: str) -> str:
    before, *rests = text.split(secret[:_TELLING_START])
    ending = secret[_TELLING_START:]
    return MASK.join([before, *(rest[_shared_length(rest, ending) :] for rest in rests)])


def _shared_length(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))
