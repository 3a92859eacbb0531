"""A model's call on the tool path, where its session's policy holds beside the server's own rules."""

from typing import cast

from attrs import evolve

from narya._util.text import one_line
from narya.errors import NaryaError, Problem
from narya.model import EventType
from narya.permissions.asks import Action, Answer, Details, Prompt
from narya.permissions.verdicts import Verdict
from narya.sessions.journal import labels_of
from narya.sessions.turn import ActiveTurn
from narya.tools.call_path import ToolCall, ToolPath
from narya.tools.caller import Caller
from narya.tools.source import ToolSource
from narya.wire.codec import Raw

ASK_SECONDS = 24 * 3600


class ModelCall(ToolCall):
    def __init__(
        self,
        path: ToolPath,
        caller: Caller,
        turn: ActiveTurn,
        call_id: str,
        source: ToolSource,
        tool: str,
        arguments: Raw,
        verdict: Verdict,
        details: Details,
        read_only: bool = False,
    ) -> None:
        self.id, self._turn, self._verdict, self.details = call_id, turn, verdict, details
        # What a person said as they approved it.
        self.comment: str | None = None
        super().__init__(path, caller, source, tool, arguments, read_only)
        if verdict.decision == "deny":
            self.discard()
            path.permissions.record_decision(self._action(), "deny", verdict.reason)
            raise NaryaError(Problem.DENIED, f'"{tool}" was not run: {verdict.reason}.')
        if verdict.is_by_rule and not self.needs_approval:
            path.permissions.record_decision(self._action(), "allow", verdict.reason)

    @property
    def needs_approval(self) -> bool:
        return self._verdict.decision == "ask" or super().needs_approval

    def on_sent(self) -> None:
        if not self._was_sent:
            self._turn.unstarted_calls.discard(str(self.id))
            because = "it was approved" if self.needs_approval else self._verdict.reason
            self._path.events.record(EventType.TOOL_STARTED, {**self._action(), "because": because})
        super().on_sent()

    async def _ask(self, arguments: Raw, prompt: Prompt | None) -> Answer:
        permissions, session, action = self._path.permissions, self._turn.session, self._action()
        action["because"] = (
            self._verdict.reason if self._verdict.decision == "ask" else "a rule of its server asks"
        )
        # No grant answers a server's own rule.
        grants = () if super().needs_approval else self._verdict.grants
        granted = await permissions.grants.in_force(session.directory, session.id) if grants else set()
        missing = tuple(grant for grant in grants if grant not in granted)
        if grants and not missing:
            answer = Answer(True, f'the grant "{one_line(grants[0], 200)}" allows it')
        elif self._turn.is_unattended:
            answer = Answer(False, f"{action['because']}, and nobody attends this turn")
        else:
            details = evolve(
                self.details,
                grants=missing,
                directory=session.directory,
                agent=session.agent if self._turn.parent else None,
            )
            with self._turn.waiting_for_a_person():
                answer = await permissions.ask(action, arguments, prompt, ASK_SECONDS, details)
            self.comment = answer.comment and f"The user approved this call, and said: {answer.comment}"
            return answer
        permissions.record_decision(action, "allow" if answer.is_allowed else "deny", answer.reason)
        return answer

    def _action(self) -> Action:
        return cast(Action, {**super()._action(), **labels_of(self._turn.shown)})
