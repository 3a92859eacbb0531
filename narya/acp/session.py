"""What an editor does in a session that it has open."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from shlex import quote
from typing import Any, cast
from uuid import uuid4

from acp import schema
from attrs import Factory, define

from narya._util.text import count, printable
from narya.acp import choices
from narya.acp.follower import Follower
from narya.acp.view import note
from narya.cli.transcripts import fenced as fenced
from narya.client.asynchronous import AsyncClient
from narya.client.base import as_exception
from narya.errors import NaryaError, NoHostError, invalid_request
from narya.model import ImagePart, Session, Turn, TurnAccepted
from narya.model.choices import PolicyName
from narya.model.tools import ToolServerEntry
from narya.operations import LONGEST_WAIT

# A turn's last event can be lost, as when the disk is full.
_WAIT_FOR_LAST_EVENT = 10
_HOST_STOPPED = "The host stopped during the turn. Sending a message starts it again."


@define
class OpenSession:
    _host: AsyncClient
    follower: Follower
    _opened_as: Session
    _servers: dict[str, ToolServerEntry]
    # The repositories whose withheld entries the person has been told of, in any session.
    _told_of: set[str]
    # The agent to go back to after planning.
    _agent: str = Factory(lambda self: self._opened_as.agent, takes_self=True)
    _cancels: int = 0

    async def prompt(self, text: str, images: list[ImagePart]) -> schema.StopReason:
        """After a cancel, the protocol allows no answer but `cancelled`, not even an error."""
        cancels = self._cancels
        try:
            reason = await self._carry_out(text, images)
        except NaryaError:
            if self._cancels == cancels:
                raise
            return "cancelled"
        return reason if self._cancels == cancels else "cancelled"

    async def _carry_out(self, text: str, images: list[ImagePart]) -> schema.StopReason:
        session_id, environment = self._opened_as.id, dict(os.environ)
        match text.split(maxsplit=2):
            case ["/undo", *turn]:
                await self._undo(" ".join(turn) or None)
                return "end_turn"
            case ["/compact"]:
                return await self._run(partial(self._host.compact_session, session_id, environment))
            case ["/compact", *_]:
                raise invalid_request({"/compact": "it takes no arguments"})
        options: dict[str, Any] = {"environment": environment, "tool_servers": self._servers}
        return await self._run(
            partial(self._host.submit_message, session_id, text, images=images, key=str(uuid4()), **options)
        )

    async def cancel(self) -> None:
        self._cancels += 1
        self.follower.withdraw_asks()
        # A message that is on its way must arrive first, or its turn would run on.
        async with self.follower.submitting:
            with suppress(NoHostError):
                await self.follower.host.interrupt(self._opened_as.id, self._opened_as.lane_id)

    async def set_mode(self, mode: str) -> Session:
        if mode not in choices.MODES:
            raise invalid_request({"mode": f"expected one of {', '.join(choices.MODES)}"})
        before, order = await self._host.session(self._opened_as.id), list(choices.MODES)
        if before.agent != choices.PLAN:
            self._agent = before.agent
        if mode == choices.PLAN:
            return await self._host.update_session(before.id, agent=choices.PLAN)
        after = await self._host.update_session(before.id, policy=cast(PolicyName, mode))
        if before.agent == choices.PLAN:
            agent = "code" if self._agent == choices.PLAN else self._agent
            after = await self._host.update_session(before.id, agent=agent)
        if order.index(mode) > order.index(before.policy):
            widened = f"From your next message, this session's policy is `{mode}`, and not `{before.policy}`."
            await self.follower.send([note(f"{widened} {choices.MODES[mode]}")])
        return after

    async def _run(self, submit: Callable[[], Awaitable[TurnAccepted]]) -> schema.StopReason:
        follower, cancels = self.follower, self._cancels
        async with follower.submitting:
            await self._tell_of_withheld()
            turn_id = (await submit()).turn_id
            shown = follower.turns[turn_id] = asyncio.Event()
            follower.view.prompted.add(turn_id)
        try:
            while not (turn := await follower.host.turn(turn_id, LONGEST_WAIT)).status.has_ended:
                pass
            with suppress(TimeoutError):
                await asyncio.wait_for(shown.wait(), _WAIT_FOR_LAST_EVENT)
        except NoHostError:
            # A person may have stopped it, so it is not started again only to hear that the turn is over.
            follower.withdraw_asks(turn_id)
            await follower.send([note(_HOST_STOPPED)])
            return "cancelled"
        finally:
            del follower.turns[turn_id]
            if not shown.is_set():
                follower.reported.add(turn_id)
        if self._cancels != cancels:
            return "cancelled"
        reason = _stop_reason(turn)
        if turn.error:
            await follower.send([note(turn.error.message)])
        return reason

    async def _tell_of_withheld(self) -> None:
        [trust] = (await self._host.trust(directory=self._opened_as.working_directory)).items
        if trust.withheld and trust.directory not in self._told_of:
            self._told_of.add(trust.directory)
            command = printable(f"narya trust {quote(trust.directory)}")
            text = (
                "This repository is not trusted, so its skills, commands and agents are withheld "
                f"({trust.withheld:,}). To use them, run:\n\n    {command}"
            )
            await self.follower.send([note(text)])

    async def _undo(self, turn_id: str | None) -> None:
        changes = await self._host.undo(self._opened_as.id, turn_id)
        left = [f"{each.path}: {each.problem}" for each in changes.files if each.problem]
        text = f"Put back {count(len(changes.files) - len(left), 'file')}."
        text += f" To redo, send `/undo {changes.id}`." if changes.id else ""
        text += "\n\nNot put back:\n" + fenced("\n".join(left)) if left else ""
        await self.follower.send([note(text)])


def _stop_reason(turn: Turn) -> schema.StopReason:
    """Raises `NaryaError` for a failure."""
    if not turn.error:
        return "end_turn"
    if turn.status == "interrupted":
        return "cancelled"
    if turn.error.cause == "tokens":
        return "max_tokens"
    if turn.status == "limited":
        return "max_turn_requests"
    if turn.error.cause == "refusal":
        return "refusal"
    raise as_exception(turn.error.code, turn.error.message)
