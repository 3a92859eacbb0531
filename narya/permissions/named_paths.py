"""Finding what could be a path in the arguments of a tool that we know nothing about."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from narya.wire.codec import Raw, decode

LONGEST_PATH = 4096
_MOST_VARIABLES = 10_000

# Strings are cut from the JSON text, so that depth costs nothing and a repeated key hides nothing.
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_FILE_URL = re.compile(r"file:(?://[^/\s]*)?(/[^\s\"'?#<>]*)", re.IGNORECASE)
_WORD = re.compile(r"""[^\s"'`\\;|&<>(){}\[\]=,:@]+""")
# A word as a shell reads it, in which quotes and backslashes keep spaces.
_SHELL_WORD = re.compile(r"""(?:[^\s"'`\\;|&<>()=]++|\\.|"[^"\n]{0,4096}+"|'[^'\n]{0,4096}+')++""")
_QUOTING = re.compile(r"""["'\\]""")
_SHORT_OPTION = re.compile(r"^-[A-Za-z]+(?=[/~.])")


def possible_paths(arguments: Raw, variables: Mapping[str, str]) -> Iterator[str]:
    """Every string and every word in one, with repeats. Raises `ValueError` if some cannot be found."""

    def value(match: re.Match[str]) -> str:
        found = variables.get(match[1] or match[2], "")
        # Only paths are filled in, so that a reason never quotes a secret.
        return found if found.startswith("/") and ":" not in found else match[0]

    for string in _JSON_STRING.finditer(bytes(arguments)):
        text, filled = _VARIABLE.subn(value, decode(string[0]), count=_MOST_VARIABLES)
        if filled == _MOST_VARIABLES:
            raise ValueError("too many variables to fill in")
        yield text
        yield from words_in(text)


def words_in(text: str) -> Iterator[str]:
    for url in _FILE_URL.finditer(text):
        yield unquote(url[1])
    for word in _WORD.finditer(text):
        yield _SHORT_OPTION.sub("", word[0])
    if _QUOTING.search(text):
        for word in _SHELL_WORD.finditer(text):
            yield _QUOTING.sub("", word[0])
