"""Keep secrets out of the text that the host writes."""

import json
import re
from base64 import b64encode
from collections import OrderedDict
from collections.abc import Mapping
from itertools import takewhile
from operator import eq
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "***"

_SECRET_NAME = re.compile(
    r"token|secret|passw|passphrase|credential|cookie|bearer|signature|authorization|apikey"
    r"|(^|[_-])(key|pat|pass|auth|sig|jwt|dsn)s?$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://([^/\s:@]*):([^/\s]+)@")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_ASSIGNMENT = re.compile(r"(?<![\w-])([\w-]++)(?:=|: )([^&\n]+)")
# Masking anything shorter would garble ordinary words and numbers.
_SHORTEST = 6
# Tokens rotate for as long as the host runs, and the old ones stop mattering.
_MOST_TOKENS = 4096
# An error that quotes a long secret may have been cut short, so this much of its start gives it away.
_TELLING_START = 64


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def basic_credentials(user: str, password: str) -> set[str]:
    """As HTTP Basic sends them, and as OAuth does, which percent-encodes each half first."""
    halves = [half.encode(errors="replace") for half in (user, password)]
    encoded = [quote(half, safe="").encode() for half in halves]
    return {b64encode(b":".join(pair)).decode() for pair in (halves, encoded)}


class Secrets:
    """The secret values that one host knows of."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._tokens: OrderedDict[str, None] = OrderedDict()
        self._longest_first: list[str] | None = None

    def add(self, value: str) -> None:
        self._values |= _spellings(value)
        self._longest_first = None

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
            if is_secret_name(name):
                self._add_value_of(name, value)
            else:
                self.add_embedded(value)

    def add_embedded(self, text: str) -> None:
        """Learn a URL's password, and the value in `token=…` or `Authorization: …`."""
        for user, password in _URL_PASSWORD.findall(text):
            for spelling in (password, *basic_credentials(unquote(user), unquote(password))):
                self.add(spelling)
        for name, value in _ASSIGNMENT.findall(text):
            if is_secret_name(name):
                self._add_value_of(name, value)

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

    def _add_value_of(self, name: str, value: str) -> None:
        self.add(value)
        if "cookie" in name.lower():
            for cookie in value.split(";"):
                self.add(cookie.partition("=")[2].strip(' "'))


def _spellings(value: str) -> set[str]:
    spellings = (
        value,
        quote(value, safe="", errors="replace"),
        quote_plus(value, errors="replace"),
        unquote(value),
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        # A header's credential is often quoted without its scheme, and a key file line by line.
        value.rpartition(" ")[2],
        *value.split("\n"),
    )
    return {spelling for spelling in spellings if len(spelling) >= _SHORTEST}


def _mask_starts(text: str, secret: str) -> str:
    before, *rests = text.split(secret[:_TELLING_START])
    ending = secret[_TELLING_START:]
    return MASK.join([before, *(rest[_shared_length(rest, ending) :] for rest in rests)])


def _shared_length(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))
