"""A model's call on the tool path, where its session's policy holds beside the server's own rules."""

from typing import cast

from narya.errors import NaryaError, Problem
from narya.model import EventType
from narya.permissions.asks import Action, Prompt
from narya.permissions.policy import Verdict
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
        read_only: bool = False,
    ) -> None:
        self.id, self._turn, self._verdict = call_id, turn, verdict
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
            self._path.events.record(EventType.TOOL_STARTED, self._action())
        super().on_sent()

    async def _ask(self, arguments: Raw, prompt: Prompt | None) -> str | None:
        action = self._action()
        action["because"] = (
            self._verdict.reason if self._verdict.decision == "ask" else "a rule of its server asks"
        )
        if self._turn.is_unattended:
            refusal = f"{action['because']}, and nobody attends this turn"
            self._path.permissions.record_decision(action, "deny", refusal)
            return refusal
        with self._turn.waiting_for_a_person():
            return await self._path.permissions.ask(action, arguments, prompt, ASK_SECONDS)

    def _action(self) -> Action:
        return cast(Action, {**super()._action(), **labels_of(self._turn.shown)})
