"""Finding the secrets in a server's settings: arguments, variables, headers, URLs, DSNs and JSON.

No text is read more than a few times, so a search takes linear time.
"""

import json
import re
from base64 import b64encode
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any
from urllib.parse import quote, unquote

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[. -]")
_SECRET_NAME = re.compile(
    r"token(?!iz)|secret|passw|passphrase|credential|cookie|bearer|signature|authorization|authentication"
    r"|(api|access|account|private|license|master|auth)_?key|(?<!^old)(?<!^)pwd|(db|ssh|user)pass"
    r"|(^|_)(key|pat|pass|pw|auth|creds|sig|jwt|dsn)s?(_?\d+|_(b64|base64|hex|json|value|header))?$"
)
# These say where a secret is kept, or of what kind it is.
_ABOUT_A_SECRET = re.compile(r"_(file|path|dir|type|mode|method|limit|timeout|ttl)$|max_.{,20}tokens$|^_*no_")
_PATH = re.compile(r"(~|\.\.?|/[A-Za-z][a-z]{2,})/[\w./@ -]*")
_NO_SECRET = re.compile(rf"{_PATH.pattern}|--[a-z-]+(=.*)?|(?i:enabled|disabled|required|optional|default)")
_ORDINARY = re.compile(rf"{_NO_SECRET.pattern}|[A-Za-z][a-z]{{,11}}")

_URL_LOGIN = re.compile(r"://([^/\s:@]*+):([^/\s]+|(?!\d++/)(?:(?!://)[^\s@])++)@")
_UNNAMED = re.compile(
    r"://([\w-]{20,}+)@"  # A token in place of a URL's user.
    r"|\b(?:Bearer|Basic) ++([\w.~+/=-]++)"
    r"|:([^\s:]+)@(?:tcp|unix)\("  # Go's MySQL driver.
    r"|:thin:\w++/([^\s:@]++)@"  # Oracle's JDBC driver.
    r"|[?&]code=([^\s&#]++)"  # An Azure function's key, or an OAuth code.
)
# After `-p`, a port, a version or a package is no password. After `--user`, nor is a group or an address.
_LOGIN_OPTION = re.compile(
    r"-p (?!(?:(?:python)?[\d.:-]++(?:/[a-z]++)?|@?[a-z/_-]++(?:@[\d.]++|@latest)?)\Z)(.+)"
    r"|(?:-u|--user)[ =]([^\s:]++):(?!//|\2\Z|\d++(?:/|\Z))(.+)"
)
# The first half passes over a file's path, since a hash in one is no secret.
_PATH_OR_WORD = re.compile(r"""(?<![^\s=:,"'])[~.]*+/(?!/[^/])[^\s:,"']*+|([\w-]{16,}+)""")
_TOKEN = re.compile(
    r"\A(?:[rs]k_(?:live|test)_|sk-|gh[opsur]_|github_pat_|glpat-|xox[a-z]-|AKIA|AIza)"
    r"|(?i:(?<![a-z\d])(?=[a-z]*+\d)(?=\d*+[a-z])[a-z\d]{16})"  # A run of both letters and digits.
)
_NAME = re.compile(
    r"""(?<![\w.-]) (?: ([\w.-]++) (?: ["'\]]*+ \s*+ (?:=>|:(?!//)|=) | ",\s*+"value": )
    | (-[\w.-]++) (?: ["'], | [ ] ) ) [ \t]*+""",
    re.VERBOSE,
)
_QUOTED = re.compile(r""""((?:[^"\\]++|\\.|"")*+)"|'((?:[^'\\]++|\\.|'')*+)'|\{([^{}"':]++)\}""")
_LIST = re.compile(r"\[[^\[\]]*+\]|\{[^{}]*+\}")
_NEXT_SETTING = re.compile(r"[;&,] ?[\w.-]++(?: \w++){,3} ?[=:]| [\w.-]++=| --?[a-z]|\n|\Z")
_END_OF_LINE = re.compile(r"\n|\Z")
_SEPARATOR = re.compile(r"""[;&,\s"'}\]#]""")
_SCHEME = re.compile(r"\A(?:bearer|basic|token|bot|api-?key) +", re.IGNORECASE)
# How many times one setting may be quoted or percent-encoded inside another.
_DEEPEST = 3


def is_secret_name(name: str) -> bool:
    words = _WORD_BREAK.sub("_", name).lower()
    return bool(_SECRET_NAME.search(words)) and not _ABOUT_A_SECRET.search(words)


def basic_credentials(user: str, password: str) -> set[str]:
    """As HTTP Basic sends them, and as OAuth does, which percent-encodes each half first."""
    halves = [half.encode(errors="replace") for half in (user, password)]
    encoded = [quote(half, safe="").encode() for half in halves]
    return {b64encode(b":".join(pair)).decode() for pair in (halves, encoded)}


def secrets_in_arguments(arguments: Sequence[str], variables: Container[str]) -> Iterator[str]:
    """`variables` are the names in the environment, which `docker run -e NAME` gives with no value."""
    for argument in arguments:
        yield from secrets_in_text(argument)
    for option in (*arguments, *map(" ".join, pairwise(arguments))):
        if found := _LOGIN_OPTION.fullmatch(option):
            yield from _value_of("", found[1] or found[3])
    for name, value in pairwise(arguments):
        # A name with no dash is as in `--header X-Api-Key VALUE`, or else it is a package or a subcommand.
        is_name = name.startswith("-") or not (name in variables or _ORDINARY.fullmatch(value))
        if is_name and re.fullmatch(r"[\w.-]+:?", name) and is_secret_name(name.rstrip(":")):
            yield from _value_of(name, value)


def secrets_in_variable(name: str, value: str) -> Iterator[str]:
    yield from secrets_in_text(value)
    if is_secret_name(name):
        yield from _value_of(name, value)


def secrets_in_text(text: str, depth: int = _DEEPEST) -> Iterator[str]:
    for user, password in _URL_LOGIN.findall(text):
        yield password
        yield from basic_credentials(unquote(user), unquote(password))
    for found in _UNNAMED.finditer(text):
        if not (found[2] and _ORDINARY.fullmatch(found[2])):
            yield found[found.lastindex or 0]
    yield from filter(_TOKEN.search, _PATH_OR_WORD.findall(text))
    yield from _assigned(text)
    if depth:
        for string, is_secret in _json_strings(text):
            yield from secrets_in_text(string, depth - 1)
            if is_secret:
                yield from _value_of("", string)
        if (plain := unquote(text)) != text:
            yield from secrets_in_text(plain, depth - 1)


def parts_of(secret: str) -> Iterator[str]:
    """A secret, and if it is JSON the strings in it, since a server may print it parsed."""
    yield secret
    yield from (string for string, _ in _json_strings(secret) if not _ORDINARY.fullmatch(string))


def _assigned(text: str) -> Iterator[str]:
    """The values in `token=…`, `Authorization: …`, `--token …` and `"token": "…"`."""
    position = 0
    while found := _NAME.search(text, position):
        name, start = found[1] or found[2], found.end()
        position = start
        # In a connection string, PWD is a password. As a variable, it is a path.
        if not (is_secret_name(name) or (name.lower() == "pwd" and not text.startswith("/", start))):
            continue
        if quoted := _QUOTED.match(text, start):
            value, position = quoted[quoted.lastindex or 0], quoted.end()
            yield from _value_of(name, value)
            yield from _value_of(name, re.sub(r"""\\(.)|(["'])\2""", r"\1\2", value))
        elif listed := _LIST.match(text, start):
            for strings in re.findall(r"""(?:"([^"]*+)"|'([^']*+)')(\s*+:)?""", listed[0]):
                if not (strings[2] or _ORDINARY.fullmatch(value := strings[0] or strings[1])):
                    yield value
        elif not text.startswith(("{", "[", "-"), start) or found[0].endswith("="):
            end = (_END_OF_LINE if "cookie" in name.lower() else _NEXT_SETTING).search(text, start)
            position = end.start() if end else len(text)
            value = text[start:position].strip()
            yield from _value_of(name, value)
            # Nothing says where a value with no quotes ends, so the shortest reading counts too.
            yield from _value_of(name, _SEPARATOR.split(_SCHEME.sub("", value), maxsplit=1)[0])
    # Where a whole argument is one assignment, all that follows its `=` may be the secret.
    whole = re.fullmatch(r"(?:-[\w-]++=)??(-[\w.-]++|[A-Z_\d]++)=(.+)", text, re.DOTALL)
    if whole and is_secret_name(whole[1]):
        yield from _value_of(whole[1], whole[2])


def _value_of(name: str, value: str) -> Iterator[str]:
    if not _NO_SECRET.fullmatch(value):
        yield from parts_of(value)
    if "cookie" in name.lower():
        yield from (cookie.partition("=")[2].strip(" \"'") for cookie in value.split(";"))


def _json_strings(text: str) -> list[tuple[str, bool]]:
    """The strings of the first JSON in a text, each with whether its own key names a secret."""

    def strings(value: Any, is_secret: bool, is_within: bool) -> Iterator[tuple[str, bool]]:
        if isinstance(value, str):
            yield value, is_secret or (is_within and not _ORDINARY.fullmatch(value))
        for item in value if isinstance(value, list) else ():
            yield from strings(item, is_secret, is_within)
        for key, item in value.items() if isinstance(value, dict) else ():
            yield from strings(item, is_secret_name(key), is_secret or is_within)

    with suppress(ValueError, RecursionError):
        if start := re.search(r'[{\[]\s*+["{\[]', text):
            value, _ = json.JSONDecoder(parse_int=str, strict=False).raw_decode(text, start.start())
            return list(strings(value, False, False))
    return []
