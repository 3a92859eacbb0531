"""Monitors."""

from narya.sessions.sessions import Sessions


class Monitors:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    async def start(self) -> None:
        pass
