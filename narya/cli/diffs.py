"""Showing a diff or a command, with nothing in it that could drive the terminal or hide."""

from narya.cli.output import paint

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
# Python calls these printable, but they show nothing: fillers, the grapheme joiner and variation selectors.
_BLANK = frozenset(
    map(
        chr, [0x34F, 0x115F, 0x1160, 0x2800, 0x3164, 0xFFA0, *range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)]
    )
)


def visible_lines(text: str) -> list[str]:
    return [
        "".join(
            char if (char.isprintable() and char not in _BLANK) or char == "\t" else ascii(char)[1:-1]
            for char in line
        )
        for line in text.removesuffix("\n").split("\n")
    ]


def painted_diff(diff: str) -> list[str]:
    return [paint(line, _COLOURS.get(line[:1])) for line in visible_lines(diff)]
