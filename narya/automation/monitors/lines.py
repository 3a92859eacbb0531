"""Turning a monitor's bytes into lines, and picking those that fit. Everything here is for a thread."""

import codecs
from collections.abc import Callable

from narya._util.text import one_line, well_formed, without_colour
from narya.errors import invalid_request

Fits = Callable[[str], object]

_LONGEST_PATTERN = 1000
_LONGEST_LINE = 16 * 1024
# The end of a line that is being broken may be the start of a key.
_HELD_BACK = 4096


def compile_match(pattern: str | None) -> Fits | None:
    """RE2 takes time in proportion to the text, whatever the pattern. Raises NRY-1003."""
    if not pattern:
        return None
    if len(pattern) > _LONGEST_PATTERN:
        raise invalid_request({"match": f"it is over the limit of {_LONGEST_PATTERN:,} characters"})
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, 1024 * 1024
    try:
        search = re2.compile(well_formed(pattern).encode(), options).search
    except re2.error as error:
        cause = one_line(error.args[0].decode(errors="replace"), 200)
        raise invalid_request({"match": f"it is no regular expression in RE2's syntax ({cause})"}) from None
    return lambda line: search(without_colour(line).encode())


class WholeLines:
    """Keys are masked before a line is let out, so that none slips through in two pieces."""

    def __init__(self, mask_keys: Callable[[str], str]) -> None:
        self._mask_keys, self._rest = mask_keys, ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, chunk: bytes, is_last: bool) -> str:
        text = self._mask_keys(self._rest + self._decoder.decode(chunk, is_last))
        end = text.rfind("\n") + 1
        if is_last:
            end = len(text)
        elif len(text) - end > _LONGEST_LINE:
            end = len(text) - _HELD_BACK
        lines, self._rest = text[:end], text[end:]
        return lines and lines.removesuffix("\n") + "\n"
