"""Highlighting a block of code as its lines arrive."""

from functools import lru_cache
from typing import Any

from rich.style import Style
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.text import Text

from narya.terminal.lines import plain

_STYLES = {
    "Comment": "dim italic",
    "Comment.Preproc": "magenta",
    "Keyword": "magenta",
    "Keyword.Constant": "cyan",
    "Keyword.Type": "cyan",
    "Operator.Word": "magenta",
    "Literal.String": "green",
    "Literal.Number": "cyan",
    "Name.Builtin": "cyan",
    "Name.Attribute": "cyan",
    "Name.Class": "bold blue",
    "Name.Function": "bold blue",
    "Name.Decorator": "blue",
    "Name.Tag": "blue",
    "Generic.Inserted": "green",
    "Generic.Deleted": "red",
    "Generic.Heading": "bold",
    "Generic.Subheading": "cyan",
}
_THEME = ANSISyntaxTheme({tuple(name.split(".")): Style.parse(style) for name, style in _STYLES.items()})
_USUAL_CONTEXT, _MOST_CONTEXT = 20, 100
# Some lexers take quadratic time in the length of a line.
_LONGEST_LINE = 500


class Highlighter:
    """A line's colours depend on those before it, so a bounded number of them is lexed again with it."""

    def __init__(self, language: str) -> None:
        self._lexer = _lexer(language.lower()[:40])
        self._context: list[str] = []

    def peek(self, lines: list[str]) -> list[Text]:
        return self._lex([plain(line).plain for line in lines])[0]

    def take(self, lines: list[str]) -> list[Text]:
        lines = [plain(line).plain for line in lines]
        shown, is_inside_a_token = self._lex(lines)
        self._context += [line for line in lines if len(line) <= _LONGEST_LINE]
        if len(self._context) > (_MOST_CONTEXT if is_inside_a_token else _USUAL_CONTEXT):
            self._context = []
        return shown

    def _lex(self, lines: list[str]) -> tuple[list[Text], bool]:
        """Also whether they end inside a string or a comment."""
        if not self._lexer:
            return list(map(plain, lines)), False
        source = [*self._context, *(line if len(line) <= _LONGEST_LINE else "" for line in lines)]
        rows, style = [Text()], Style.null()
        for kind, token in self._lexer.get_tokens("\n".join(source) + "\n"):
            style = _THEME.get_style_for_token(kind)
            for index, piece in enumerate(token.split("\n")):
                if index:
                    rows.append(Text())
                rows[-1].append(piece, style)
        # A line that was left out, or that the lexer changed, is shown as it came.
        lexed = dict(enumerate(rows[len(self._context) :]))
        shown = [
            row if (row := lexed.get(index)) and row.plain == line else plain(line)
            for index, line in enumerate(lines)
        ]
        return shown, bool(style)


@lru_cache(64)
def _lexer(language: str) -> Any:
    return Syntax("", language).lexer if language else None
