"""Showing a diff or a command, with nothing in it that could drive the terminal or hide."""

from narya.cli.output import paint

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def visible_lines(text: str) -> list[str]:
    return [
        "".join(char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in line)
        for line in text.removesuffix("\n").split("\n")
    ]


def painted_diff(diff: str) -> list[str]:
    return [paint(line, _COLOURS.get(line[:1])) for line in visible_lines(diff)]
