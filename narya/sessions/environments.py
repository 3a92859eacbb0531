"""The variables that each session's client last gave. They are never stored."""

from collections.abc import Mapping

_MOST_KEPT = 1000


class ClientEnvironments:
    def __init__(self) -> None:
        self._by_session: dict[str, Mapping[str, str]] = {}

    def of(self, session_id: str) -> Mapping[str, str]:
        return self._by_session.get(session_id, {})

    def update(self, session_id: str, given: Mapping[str, str] | None) -> Mapping[str, str]:
        """Those now in force. Any that are given replace all the ones before."""
        if given is not None:
            self._by_session.pop(session_id, None)
            self._by_session[session_id] = given
            if len(self._by_session) > _MOST_KEPT:
                del self._by_session[next(iter(self._by_session))]
        return self.of(session_id)
