"""Splitting a simple command into words and operators, by bash's rules for quotes."""

import codecs
import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=", re.ASCII)
# Goes before each piece of `Word.spelling` that bash expands. No understood command holds it.
EXPANDS = "\x01"


class Word(NamedTuple):
    source: str
    # Without quotes and escapes. What bash would expand is left as written.
    text: str
    # Equal for two words that mean the same: `a` and `"a"`, but not `*` and `"*"`.
    spelling: str
    # What the word starts with, however it expands. None if it is literal, which `~/a` counts as.
    prefix: str | None = None
    # It holds a variable or a substitution, and not just a pattern.
    has_expansion: bool = False
    # Any other words could follow from it.
    may_split: bool = False

    @property
    def is_literal(self) -> bool:
        return self.prefix is None

    @property
    def starts_at_home(self) -> bool:
        return self.source == "~" or self.source.startswith("~/")

    @property
    def has_pattern(self) -> bool:
        return bool(re.search(rf"{EXPANDS}[*?\[{{]", self.spelling))

    @property
    def could_become_option(self) -> bool:
        return self.prefix is not None and (self.may_split or self.prefix[:1] in ("", "-"))


class Operator(NamedTuple):
    text: str
    # As in `2>`.
    descriptor: str = ""


class _Kind(Enum):
    QUOTED = auto()
    BARE = auto()
    QUOTED_EXPANSION = auto()
    BARE_EXPANSION = auto()


_BLANKS = re.compile(r"(?:[ \t]|\\\n)*")
_OPERATOR = re.compile(r"([0-9]*)(<<<|<<-|<<|<&|<>|>>|>&|>\||[<>])(?!\()|&>>?|&&|\|\||[;&|()\n]")
_BARE = re.compile(r"[^ \t\n;&|()<>'\"\\$`]+")
_IN_QUOTES = re.compile(r'[^"\\$`]+')
_VARIABLE = re.compile(r"\$(?:[A-Za-z_]\w*|[0-9@*#?$!-]|\{\w+\})", re.ASCII)
_ANSI_C = re.compile(r"\$'((?:[^'\\]|\\.)*+)'", re.DOTALL)
_ANSI_C_ESCAPE = re.compile(r"\\(?:[nt\\'\"]|x[0-7][0-9a-fA-F]|u00[0-7][0-9a-fA-F]|[01]?[0-7]{1,2})")
_SPECIAL = re.compile(r"([*?\[{~])")


class Scanner:
    """Reads `text[start:end]`, and clears `is_understood` at whatever it could misread.

    `nested` is given the position of a substitution or other expansion, and returns its end if it knows.
    """

    def __init__(self, text: str, start: int, end: int, nested: Callable[[int], int | None]) -> None:
        self._text = text
        self._at = start
        self._end = end
        self._nested = nested
        self.is_understood = True

    def tokens(self) -> Iterator[Word | Operator]:
        while True:
            self._take(_BLANKS)
            if self._at >= self._end:
                return
            if operator := self._take(_OPERATOR):
                yield Operator(operator[2] or operator[0], operator[1] or "")
            else:
                # Bash would take the rest of the line as a comment.
                self.is_understood &= self._ahead(1) != "#"
                word = self._word()
                # `{name}>file` assigns to a variable.
                self.is_understood &= word.source[:1] + word.source[-1:] + self._ahead(1) not in (
                    "{}<",
                    "{}>",
                )
                yield word

    def here_document(self) -> None:
        """Visit the expansions in a body whose delimiter has no quotes."""
        while self._at < self._end:
            self._quoted_piece()

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at, self._end):
            self._at = match.end()
        return match

    def _ahead(self, length: int) -> str:
        return self._text[self._at : min(self._at + length, self._end)]

    def _word(self) -> Word:
        start = self._at
        pieces: list[tuple[_Kind, str]] = []
        while ahead := self._ahead(2):
            if bare := self._take(_BARE):
                pieces.append((_Kind.BARE, bare[0]))
            elif ahead[0] == "'":
                close = self._text.find("'", self._at + 1, self._end)
                self.is_understood &= close >= 0
                close = close if close >= 0 else self._end
                pieces.append((_Kind.QUOTED, self._text[self._at + 1 : close]))
                self._at = close + 1
            elif ahead[0] == '"' or ahead == '$"':
                self._at += ahead.index('"') + 1
                while self._ahead(1) not in ('"', ""):
                    pieces.append(self._quoted_piece())
                # `$"a"` is looked up in a catalogue of translations.
                self.is_understood &= ahead[0] == '"' and self._at < self._end
                self._at += 1
            elif ahead[0] == "\\":
                self._at += 2
                self.is_understood &= len(ahead) == 2
                if ahead != "\\\n":
                    pieces.append((_Kind.QUOTED, ahead[1:]))
                elif self._ahead(1) not in (" ", "\t", ""):
                    self.is_understood = False
            elif ansi_c := self._take(_ANSI_C):
                self.is_understood &= "\\" not in re.sub(r"\\[nt\\'\"]", "", ansi_c[1])
                decoded = _ANSI_C_ESCAPE.sub(lambda m: codecs.decode(m[0], "unicode_escape"), ansi_c[1])
                pieces.append((_Kind.QUOTED, decoded))
            elif ahead[0] in "$`" or ahead in ("<(", ">("):
                pieces.append(self._expansion(_Kind.BARE_EXPANSION))
            else:
                break
        return _word_from(self._text[start : min(self._at, self._end)], pieces)

    def _quoted_piece(self) -> tuple[_Kind, str]:
        if plain := self._take(_IN_QUOTES):
            return _Kind.QUOTED, plain[0]
        ahead = self._ahead(2)
        if ahead[0] in "$`":
            return self._expansion(_Kind.QUOTED_EXPANSION)
        if ahead in ("\\$", "\\`", '\\"', "\\\\", "\\\n"):
            self._at += 2
            return _Kind.QUOTED, ahead[1].strip("\n")
        self._at += 1
        return _Kind.QUOTED, ahead[0]

    def _expansion(self, kind: _Kind) -> tuple[_Kind, str]:
        start, ahead = self._at, self._ahead(3)
        if not self._take(_VARIABLE):
            if ahead[0] == "$" and ahead[1:2] not in ("(", "{", "[") and ahead[1:] != "\\\n":
                self._at += 1
                return _Kind.QUOTED, "$"
            end = self._nested(start)
            self.is_understood &= end is not None
            self._at = end or start + 1
        source = self._text[start : self._at]
        if source.startswith(("$@", "${")) and "@" in source:
            # `"$@"` and `"${a[@]}"` make several words, despite their quotes.
            kind = _Kind.BARE_EXPANSION
        return kind, source


def _word_from(source: str, pieces: list[tuple[_Kind, str]]) -> Word:
    if len(pieces) == 1 and pieces[0][0] is _Kind.BARE and not _SPECIAL.search(pieces[0][1]):
        return Word(source, pieces[0][1], pieces[0][1])
    text = "".join(piece for _, piece in pieces)
    closing_brace = max(text.rfind("}"), 0)
    # Each of these characters expands only if it stands before the position given.
    limits = {
        "*": len(text),
        "?": len(text),
        "[": text.rfind("]"),
        "{": max(text.rfind(",", 0, closing_brace), text.rfind("..", 0, closing_brace)),
        "~": len(text) if ASSIGNMENT.match(source) else 1,
    }
    spelling: list[str] = []
    prefix = None
    at = 0
    for kind, piece in pieces:
        for run in _SPECIAL.split(piece) if kind is _Kind.BARE else [piece]:
            expands = at < limits.get(run, 0) if kind is _Kind.BARE else kind is not _Kind.QUOTED
            if expands and prefix is None and not (at == 0 and source[:2] in ("~", "~/")):
                prefix = text[:at]
            spelling.append(EXPANDS + run if expands else run)
            at += len(run)
    kinds = {kind for kind, _ in pieces}
    may_split = _Kind.BARE_EXPANSION in kinds
    return Word(
        source, text, "".join(spelling), prefix, may_split or _Kind.QUOTED_EXPANSION in kinds, may_split
    )


def tokens_in(text: str) -> list[Word | Operator]:
    """A best reading of text that may not be valid, with no look inside substitutions."""
    return list(Scanner(text, 0, len(text), lambda _: None).tokens())


def words_in(text: str) -> tuple[Word, ...]:
    return tuple(token for token in tokens_in(text) if isinstance(token, Word))


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())
