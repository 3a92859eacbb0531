"""Keeping out of a server's log the noise that Narya's own first request causes."""

import re

_NOTE = "[narya] Left out the server's warning that it does not know server/discover, which is harmless.\n"
_FIRST_LINE = re.compile(r"Failed to validate request: \d+ ")
# The lines of a pydantic error, as `logging` prints them, or as Rich does in a column of its own.
_LATER_LINE = re.compile(
    r"\w+Request\.\S+$|  \S.*\[type=\w+, input_value=|    For further information visit "
    r"| {9,}+(?!(DEBUG|INFO|WARNING|ERROR|CRITICAL) )"
)


class DiscoveryNoise:
    """Version 1 of the Python SDK logs some 94 lines for `server/discover`. They become one."""

    def __init__(self) -> None:
        self.is_expected = False
        self._is_within = False

    def removed_from(self, text: str) -> str:
        """`text` is whole lines."""
        if not (self._is_within or (self.is_expected and _FIRST_LINE.search(text))):
            return text
        kept = []
        for line in text.splitlines(keepends=True):
            if self.is_expected and _FIRST_LINE.search(line):
                self.is_expected, self._is_within = False, True
                kept.append(_NOTE)
            elif not (self._is_within and _LATER_LINE.match(line)):
                self._is_within = False
                kept.append(line)
        return "".join(kept)
