"""The programs that only read, and the options with which they do.

An option that is not listed is refused, and so is an abbreviation of a long one. No listed option names
a file or follows links in a folder, so a program reads only its operands, or the current folder.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from narya.permissions.commands.words import Word


class Reads(NamedTuple):
    paths: Sequence[Word] = ()
    # It could read the current folder, and what is below it.
    reads_folder: bool = False


class Options(NamedTuple):
    """Short options are letters. A long one may have `=value`."""

    flags: str = ""
    with_value: str = ""
    long: str = ""
    # These take the next word if they have no `=`.
    long_with_value: str = ""

    def split(self, arguments: Sequence[Word]) -> tuple[set[str], list[Word]] | None:
        """The options given and the operands, or None if an option is not listed or cannot be known."""
        given: set[str] = set()
        operands: list[Word] = []
        remaining = iter(arguments)
        for word in remaining:
            if word.could_become_option:
                return None
            if word.text == "--":
                operands += remaining
            elif word.text == "-" or not word.text.startswith("-"):
                operands.append(word)
            else:
                takes_next = self._read(word.text, given)
                if takes_next is None:
                    return None
                # A pattern could become several words, of which only the first is the value.
                if takes_next and not next(remaining, word).is_literal:
                    return None
        return given, operands

    def _read(self, option: str, given: set[str]) -> bool | None:
        """Whether the next word is its value, or None if it is not listed."""
        if option.startswith("--"):
            name, equals, _ = option[2:].partition("=")
            given.add(name)
            if name in self.long_with_value.split():
                return not equals
            return False if name in self.long.split() else None
        for index, letter in enumerate(option[1:], start=2):
            given.add(letter)
            if letter in self.with_value:
                return index == len(option)
            if letter not in self.flags:
                return None
        return False


DIGITS = "0123456789"
_SEARCH = (
    "count files-with-matches fixed-strings ignore-case invert-match line-number only-matching word-regexp"
)
_CONTEXT = "regexp after-context before-context context max-count"
_OPTIONS = {
    "cat": Options("AbEensTtv", long="number"),
    "cut": Options("s", "bcdf"),
    "diff": Options("abBiqsuwy", "U", "brief unified color"),
    "file": Options("bi", long="brief mime mime-type"),
    "grep": Options(
        DIGITS + "abcEFHhIiLlnoPqrsvwxZz",
        "ABCem",
        f"{_SEARCH} color extended-regexp quiet recursive",
        f"{_CONTEXT} include exclude exclude-dir",
    ),
    "head": Options(DIGITS + "qv", "cn", long_with_value="bytes lines"),
    "ls": Options("1AaCcdFGghiklmnopRrSstUuX", long="all almost-all color group-directories-first"),
    "rg": Options(
        "0FHIilNnoPqSsUuvwxc",
        "ABCegMmTt",
        f"{_SEARCH} files heading hidden json multiline no-heading no-ignore smart-case",
        f"{_CONTEXT} color glob iglob max-columns max-depth sort type type-not",
    ),
    "sed": Options("nE"),
    "sort": Options("bdfghMnrsuVz", "kt", "numeric-sort reverse unique"),
    "stat": Options("Lt", "c", long_with_value="format printf"),
    "tail": Options(DIGITS + "qv", "cn", long_with_value="bytes lines"),
    "uniq": Options("cdiu", long="count"),
    "wc": Options("cLlmw", long="bytes chars lines words"),
}
_FIND_FLAGS = re.compile(
    r"-(?:print0?|ls|empty|prune|quit|not|and|or|a|o|depth|xdev|executable|readable)|[!()]"
)
_FIND_TESTS = re.compile(
    r"-(?:i?name|i?path|i?regex|type|m(?:ax|in)depth|size|[acm](?:time|min)|perm|printf)"
)
_SED_PRINT = re.compile(r"(?:(?:\d+|\$)(?:,(?:\+?\d+|\$))?p(?:; ?|\Z))+")
_FILE_TESTS = ("-e", "-f", "-d", "-s", "-r", "-w", "-x", "-L", "-h")


def reads_of(program: str, arguments: Sequence[Word]) -> Reads | None:
    """What the program reads, or None if it might do more."""
    if program in ("echo", "pwd", "true", "false", ":", "tr", "basename", "dirname", "which", "cd"):
        return Reads()
    if program == "printf":
        return _printf(arguments)
    if program in ("test", "[", "[["):
        return _test(arguments if program == "test" else arguments[:-1])
    if program == "find":
        return _find(arguments)
    split = _OPTIONS[program].split(arguments) if program in _OPTIONS else None
    if split is None:
        return None
    given, operands = split
    # BSD's programs take an option after an operand as another operand.
    if program == "uniq" and operands and (operands != [arguments[-1]] or not operands[0].is_literal):
        return None
    if program == "sed" and not (operands and _SED_PRINT.fullmatch(operands[0].spelling)):
        return None
    if program in ("grep", "rg", "sed") and given.isdisjoint(("e", "regexp", "files")):
        # The first operand is a pattern or script, unless it could expand to several words.
        operands = operands[1:] if operands and operands[0].is_literal else operands
    searches = program in ("ls", "rg") or (program == "grep" and not given.isdisjoint(("r", "recursive")))
    return Reads(
        operands, reads_folder=searches and not (operands and all(word.is_literal for word in operands))
    )


def _printf(arguments: Sequence[Word]) -> Reads | None:
    # `-v` and `%n` assign to a variable.
    if (
        not arguments
        or not arguments[0].is_literal
        or re.search(r"\A-|%[^%a-zA-Z]*[hjlLtz]*n", arguments[0].text)
    ):
        return None
    return Reads()


def _test(arguments: Sequence[Word]) -> Reads | None:
    """Only the forms in which no word that is unknown could be `-v`, which evaluates a subscript."""
    if any(word.may_split or not (word.is_literal or word.has_expansion) for word in arguments):
        return None
    if any(not word.is_literal and word.source[0] + word.source[-1] != '""' for word in arguments):
        return None
    texts = [word.spelling for word in arguments]
    if texts[:1] == ["!"]:
        arguments, texts = arguments[1:], texts[1:]
    if len(texts) == 2 and texts[0] in _FILE_TESTS:
        return Reads(arguments[1:])
    is_unary = len(texts) == 2 and texts[0] in ("-n", "-z")
    is_binary = len(texts) == 3 and texts[1] in ("=", "==", "!=", "-eq", "-ne", "-lt", "-le", "-gt", "-ge")
    return Reads() if is_unary or is_binary else None


def _find(arguments: Sequence[Word]) -> Reads | None:
    if not all(word.is_literal for word in arguments):
        return None
    paths: list[Word] = []
    remaining = iter(arguments)
    for index, word in enumerate(remaining):
        if _FIND_TESTS.fullmatch(word.text):
            next(remaining, None)
        elif not _FIND_FLAGS.fullmatch(word.text):
            if word.text.startswith("-") or index != len(paths):
                return None
            paths.append(word)
    return Reads(paths, reads_folder=not paths)
