"""Tells a file's prose from its code, its commands and the files that it names."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

_FENCE = re.compile(r"^[ \t>]*+(`{3,}+|~{3,}+)([^`\n]*+)$", re.MULTILINE)
_INLINE = re.compile(
    r"""(?<!\S)!`(?P<shell>[^`\n]++)`(?!`)
    | (?P<span>(?<!`)(?P<ticks>`{1,3})(?!`)[^\n]*?(?<!`)(?P=ticks)(?!`))
    | (?<![^\s(])@(?P<file>(?:[\w.~/+-]|\$\{CLAUDE_\w+\})++)(?![$@])""",
    re.VERBOSE,
)
# As opposed to `@alice` and `@param`.
_LIKE_A_PATH = re.compile(r"[./]|file$|^[A-Z]{4,}$")


class Piece(NamedTuple):
    kind: Literal["prose", "span", "block", "shell", "file"]
    text: str
    # The marks around a command or before a path.
    before: str = ""
    after: str = ""
    # Of a fenced block.
    language: str = ""


def pieces_of(body: str) -> Iterator[Piece]:
    """Joined with their marks, the pieces are the body."""
    at = 0
    fences = _FENCE.finditer(body)
    for opening in fences:
        yield from _inline(body[at : opening.start()])
        language = opening[2].strip().partition(" ")[0].lower()
        closing = _closing(fences, opening[1], may_nest=language in ("markdown", "md"))
        at = closing.end() if closing else len(body)
        if language == "!" and closing and closing.start() > opening.end() + 1:
            command = body[opening.end() + 1 : closing.start() - 1]
            yield Piece("shell", command, opening[0] + "\n", "\n" + closing[0])
        else:
            yield Piece("block", body[opening.start() : at], language=language)
    yield from _inline(body[at:])


def _closing(fences: Iterator[re.Match[str]], marks: str, may_nest: bool) -> re.Match[str] | None:
    """People nest blocks in an example of Markdown without making the outer fence longer."""
    depth = 1
    for fence in fences:
        if fence[1].startswith(marks):
            depth += may_nest if fence[2].strip() else -1
            if not depth:
                return fence
    return None


def _inline(text: str) -> Iterator[Piece]:
    at = 0
    for match in _INLINE.finditer(text):
        if match["span"]:
            piece = Piece("span", match[0])
        elif match["shell"]:
            piece = Piece("shell", match["shell"], "!`", "`")
        elif _LIKE_A_PATH.search(path := match["file"].rstrip(".")):
            piece = Piece("file", path, "@")
        else:
            continue
        yield Piece("prose", text[at : match.start()])
        yield piece
        at = match.start() + len(piece.before + piece.text + piece.after)
    yield Piece("prose", text[at:])
