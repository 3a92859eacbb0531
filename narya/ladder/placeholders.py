"""Which `$` forms of a file are placeholders, and which are prices, awk's fields or a script's own."""

import re
from collections.abc import Collection, Iterator, Sequence

from narya.ladder.markdown import Piece

_FORM = re.compile(
    r"""\\\\ | \$\$ | (?P<escape>\\)? \$ (?P<brace>\{)?
    (?: ARGUMENTS\[(?P<index>[0-9]{1,4})\]
      | (?P<name>[A-Za-z_]\w*+)
      | (?P<digit>[0-9]) (?(brace)(?::-(?P<default>[^{}$\n]*+))?)
      | (?P<rest>@) (?(brace)(?::(?P<start>[0-9]{1,4})(?::(?P<length>[0-9]{1,4}))?)?)
    ) (?(brace)\})""",
    re.VERBOSE | re.ASCII,
)
_AFTER_A_PRICE = re.compile(
    r"""[^\W_] | [.,][0-9] | \+(?!\S) | \ ?[-\u2013]\ ?\$?[0-9](?:[0-9KkMB]|[.,][0-9]) | [-\u2013][0-9]
    | (?:\ ?/\ ?|\ (?:per|an?)\ )
      (?:mo|month|yr|year|week|day|hr|hour|min|minute|user|seat|GB|1?[KM]|million)\b
    | \ (?:[mb]illion|USD|dollars?)\b""",
    re.VERBOSE | re.ASCII,
)
_BEFORE_A_PRICE = re.compile(r"(?:\b(?:costs?|spend|price|worth):? |\bUS)\Z", re.IGNORECASE)
_PROGRAM = re.compile(r"""\b(?:[gmn]?awk|perl|sed)\b[^'|;\n]{0,200}?\s('[^']*+')""")
# A script of its own, or a function.
_SCRIPT = re.compile(r"^[ \t]*+(?:#!|function\s|[\w:-]++[ \t]*+\(\)\s*+\{)", re.MULTILINE)
# In other languages, `$1` is a parameter of a query or a group of a pattern.
_TEMPLATE_LANGUAGES = (
    "",
    "bash",
    "sh",
    "shell",
    "zsh",
    "console",
    "text",
    "txt",
    "json",
    "yaml",
    "markdown",
    "md",
)


def placeholders_in(
    pieces: Sequence[Piece], names: Collection[str], expects_arguments: bool
) -> list[list[re.Match[str]]]:
    """Those of each piece, escaped ones included.

    `$1` and `$@` count in code only if the file also has such a placeholder outside it. Inline code is
    enough for that in a file that `expects_arguments`.
    """
    found = [list(_candidates(piece, names)) if "$" in piece.text else [] for piece in pieces]
    outside = ("prose", "shell", "span") if expects_arguments else ("prose", "shell")
    forms = [(piece, form) for piece, each in zip(pieces, found, strict=True) for form in each]
    positional = [
        (piece, form["digit"] or "@") for piece, form in forms if _is_positional(form) and not form["escape"]
    ]
    used = {key for _, key in positional}
    # A `$5` with no `$3` or `$4` in the file is a price.
    kept = {key for key in used if key in "@012" or {str(int(key) - 1), str(int(key) - 2)} & used}
    certain = {key for piece, key in positional if piece.kind in outside and key in kept}
    # In code alone, `$0` is a script's name, and `$@` its arguments.
    kept = kept - ({"0", "@"} - certain) if certain else set()

    def counts(piece: Piece, form: re.Match[str]) -> bool:
        is_escaped_prose = bool(form["escape"]) and piece.kind == "prose"
        return not _is_positional(form) or is_escaped_prose or (form["digit"] or "@") in kept

    return [[form for form in each if counts(piece, form)] for piece, each in zip(pieces, found, strict=True)]


def _is_positional(form: re.Match[str]) -> bool:
    return bool(form["digit"] or form["rest"])


def _candidates(piece: Piece, names: Collection[str]) -> Iterator[re.Match[str]]:
    text = piece.text
    has_its_own = piece.kind in ("block", "shell") and (
        piece.language not in _TEMPLATE_LANGUAGES or _SCRIPT.search(text)
    )
    programs = (program.span(1) for program in _PROGRAM.finditer(text))
    start = end = 0
    for form in _FORM.finditer(text):
        while end <= form.start():
            start, end = next(programs, (len(text), len(text)))
        if form["escape"] and piece.kind == "shell":
            continue
        # Outside a command, a bare `$CLAUDE_PROJECT_DIR` is talk of the variable.
        if form[0].startswith("$CLAUDE_") and piece.kind != "shell":
            continue
        if (
            form["index"]
            or form["name"] in names
            or (_is_positional(form) and not has_its_own and form.start() < start and not _is_price(form))
        ):
            yield form


def _is_price(form: re.Match[str]) -> bool:
    if not form["digit"] or form["brace"] or form["escape"]:
        return False
    text, start = form.string, form.start()
    return bool(
        _AFTER_A_PRICE.match(text, form.end()) or _BEFORE_A_PRICE.search(text, max(start - 8, 0), start)
    )
