"""One host's monitors, intercom, schedules and workflows."""

from narya.automation.intercom import Intercom
from narya.automation.monitors import Monitors
from narya.automation.schedules import Schedules
from narya.automation.workflows import Workflows
from narya.sessions.recovery import recover
from narya.sessions.sessions import Sessions


class Automation:
    def __init__(self, sessions: Sessions) -> None:
        self.sessions = sessions
        self.monitors, self.intercom = Monitors(sessions), Intercom(sessions)
        self.schedules, self.workflows = Schedules(sessions), Workflows(sessions)

    async def start(self) -> None:
        """Settle what the last host left unfinished, and take up the schedules."""
        await recover(self.sessions.context, self.sessions.open)
        for part in (self.monitors, self.workflows, self.schedules):
            await part.start()
