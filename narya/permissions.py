"""Calls that wait for a person's decision."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from secrets import token_hex
from typing import Any, Literal, cast

import trio

from narya import limits
from narya.errors import NaryaError, Problem
from narya.events import EventLog
from narya.model import EventType, JsonObject, Permission
from narya.tasks import Tasks
from narya.wire.codec import NULL, Raw, is_object

ASK_SECONDS = 120
_REMIND_EVERY = 5

Decision = Literal["allow", "deny"]


def arguments_to_show(params: Mapping[str, Any]) -> Raw:
    """Raises `ValueError` if a server might act on anything but what a person would read in them."""

    def check_keys(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("its arguments repeat a key")

    if others := params.keys() - {"name", "arguments"}:
        raise ValueError(f'it has "{min(others)[:100]}" beside its arguments')
    arguments: Raw = params.get("arguments", NULL)
    if arguments == NULL:
        return Raw(b"{}")
    if not is_object(arguments):
        raise ValueError("its arguments are not an object")
    if len(arguments) > limits.ASKED_ARGUMENT_BYTES:
        raise ValueError(f"its arguments are over the limit of {limits.ASKED_ARGUMENT_BYTES >> 20} MiB")
    json.loads(bytes(arguments), object_pairs_hook=check_keys)
    return arguments


class Ask:
    def __init__(
        self, subject: Mapping[str, Any], arguments: Raw, on_decided: Callable[[str | None], None]
    ) -> None:
        # Short enough to type, and never the same twice, so that an old id approves nothing new.
        self.id = token_hex(4)
        self.subject, self.arguments, self.on_decided = subject, arguments, on_decided
        self.since = datetime.now(UTC)
        self.timer = trio.move_on_after(ASK_SECONDS)
        # Held while a person's decision is being written, so that nothing else ends the ask meanwhile.
        self.deciding = trio.Lock()
        self.why_unanswered = f"nobody approved it within {ASK_SECONDS} s"

    def withdraw(self) -> None:
        self.why_unanswered = "its caller left"
        self.timer.cancel()

    def describe(self) -> Permission:
        return Permission(
            id=self.id,
            server=self.subject["server"],
            tool=self.subject["tool"],
            caller=self.subject["caller"],
            directory=self.subject.get("directory"),
            call_id=self.subject.get("callId"),
            arguments=cast(JsonObject, self.arguments),
            since=self.since,
            expires_at=self.since + timedelta(seconds=ASK_SECONDS),
        )


class Permissions:
    def __init__(self, events: EventLog, tasks: Tasks) -> None:
        self._events, self._tasks = events, tasks
        self._asks: dict[str, Ask] = {}

    @property
    def pending(self) -> list[Ask]:
        return [ask for ask in self._asks.values() if not ask.timer.cancel_called]

    def ask(
        self,
        subject: Mapping[str, Any],
        arguments: Raw,
        on_decided: Callable[[str | None], None],
        on_still_waiting: Callable[[int], None],
    ) -> Ask:
        """`on_decided` gets None for an approval, or else why there was none."""
        ask = Ask(subject, arguments, on_decided)
        self._asks[ask.id] = ask
        self._events.record(EventType.PERMISSION_ASKED, {"id": ask.id, **subject})
        self._tasks.start_soon(self._wait, ask, on_still_waiting)
        return ask

    def record_denial_by_rule(self, subject: Mapping[str, Any]) -> None:
        self._events.record(
            EventType.PERMISSION_DECIDED, {**subject, "decision": "deny", "reason": "a rule denies it"}
        )

    async def decide(self, ask_id: str, decision: Decision) -> None:
        """The decision is in the store before it takes effect. If the store refuses, the ask stays."""
        if ask := self._asks.get(ask_id):
            async with ask.deciding:
                if ask in self.pending:
                    reason = "a person approved it" if decision == "allow" else "a person denied it"
                    await self._events.commit(EventType.PERMISSION_DECIDED, _decided(ask, decision, reason))
                    del self._asks[ask_id]
                    ask.timer.cancel()
                    ask.on_decided(None if decision == "allow" else reason)
                    return
        message = f'Nothing waits for a decision as "{ask_id}". It may have ended. See: narya permissions'
        raise NaryaError(Problem.UNKNOWN_ASK, message)

    def decide_soon(self, ask_id: str, decision: Decision) -> None:
        """For an answer from inside an agent, which may come too late, and has nobody to hear of an error."""

        async def decide() -> None:
            with suppress(NaryaError):
                await self.decide(ask_id, decision)

        self._tasks.start_soon(decide)

    async def _wait(self, ask: Ask, on_still_waiting: Callable[[int], None]) -> None:
        reason = "the host stopped"
        try:
            with ask.timer:
                for reminders in count(1):
                    await trio.lowlevel.checkpoint()
                    on_still_waiting(reminders)
                    await trio.sleep(_REMIND_EVERY)
            reason = ask.why_unanswered
        finally:
            with trio.CancelScope(shield=True):
                async with ask.deciding:
                    if self._asks.pop(ask.id, None):
                        self._events.record(EventType.PERMISSION_DECIDED, _decided(ask, "deny", reason))
                        ask.on_decided(reason)


def _decided(ask: Ask, decision: Decision, reason: str) -> dict[str, Any]:
    return {"id": ask.id, **ask.subject, "decision": decision, "reason": reason}
