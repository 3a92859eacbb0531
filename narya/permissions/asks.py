"""Actions that wait for a person's decision."""

import json
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from secrets import token_hex
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict, cast

import trio
from attrs import frozen

from narya._util import limits
from narya._util.text import well_formed
from narya.errors import NaryaError, Problem, invalid_request
from narya.events.log import EventLog
from narya.model import EventType, JsonObject, Permission
from narya.model.choices import Remember
from narya.permissions.grants import Grants, adding
from narya.store.database import Store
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


@frozen(kw_only=True)
class Details:
    """What a person is shown beside the arguments of a model's call. The records hold none of it."""

    command: str | None = None
    diff: str | None = None
    agent: str | None = None
    grants: tuple[str, ...] = ()
    # The session's own directory, which a grant is kept for. The call may run in a worktree.
    directory: str = ""


@frozen
class Answer:
    is_allowed: bool
    # A clause such as "a person denied it".
    cause: str
    # What the person added for the model.
    comment: str | None = None

    @property
    def reason(self) -> str:
        return f'{self.cause}, and said: "{self.comment}"' if self.comment else self.cause


_NO_DETAILS = Details()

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
    def __init__(self, action: Action, arguments: Raw, seconds: float, details: Details) -> None:
        now = datetime.now(UTC)
        self.action, self.details = action, details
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
            turn_id=action.get("turnId"),
            because=action.get("because"),
            arguments=cast(JsonObject, arguments),
            agent=details.agent,
            command=details.command,
            diff=details.diff,
            grants=list(details.grants) or None,
            since=now,
            expires_at=now + timedelta(seconds=seconds),
        )
        self.waiting = trio.move_on_after(seconds)
        # Held while a person's decision is being written, so that nothing else ends the ask meanwhile.
        self.deciding = trio.Lock()
        self.answer = Answer(False, "its caller left")

    def decided(self, answer: Answer) -> dict[str, Any]:
        decision = "allow" if answer.is_allowed else "deny"
        return {"id": self.shown.id, **self.action, "decision": decision, "reason": answer.reason}


class Permissions:
    def __init__(self, store: Store, events: EventLog) -> None:
        self.grants = Grants(store, events)
        self._is_stopping = False
        self._events = events
        self._asks: dict[str, _Ask] = {}

    @property
    def pending(self) -> list[Permission]:
        return [ask.shown for ask in self._asks.values()]

    async def ask(
        self,
        action: Action,
        arguments: Raw,
        prompt: Prompt | None = None,
        seconds: float | None = None,
        details: Details = _NO_DETAILS,
    ) -> Answer:
        """An approval is in the store when this returns. Cancelling this ends the ask."""
        seconds = seconds or ASK_SECONDS
        ask = _Ask(action, arguments, seconds, details)
        unanswered = ask.answer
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
            unanswered = Answer(False, f"nobody approved it within {seconds:g} s")
        finally:
            with trio.CancelScope(shield=True):
                async with ask.deciding:
                    if self._asks.pop(ask.shown.id, None):
                        ask.answer = Answer(False, "the host stopped") if self._is_stopping else unanswered
                        self._events.record(EventType.PERMISSION_DECIDED, ask.decided(ask.answer))
        return ask.answer

    async def decide(
        self, ask_id: str, decision: Decision, comment: str | None = None, remember: Remember | None = None
    ) -> None:
        """The decision is in the store before it takes effect. If the store refuses, the ask stays."""
        if ask := self._asks.get(ask_id):
            async with ask.deciding:
                if ask_id in self._asks:
                    is_allowed, comment = decision == "allow", well_formed(comment or "").strip() or None
                    answer = Answer(
                        is_allowed, f"a person {'approved' if is_allowed else 'denied'} it", comment
                    )
                    await self._commit(ask, answer, remember)
                    del self._asks[ask_id]
                    ask.answer = answer
                    ask.waiting.cancel()
                    return
        message = f'Nothing waits for a decision as "{ask_id}". It may have ended. See: narya permissions'
        raise NaryaError(Problem.UNKNOWN_ASK, message)

    async def _commit(self, ask: _Ask, answer: Answer, remember: Remember | None) -> None:
        data, write, grants = ask.decided(answer), None, ask.details.grants
        if remember:
            if not (answer.is_allowed and grants):
                raise invalid_request(
                    {"remember": "only the approval of an ask that has grants is remembered"}
                )
            data |= {"remember": remember, "grants": grants}
            write = adding(
                grants, ask.details.directory, ask.shown.session_id if remember == "session" else None
            )
        await self._events.commit(EventType.PERMISSION_DECIDED, data, write)

    def stop(self) -> None:
        self._is_stopping = True
        for ask in self._asks.values():
            ask.waiting.cancel()

    def record_decision(self, action: Action, decision: Decision, reason: str) -> None:
        """For one that no person was asked about."""
        self._events.record(EventType.PERMISSION_DECIDED, {**action, "decision": decision, "reason": reason})
