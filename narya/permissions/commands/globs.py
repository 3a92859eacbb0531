"""The glob of a rule such as `bash(git push *)`.

It is split into words as a command is. `*` is a wildcard, in quotes too, and `\\*` is a star.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from narya.permissions.commands.parts import Part, part_from
from narya.permissions.commands.words import Operator, Word, tokens_in

# Control characters, which no understood command holds.
_WILDCARD = "\x02"
_BETWEEN_WORDS = "\x03"


class CommandGlob:
    def __init__(self, glob: str) -> None:
        glob = re.sub(r"(?<!\\)\*", _WILDCARD, re.sub(r":\*\Z", " *", glob.strip()))
        self.is_exact = _WILDCARD not in glob
        self.covers_everything = glob == _WILDCARD
        tokens = tokens_in(glob)
        self.has_operators = any(isinstance(token, Operator) for token in tokens)
        self._texts = _with_bare_form(" ".join(token.text for token in tokens).replace("\\*", "*"), " ")
        # An escaped star stands both for the shell's own pattern and for a quoted star.
        self._parts = [part_from(tokens_in(text), text) for text in {glob, glob.replace("\\*", "*")}]

    def matches(self, text: str) -> bool:
        """`text` is words without their quotes, joined by spaces."""
        return any(_fits(pattern, text) for pattern in self._texts)

    def could_match(self, start: str) -> bool:
        """Whether any text that begins so matches, or the same without a last word that came to nothing."""
        head, wildcard, _ = self._texts[0].partition(_WILDCARD)
        return head.startswith(start) or (bool(wildcard) and start.startswith(head)) or head == start.rstrip()

    def covers(self, part: Part) -> bool:
        """Whether it matches the assignments one by one, and the words as a whole."""
        words = _spelling(part.words)
        return any(
            is_valid
            and len(own.assignments) == len(part.assignments)
            and all(map(_fits_word, own.assignments, part.assignments))
            and any(
                _fits(pattern, words) for pattern in _with_bare_form(_spelling(own.words), _BETWEEN_WORDS)
            )
            # `./scripts/*` is not meant for `./scripts/../other`.
            and part.words[0].text.count("../") == own.words[0].text.count("../")
            for own, is_valid in self._parts
            if own.words
        )


@lru_cache(maxsize=4096)
def command_glob(glob: str) -> CommandGlob:
    return CommandGlob(glob)


def escaped(words: Sequence[Word]) -> str:
    """The glob for just these words."""
    return " ".join(word.source for word in words).replace("*", "\\*")


def _spelling(words: Sequence[Word]) -> str:
    return _BETWEEN_WORDS.join(word.spelling for word in words)


def _with_bare_form(pattern: str, separator: str) -> list[str]:
    return [pattern, pattern[:-2]] if pattern.endswith(separator + _WILDCARD) else [pattern]


def _fits_word(pattern: Word, word: Word) -> bool:
    return _fits(pattern.spelling, word.spelling)


def _fits(pattern: str, text: str) -> bool:
    if _WILDCARD not in pattern:
        return pattern == text
    first, *middle, last = pattern.split(_WILDCARD)
    if not text.startswith(first):
        return False
    at = len(first)
    for piece in middle:
        at = text.find(piece, at)
        if at < 0:
            return False
        at += len(piece)
    return text.endswith(last, at)
