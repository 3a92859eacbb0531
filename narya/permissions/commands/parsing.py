"""Every simple command that a shell command could run."""

import re
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from narya.permissions.commands.parts import Part, part_from
from narya.permissions.commands.tree import MAX_PARTS, Reader
from narya.permissions.commands.words import tokens_in

__all__ = ["ParsedCommand", "Part", "parse_command"]

MAX_LENGTH = 100_000
# Seconds of processor time. Recovery from syntax errors can take quadratic time.
_MAX_SECONDS = 0.25
_CHUNK = 256
# An error at the end of a pipeline takes quadratic memory, in one step that no deadline interrupts.
_MAX_PIPES = 1000

_BASH = Language(tree_sitter_bash.language())
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f]")
# The grammar finds an error in `a <<EOF 2>&1 | b`, and none without the `2>&1`.
_AFTER_HERE_DOCUMENT = re.compile(r"""(<<-? *+[\w.'"\\-]++)(?: ++\d?>[>&]? *+[\w./-]++)++""")
_PIECE = re.compile(r"[^;&|()`\n]+")
_LEADING_KEYWORDS = re.compile(r"(?:\s*(?:if|then|elif|else|while|until|do|coproc|[{!])\s)*+\s*")


class ParsedCommand(NamedTuple):
    text: str
    # If the command is not understood, these are guesses, and some may be missing.
    parts: Sequence[Part]
    is_understood: bool
    # Its syntax is valid, so the parts show each program that it names, even if it is not understood.
    is_parsed: bool
    has_background_job: bool
    # It has no loop, `case` or function.
    is_chain: bool = False


def parse_command(text: str) -> ParsedCommand:
    # One character more than the limit shows that the text is too long.
    return _parsed(text[: MAX_LENGTH + 1])


@lru_cache(maxsize=16)
def _parsed(text: str) -> ParsedCommand:
    cleaned = _CONTROL.sub(" ", text)
    reader = Reader(cleaned)
    root = _tree(cleaned)
    if root:
        reader.read([root], 0, len(cleaned))
    is_visible = text.replace("\n", "").replace("\t", "").isprintable()
    is_small = len(text) <= MAX_LENGTH and len(reader.parts) <= MAX_PARTS
    is_valid = bool(root and not root.has_error and is_small)
    if is_valid and reader.is_understood and is_visible:
        return ParsedCommand(
            text, tuple(reader.parts), True, True, reader.has_background_job, reader.is_chain
        )
    read, guesses = reader.parts[:MAX_PARTS], _guesses(cleaned)
    if not is_valid and is_small and (simpler := _AFTER_HERE_DOCUMENT.sub(r"\1", cleaned)) != cleaned:
        is_valid, read = (other := _parsed(simpler)).is_parsed, list(other.parts)
    if is_valid:
        # Here, a guess that begins with a variable comes from quoted text.
        guesses = [guess for guess in guesses if not guess.words or guess.words[0].is_literal]
    # With no part at all, a check of every part would pass.
    parts = dict.fromkeys([*read, *guesses]) or [Part((), (), (), text)]
    doubted = tuple(part._replace(is_understood=False) for part in parts)
    return ParsedCommand(text, doubted, False, is_valid, reader.has_background_job)


def _tree(text: str) -> Node | None:
    # The tree counts bytes, and every character that means something to bash is ASCII.
    source = re.sub(r"[^\x00-\x7f]", "%", text).encode()
    if source.count(b"|") > _MAX_PIPES:
        return None
    deadline = time.thread_time() + _MAX_SECONDS

    def read(offset: int, _: object) -> bytes:
        return source[offset : offset + _CHUNK] if time.thread_time() < deadline else b""

    # A parser cannot be shared between threads, and costs little to make.
    root = Parser(_BASH).parse(read).root_node
    return root if time.thread_time() < deadline else None


def _guesses(text: str) -> list[Part]:
    """Whatever stands between operators, in quotes or not, so that a deny rule has something to match."""
    pieces = dict.fromkeys(_PIECE.findall(text.replace("\\\n", "")))
    sources = [_LEADING_KEYWORDS.sub("", piece, count=1).rstrip() for piece in list(pieces)[:MAX_PARTS]]
    return [part_from(tokens_in(source), source)[0] for source in sources if source]
