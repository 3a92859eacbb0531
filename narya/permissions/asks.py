"""Actions that wait for a person's decision."""

import json
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from secrets import token_hex
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict, cast

import trio

from narya._util import limits
from narya.errors import NaryaError, Problem
from narya.events.log import EventLog
from narya.model import EventType, JsonObject, Permission
from narya.wire.codec import NULL, Raw, is_object

ASK_SECONDS = 120

Decision: TypeAlias = Literal["allow", "deny"]


class Action(TypedDict):
    """Who wants to do what, as the records name it."""

    server: str
    tool: str
    caller: str
    directory: NotRequired[str]
    callId: NotRequired[str]
    sessionId: NotRequired[str]
    laneId: NotRequired[str]
    turnId: NotRequired[str]
    because: NotRequired[str]


Prompt: TypeAlias = Callable[[Action, Raw], Awaitable[Decision]]
"""Puts an action and its arguments to the person where they are. It is cancelled when the ask ends."""


def arguments_to_show(arguments: Raw, other_parameters: Collection[str]) -> Raw:
    """Raises `ValueError` if a tool might act on anything but what a person would read in them."""

    def check_keys(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("its arguments repeat a key")

    if other_parameters:
        raise ValueError(f'it has "{min(other_parameters)[:100]}" beside its arguments')
    if not arguments or arguments == NULL:
        return Raw(b"{}")
    if not is_object(arguments):
        raise ValueError("its arguments are not an object")
    if len(arguments) > limits.ASKED_ARGUMENT_BYTES:
        raise ValueError(f"its arguments are over the limit of {limits.ASKED_ARGUMENT_BYTES >> 20} MiB")
    json.loads(bytes(arguments), object_pairs_hook=check_keys)
    return arguments


class _Ask:
    def __init__(self, action: Action, arguments: Raw, seconds: float) -> None:
        now = datetime.now(UTC)
        self.action = action
        self.shown = Permission(
            # Short enough to type, and never the same twice, so that an old id approves nothing new.
            id=token_hex(4),
            server=action["server"],
            tool=action["tool"],
            caller=action["caller"],
            directory=action.get("directory"),
            call_id=action.get("callId"),
            session_id=action.get("sessionId"),
            lane_id=action.get("laneId"),
            because=action.get("because"),
            arguments=cast(JsonObject, arguments),
            since=now,
            expires_at=now + timedelta(seconds=seconds),
        )
        self.waiting = trio.move_on_after(seconds)
        # Held while a person's decision is being written, so that nothing else ends the ask meanwhile.
        self.deciding = trio.Lock()
        self.refusal: str | None = None

    def decided(self, decision: Decision, reason: str) -> dict[str, Any]:
        return {"id": self.shown.id, **self.action, "decision": decision, "reason": reason}


class Permissions:
    def __init__(self, events: EventLog) -> None:
        self._is_stopping = False
        self._events = events
        self._asks: dict[str, _Ask] = {}

    @property
    def pending(self) -> list[Permission]:
        return [ask.shown for ask in self._asks.values()]

    async def ask(
        self, action: Action, arguments: Raw, prompt: Prompt | None = None, seconds: float | None = None
    ) -> str | None:
        """None once an approval is in the store, or else why there was none. Cancelling this ends the ask."""
        seconds = seconds or ASK_SECONDS
        ask, reason = _Ask(action, arguments, seconds), "its caller left"
        self._asks[ask.shown.id] = ask
        self._events.record(EventType.PERMISSION_ASKED, {"id": ask.shown.id, **action})
        try:
            with ask.waiting:
                if prompt:
                    decision = await prompt(action, arguments)
                    # If the store refuses, the ask stays, and may be decided in a terminal.
                    with suppress(NaryaError):
                        await self.decide(ask.shown.id, decision)
                await trio.sleep_forever()
            reason = f"nobody approved it within {seconds:g} s"
        finally:
            with trio.CancelScope(shield=True):
                async with ask.deciding:
                    if self._asks.pop(ask.shown.id, None):
                        ask.refusal = "the host stopped" if self._is_stopping else reason
                        self._events.record(EventType.PERMISSION_DECIDED, ask.decided("deny", ask.refusal))
        return ask.refusal

    async def decide(self, ask_id: str, decision: Decision) -> None:
        """The decision is in the store before it takes effect. If the store refuses, the ask stays."""
        if ask := self._asks.get(ask_id):
            async with ask.deciding:
                if ask_id in self._asks:
                    reason = "a person approved it" if decision == "allow" else "a person denied it"
                    await self._events.commit(EventType.PERMISSION_DECIDED, ask.decided(decision, reason))
                    del self._asks[ask_id]
                    ask.refusal = None if decision == "allow" else reason
                    ask.waiting.cancel()
                    return
        message = f'Nothing waits for a decision as "{ask_id}". It may have ended. See: narya permissions'
        raise NaryaError(Problem.UNKNOWN_ASK, message)

    def stop(self) -> None:
        self._is_stopping = True
        for ask in self._asks.values():
            ask.waiting.cancel()

    def record_decision(self, action: Action, decision: Decision, reason: str) -> None:
        """For one that no person was asked about."""
        self._events.record(EventType.PERMISSION_DECIDED, {**action, "decision": decision, "reason": reason})
