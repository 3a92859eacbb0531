"""What the person has typed before, in an owner-only file that all their clients share."""

import json
from collections.abc import Iterator
from contextlib import suppress

from prompt_toolkit.history import History

from narya.home import Home, open_private, replace_private

_KEPT_BYTES = 512 * 1024
_LONGEST_ENTRY = 20_000


class TypedHistory(History):
    """A history that cannot be read or written is no reason to stop a conversation."""

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._path = home.path / "chat-history.jsonl"

    def load_history_strings(self) -> Iterator[str]:
        with suppress(OSError):
            for line in reversed(self._latest_lines()):
                with suppress(ValueError):
                    if isinstance(entry := json.loads(line), str):
                        yield entry

    def store_string(self, string: str) -> None:
        if len(string) > _LONGEST_ENTRY:
            return
        with suppress(OSError), open(self._path, "ab", opener=open_private) as file:
            file.write(json.dumps(string).encode() + b"\n")
            file.flush()
            if file.tell() > 2 * _KEPT_BYTES:
                replace_private(self._path, b"".join(self._latest_lines()))

    def _latest_lines(self) -> list[bytes]:
        with self._path.open("rb") as file:
            if file.seek(max(self._path.stat().st_size - _KEPT_BYTES, 0)):
                file.readline()
            return file.readlines()
