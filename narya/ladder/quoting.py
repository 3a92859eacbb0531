"""Puts values into a shell command so that each stays text, whatever the quotes around its place."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from narya._util.text import one_line
from narya.errors import NaryaError, Problem

# In the patterns here, "…" is the place of a value.
_PLAIN = re.compile(r"[\w./:@%+,-]*")
# These read a word again as code, so no quoting keeps it text.
_READS_AGAIN = re.compile(
    r"""(?<![\w.-]) (?: (?:eval|let|trap|ssh)\s | (?:ba|z|da|k)?sh (?:\s++-\w++){0,4} \s++-[a-z]{0,8}c )
    | \(\( | \$\[ | \w\[["'\s]?… | \[\[ [^\n]{0,200}? \s-(?:eq|ne|[lg][te]|v)\s""",
    re.VERBOSE,
)
_TOKEN = re.compile(
    r"""\\.|\$\$|\$\{[^{}'"`$\\…]*+\}|\$[({']|<<<|<<|(?<![^\s;&|(])\#|\bcase\s|['"`()\n]""",
    re.DOTALL,
)
_HERE_DOCUMENT = re.compile(r"""<<(-?)[ \t]*+(['"]?)(\w++)\2(?=\s)""")
# What is escaped in each kind of place. A here-document is "<<", or "<<'" if its delimiter has quotes.
_ESCAPES = {
    "'": str.maketrans({"'": "'\\''"}),
    '"': str.maketrans({char: "\\" + char for char in '\\$`"'}),
    "<<": str.maketrans({char: "\\" + char for char in "\\$`"}),
    "<<'": {},
}
_UNKNOWN = "?"
_VARIABLE_AT_END = re.compile(r"(?<!\\)\$([A-Za-z_]\w*+)\Z")


class Value(NamedTuple):
    text: str
    # What it is outside quotes.
    words: Sequence[str]


def quoted(parts: Sequence[str | Value]) -> list[str]:
    """Raises `NaryaError` for a value with special characters in a place where it could not stay text."""
    template = "".join(part if isinstance(part, str) else "…" for part in parts)
    if all(isinstance(part, str) for part in parts):
        return [template]
    places, delimiters = ([], []) if _READS_AGAIN.search(template) else _places(template)
    result: list[str] = []
    at = 0
    for part in parts:
        place = places[at] if at < len(places) else _UNKNOWN
        if not isinstance(part, str) and result and place not in ("'", "<<'"):
            # In `$HOME$1`, the value must not become part of the variable's name.
            result[-1] = _VARIABLE_AT_END.sub(r"${\1}", result[-1])
        result.append(part if isinstance(part, str) else _quoted(part, place, template))
        at += len(part) if isinstance(part, str) else 1
    if _lines_among(delimiters, "".join(result)) != _lines_among(delimiters, template):
        raise _refusal(template, "it would end the here-document")
    return result


def _quoted(value: Value, place: str, template: str) -> str:
    if "\0" in value.text:
        raise _refusal(template, "it has a null character")
    if place in _ESCAPES:
        return value.text.translate(_ESCAPES[place])
    if place == "#":
        return ""
    if place != _UNKNOWN:
        return shlex.join(value.words)
    # Even a plain word could end a here-document.
    if not value.text or (_PLAIN.fullmatch(value.text) and "<<" not in template):
        return value.text
    raise _refusal(template, "the shell might read it as code there")


def _places(command: str) -> tuple[list[str], list[str]]:
    """What each character is inside of, as far as is certain, and the delimiters of here-documents."""
    places: list[str] = []
    delimiters: list[str] = []
    opened = [""]
    document = None
    while match := _TOKEN.search(command, len(places)):
        token, inside = match[0], opened[-1]
        places += [inside] * (match.end() - len(places))
        if token in ("`", "${"):
            return places, delimiters
        if token == "$(" or (token in ('"', "(") and inside != '"'):
            opened.append(token[-1])
        elif (inside, token) in (('"', '"'), ("(", ")")):
            opened.pop()
        elif inside == '"':
            continue
        elif token in ("'", "#"):
            end = command.find("'" if token == "'" else "\n", len(places))
            places += [token] * ((len(command) if end < 0 else end + (token == "'")) - len(places))
        elif (
            token == "<<"
            and not (inside or document)
            and (document := _HERE_DOCUMENT.match(command, match.start()))
        ):
            places += [inside] * (document.end() - len(places))
        elif token == "\n" and document and not inside:
            delimiters.append(document[3])
            if not _read_document(command, document, places):
                return places, delimiters
            document = None
        # In `$(…)`, the pattern of a `case` has a parenthesis that closes nothing.
        elif token in ("$'", "<<") or (inside and token.startswith("case")):
            return places, delimiters
    return places + [opened[-1]] * (len(command) - len(places)), delimiters


def _read_document(command: str, document: re.Match[str], places: list[str]) -> bool:
    """Adds a here-document's places, unless it has no end or has commands in it."""
    strips_tabs, quote, delimiter = document.groups()
    last_line = re.compile(("^\t*" if strips_tabs else "^") + delimiter + "$", re.MULTILINE)
    end = last_line.search(command, len(places))
    if not end or (not quote and re.search(r"`|\$[({]|\\\n", command[len(places) : end.start()])):
        return False
    places += ["<<'" if quote else "<<"] * (end.end() - len(places))
    return True


def _lines_among(delimiters: Sequence[str], text: str) -> int:
    return sum(map(set(delimiters).__contains__, (line.lstrip("\t") for line in text.split("\n"))))


def _refusal(template: str, cause: str) -> NaryaError:
    return NaryaError(
        Problem.INVALID_REQUEST,
        f"cannot put that argument in the command `{one_line(template, 100)}`: {cause}",
    )
