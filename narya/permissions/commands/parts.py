"""A simple command: assignments, words and redirections."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from narya.permissions.commands.words import ASSIGNMENT, Operator, Word

_DESCRIPTOR = re.compile(r"[0-9]+-?|-")


class Redirection(NamedTuple):
    operator: str
    target: Word

    @property
    def is_inline(self) -> bool:
        """Whether it is a here-document or a here-string."""
        return self.operator.startswith("<<")

    @property
    def opens_file(self) -> bool:
        if self.operator in ("<&", ">&") and _DESCRIPTOR.fullmatch(self.target.spelling):
            return False
        return not self.is_inline and self.target.spelling != "/dev/null"

    @property
    def may_write(self) -> bool:
        """Bash opens a connection for `/dev/tcp/…`, whichever way the redirection points."""
        target = self.target
        return self.opens_file and (
            self.operator != "<"
            or not target.is_literal
            or target.text.startswith(("/dev/tcp/", "/dev/udp/"))
        )


class Part(NamedTuple):
    """It has no words if it only assigns, or holds the redirections of a group or loop."""

    assignments: tuple[Word, ...]
    words: tuple[Word, ...]
    redirections: tuple[Redirection, ...]
    # For showing to a person. It lacks the body of a here-document.
    text: str
    # False for each part of a command that is not understood.
    is_understood: bool = True
    expands_here_document: bool = False

    @property
    def may_write(self) -> bool:
        return any(redirection.may_write for redirection in self.redirections)


def part_from(tokens: Iterable[Word | Operator], text: str) -> tuple[Part, bool]:
    """The part, and whether each operator was a redirection with a target."""
    assignments: list[Word] = []
    words: list[Word] = []
    redirections: list[Redirection] = []
    operator = None
    is_valid = True
    for token in tokens:
        if isinstance(token, Operator):
            is_valid &= operator is None and ("<" in token.text or ">" in token.text)
            operator = token.text
        elif operator:
            redirections.append(Redirection(operator, token))
            # Bash reads `<&-a` as two words, and expands the target of `>&` twice if it is no number.
            is_valid &= operator not in ("<&", ">&") or bool(_DESCRIPTOR.fullmatch(token.source))
            operator = None
        elif not words and ASSIGNMENT.match(token.source):
            assignments.append(token)
        else:
            words.append(token)
    return Part(tuple(assignments), tuple(words), tuple(redirections), text), is_valid and operator is None
