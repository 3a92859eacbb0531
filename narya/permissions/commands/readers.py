"""The programs that only read, and the options with which they do.

An option that is not listed is refused, and so is an abbreviation of a long one. No listed option names
a file or follows links in a folder, so a program reads only its operands, or the current folder.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from narya.permissions.commands.words import Word, names


class Reads(Enum):
    ARGUMENTS = auto()
    # That folder and what is below it, as well as the arguments.
    CURRENT_FOLDER = auto()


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
                # Versions differ in which options take a value, so a value must not look like an option.
                if takes_next and (not (value := next(remaining, word)).is_literal or value.text[:1] == "-"):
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


OPEN_NO_FILE = names("echo printf pwd true false : tr basename dirname which cd")
# No option makes these write or run anything, though some make them read other files.
NEVER_WRITE = names("cat cut grep head ls stat tail wc")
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
_UNARY_TESTS = names("-e -f -d -s -r -w -x -L -h -n -z")
_BINARY_TESTS = names("= == != -eq -ne -lt -le -gt -ge")


def reads_of(program: str, arguments: Sequence[Word]) -> Reads | None:
    """What the program reads, or None if it might do more."""
    if program in OPEN_NO_FILE:
        return Reads.ARGUMENTS if program != "printf" or _only_prints(arguments) else None
    if program in ("test", "[", "[["):
        return Reads.ARGUMENTS if _only_tests(arguments if program == "test" else arguments[:-1]) else None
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
    if program in ("ls", "rg") or (program == "grep" and not given.isdisjoint(("r", "recursive"))):
        has_pattern = program != "ls" and given.isdisjoint(("e", "regexp", "files"))
        return Reads.ARGUMENTS if len(operands) > has_pattern else Reads.CURRENT_FOLDER
    return Reads.ARGUMENTS


def _only_prints(arguments: Sequence[Word]) -> bool:
    """`printf -v` and `%n` assign to a variable."""
    if not arguments or not arguments[0].is_literal:
        return False
    return not re.search(r"\A-|%[^%a-zA-Z]*(?:[hjlLtz]*n|\()", arguments[0].text)


def _only_tests(arguments: Sequence[Word]) -> bool:
    """Only the forms in which no word that is unknown could be `-v`, which evaluates a subscript."""
    if any(word.may_split or word.has_pattern for word in arguments):
        return False
    texts = [word.spelling for word in arguments]
    texts = texts[1:] if texts[:1] == ["!"] else texts
    return (len(texts) == 2 and texts[0] in _UNARY_TESTS) or (len(texts) == 3 and texts[1] in _BINARY_TESTS)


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
    return Reads.ARGUMENTS if paths else Reads.CURRENT_FOLDER
