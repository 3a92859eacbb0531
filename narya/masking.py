"""Keep secrets out of the text that the host writes."""

import re
from collections import OrderedDict
from collections.abc import Mapping
from urllib.parse import quote, unquote

MASK = "***"

_SECRET_NAME = re.compile(
    r"token|secret|passw|passphrase|credential|cookie|bearer|signature|authorization|apikey"
    r"|(^|[_-])(key|pat|pass|auth|sig|jwt|dsn)s?$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_ASSIGNMENT = re.compile(r"([\w-]+)(?:=|: )([^&\n]+)")
# Masking anything shorter would garble ordinary words and numbers.
_SHORTEST = 6
# Tokens rotate for as long as the host runs, and the old ones stop mattering.
_MOST = 4096


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


class Secrets:
    """The secret values that one host knows of."""

    def __init__(self) -> None:
        self._values: OrderedDict[str, None] = OrderedDict()
        self._longest_first: list[str] | None = None

    def add(self, value: str) -> None:
        # A header's credential is often quoted without its scheme, and a key file line by line.
        spellings = (
            value,
            quote(value, safe=""),
            unquote(value),
            value.rpartition(" ")[2],
            *value.split("\n"),
        )
        for spelling in spellings:
            if len(spelling) >= _SHORTEST:
                self._values[spelling] = None
                self._values.move_to_end(spelling)
        while len(self._values) > _MOST:
            self._values.popitem(last=False)
        self._longest_first = None

    def add_named(self, values: Mapping[str, str]) -> None:
        """Learn the values whose names say that they are secret, and the secrets inside the others."""
        for name, value in values.items():
            if is_secret_name(name):
                self.add(value)
            else:
                self.add_embedded(value)

    def add_embedded(self, text: str) -> None:
        """Learn a URL's password, and the value in `token=…` or `Authorization: …`."""
        for password in _URL_PASSWORD.findall(text):
            self.add(password)
        for name, value in _ASSIGNMENT.findall(text):
            if is_secret_name(name):
                self.add(value)

    def mask(self, text: str) -> str:
        if self._longest_first is None:
            self._longest_first = sorted(self._values, key=len, reverse=True)
        for secret in self._longest_first:
            text = text.replace(secret, MASK)
        return text
