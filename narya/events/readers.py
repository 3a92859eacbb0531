"""Those who follow the log, by the session that each follows, so that one session's news wakes no other's."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import trio


class Reader:
    def __init__(self) -> None:
        # The first is set by records alone, and the second by deltas too.
        self.has_records, self.has_news = trio.Event(), trio.Event()
        self.has_records.set()


class Readers:
    def __init__(self) -> None:
        # Those under None follow everything.
        self._by_session: dict[str | None, set[Reader]] = {}

    @contextmanager
    def add(self, session: str | None) -> Iterator[Reader]:
        readers = self._by_session.setdefault(session, set())
        readers.add(reader := Reader())
        try:
            yield reader
        finally:
            readers.remove(reader)
            if not readers:
                del self._by_session[session]

    def wake(self, sessions: Iterable[str | None], *, for_records: bool) -> None:
        for session in (None, *sessions):
            for reader in self._by_session.get(session, ()):
                reader.has_news.set()
                if for_records:
                    reader.has_records.set()
