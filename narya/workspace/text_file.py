"""A file's bytes, and the text that the model was shown of them."""

from codecs import BOM_UTF8

from narya.workspace.files import utf16_encoding
from narya.workspace.results import ToolError

UNKNOWN = "\ufffd"
"""What `read` shows for bytes that are not UTF-8."""


class TextFile:
    """Raises `ToolError` for UTF-16 that is damaged."""

    def __init__(self, content: bytes) -> None:
        self._utf16 = utf16_encoding(content)
        if self._utf16:
            try:
                content = content.decode(self._utf16).encode()
            except UnicodeDecodeError as error:
                raise ToolError(
                    f"The file is UTF-16, but damaged at byte {error.start:,}. Change it with a command."
                ) from None
        self.mark = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
        # What follows the mark, with UTF-16 turned into UTF-8.
        self.body = content[len(self.mark) :]
        endings = count_endings(self.body)
        self.ending = max(endings, key=endings.__getitem__)
        self.has_endings = any(endings.values())
        # In most files a lone CR is part of a line, as it is to `read` and git.
        self._cr_ends_lines = self.ending == b"\r"
        self.text = self.shown(self.body)
        unknown = self.text.count(UNKNOWN) - self.body.count(UNKNOWN.encode()) if UNKNOWN in self.text else 0
        self.has_unknown_bytes = unknown > 0
        # A few stray bytes do not make a file Latin-1, and a few valid sequences do not make Shift JIS UTF-8.
        self.is_unicode = not unknown or bool(self.mark) or _count_non_ascii(self.text) > 2 * unknown
        # Whether `encode(text)` gives back the body.
        self.is_regular = not unknown and self.text.count("\n") == endings[self.ending]

    def shown(self, raw: bytes) -> str:
        return self.with_line_feeds(raw.decode(errors="replace"))

    def with_line_feeds(self, text: str) -> str:
        if "\r" not in text:
            return text
        text = text.replace("\r\n", "\n")
        return text.replace("\r", "\n") if self._cr_ends_lines else text

    def encode(self, text: str) -> bytes:
        return text.encode().replace(b"\n", self.ending)

    def content_for(self, body: bytes) -> bytes:
        content = self.mark + body
        return content.decode().encode(self._utf16) if self._utf16 else content

    def advance(self, raw: bytes, at: int, characters: int) -> int:
        """The place in `raw` that is so many shown characters after `at`."""
        while characters > 0 and at < len(raw):
            end = at + characters
            # The cut may be inside a character or a CRLF, of which at most three bytes are before it.
            near = max(at, end - 3)
            length = len(self.shown(raw[near:end]))
            while end < len(raw) and len(self.shown(raw[near : end + 1])) == length:
                end += 1
            at, characters = end, characters - len(self.shown(raw[at:end]))
        return at


def count_endings(raw: bytes) -> dict[bytes, int]:
    returns = raw.count(b"\r") if b"\r" in raw else 0
    pairs = returns and raw.count(b"\r\n")
    return {b"\n": raw.count(b"\n") - pairs, b"\r\n": pairs, b"\r": returns - pairs}


def line_numbers(text: str, places: list[int]) -> list[int]:
    """`places` are in ascending order."""
    numbers, at, number = [], 0, 1
    for place in places:
        at, number = place, number + text.count("\n", at, place)
        numbers.append(number)
    return numbers


def find_places(text: str, part: str, most: int, *, overlapping: bool = False) -> list[int]:
    places: list[int] = []
    at = 0
    while len(places) < most and (at := text.find(part, at)) >= 0:
        places.append(at)
        at += 1 if overlapping else len(part)
    return places


def _count_non_ascii(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))
