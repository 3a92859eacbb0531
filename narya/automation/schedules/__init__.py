"""Schedules."""

from narya.sessions.sessions import Sessions


class Schedules:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    async def start(self) -> None:
        pass
