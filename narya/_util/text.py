"""Make text from a server or a user safe to show."""

import json
import re
from collections.abc import Iterable

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
# Controls, line separators, bidirectional overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, keep: str = "") -> str:
    """Drop colour codes, and spell out every other control character that is not in `keep`."""
    if text.isprintable():
        return text

    def spell(match: re.Match[str]) -> str:
        return match[0] if match[0] in keep else match[0].encode("unicode_escape").decode()

    return _UNPRINTABLE.sub(spell, without_colour(text))


def without_colour(text: str) -> str:
    return _COLOUR_CODE.sub("", text)


def with_nothing_invisible(json_text: str) -> str:
    """The same JSON, with each character that a person could not see written as an escape."""
    return "".join(
        char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in json_text
    )


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def one_line(text: str, length: int) -> str:
    """At most `length` printable characters, with each run of white space as one space."""
    return shorten(printable(" ".join(text[: length * 4].split())), length)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A note that names the nearest known word, or nothing if none is near."""
    from difflib import get_close_matches

    nearest = get_close_matches(word[:200], list(known), n=1)
    return f' (did you mean "{nearest[0]}"?)' if nearest else ""


def camel_case(name: str) -> str:
    """A name such as `from_` has its underscore only because of Python."""
    first, *rest = name.removesuffix("_").split("_")
    return first + "".join(word.title() for word in rest)


def well_formed(text: str) -> str:
    """Joins the halves of each surrogate pair, and replaces a lone half, which cannot be stored or sent."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
