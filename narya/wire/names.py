"""The names under which agents see the tools of many servers."""

import re
from base64 import b32encode
from hashlib import sha256

from narya.wire.codec import encode

# Agents add a prefix of their own, and models stop at 64.
LONGEST = 48
_SEPARATOR = "__"
_DIGEST_LENGTH = 10
_PLAIN = re.compile(r"[A-Za-z0-9_-]+")
_WORD = re.compile(r"[A-Za-z0-9-]+")


def listed_name(server: str, name: str) -> str:
    """`server__name`, or a short form. It depends on nothing else, so no other tool can change it.

    A plain name splits in one way only, at its first `__`. A short one has no `__`, and ends in a digest.
    """
    plain = server + _SEPARATOR + name
    if len(plain) <= LONGEST and _PLAIN.fullmatch(plain) and plain.find(_SEPARATOR) == len(server):
        return plain
    digest = b32encode(sha256(encode([server, name])).digest()).decode().lower()[:_DIGEST_LENGTH]
    readable = "_".join(_WORD.findall(f"{server[:12]} {name[:100]}"))
    return f"{readable[: LONGEST - _DIGEST_LENGTH - 1].rstrip('_') or 'tool'}_{digest}"


def split_plain_name(listed: str) -> tuple[str, str] | None:
    """The server and the name, unless this is a short form."""
    server, separator, name = listed.partition(_SEPARATOR)
    return (server, name) if separator else None
