"""Showing one session in the editor as it happens, whichever client gives it work."""

import asyncio
import os
from collections.abc import Coroutine, Iterable, Mapping
from contextlib import suppress
from typing import Any

import acp

from narya.acp import choices
from narya.acp.asks import put_to_person
from narya.acp.view import Update, View, note
from narya.client.asynchronous import AsyncClient
from narya.client.base import RECONNECT_PAUSE, next_page
from narya.errors import NaryaError
from narya.model import Session
from narya.operations import ListMessages, QueryModels
from narya.wire.codec import decode

_CHANGE_THE_STATE = ("session.updated", "turn.started", "turn.finished")


class Follower:
    def __init__(self, editor: acp.Client, host: AsyncClient, session: Session) -> None:
        """`host` must not start one, or a host that a person stopped would come back unasked."""
        self._editor, self.host, self._session = editor, host, session
        self.view = View(session.lane_id, session.working_directory)
        self.models: list[str] = []
        # The editor's own turns. Each event is set once all of its turn has been shown.
        self.turns: dict[str, asyncio.Event] = {}
        # Those whose end the editor was told of before their last event came.
        self.reported: set[str] = set()
        # Held while a message is sent, so that no event of its turn is taken for another client's.
        self.submitting = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        # The turn of each ask that the editor was sent, and the task that waits for its answer.
        self._asks: dict[str, tuple[str | None, asyncio.Task[None]]] = {}
        self._state: dict[type, Update] = {}
        self._showing_state = asyncio.Lock()

    async def start(self, *, replays: bool) -> None:
        # Following from before the history is read leaves no gap, and the view drops what comes twice.
        (newest,) = (await self.host.records(limit=1)).items
        is_busy = self._session.status != "idle"
        if replays or is_busy:
            # Even if it is not sent, the history has the calls that are under way.
            await self._replay(self._session.lane_id, is_sent=replays)
        if is_busy:
            async for lane in self.host.all_lanes(self._session.id):
                if lane.kind == "subagent" and lane.status in ("running", "waiting"):
                    self.view.subagents[lane.id] = lane.agent
                    await self._replay(lane.id, is_sent=replays)
        # Each of these first waits for the host, so the editor has the session's id before any update.
        for work in (self._follow(newest.id), self._list_models(), self._list_commands(), self._put_asks()):
            self._start_task(work)

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        for shown in self.turns.values():
            shown.set()

    async def send(self, updates: Iterable[Update]) -> None:
        for update in updates:
            await self._editor.session_update(self._session.id, update)

    def withdraw_asks(self, turn_id: str | None = None) -> None:
        """By default, those of every turn."""
        for ask_id in [key for key, (turn, _) in self._asks.items() if turn_id in (None, turn)]:
            self._asks.pop(ask_id)[1].cancel()

    async def _replay(self, lane_id: str, *, is_sent: bool) -> None:
        operation = ListMessages(self._session.id, lane_id)
        while operation:
            page = decode(await self.host.fetch(operation))
            updates = [update for each in page["items"] for update in self.view.of_message(each)]
            await self.send(updates if is_sent else ())
            operation = next_page(operation, page.get("nextCursor"))

    async def _follow(self, last_id: str) -> None:
        while True:
            with suppress(NaryaError):
                async for event in self.host.events(session=self._session.id, last_event_id=last_id):
                    last_id = event.id
                    async with self.submitting:
                        pass
                    await self.send(self.view.of_event(event.type, event.data))
                    if self.view.shows(event.data.get("laneId")):
                        await self._act_on(event.type, event.data)
            await asyncio.sleep(RECONNECT_PAUSE)

    async def _act_on(self, kind: str, data: Mapping[str, Any]) -> None:
        with suppress(NaryaError):
            if kind == "permission.asked":
                await self._put_asks()
            elif kind == "permission.decided" and data.get("id") in self._asks:
                self._asks.pop(data["id"])[1].cancel()
            elif kind in _CHANGE_THE_STATE or data.get("origin") == "model":
                await self._show_state()
        if kind == "turn.finished":
            # After a crash of the host, no record says that the turn's asks are over.
            self.withdraw_asks(data["turnId"])
            self._start_task(self._list_commands())
            if shown := self.turns.get(data["turnId"]):
                shown.set()
            elif "error" in data and data["turnId"] not in self.reported:
                await self.send([note(data["error"]["message"])])

    async def _put_asks(self) -> None:
        """One whose call has not been shown yet is put when its own event comes."""
        async for ask in self.host.all_permissions():
            if ask.id not in self._asks and (call := self.view.call(str(ask.lane_id), str(ask.call_id))):
                asking = put_to_person(
                    self._editor, self.host, ask, call, is_editors=ask.turn_id in self.turns
                )
                self._asks[ask.id] = ask.turn_id, self._start_task(asking)

    async def _list_models(self) -> None:
        """Providers may be slow to answer, so the session does not wait for this."""
        operation = QueryModels(limit=10_000, environment=dict(os.environ))
        self.models = [each.id async for each in self.host.items(operation)]
        await self._show_state()

    async def _list_commands(self) -> None:
        ladder = [
            each async for each in self.host.all_ladder_entries(directory=self._session.working_directory)
        ]
        await self._send_if_changed(choices.commands(ladder))

    async def _show_state(self) -> None:
        # An older state must not overtake a newer one.
        async with self._showing_state:
            for update in choices.state(await self.host.session(self._session.id), self.models):
                await self._send_if_changed(update)

    async def _send_if_changed(self, update: Update) -> None:
        if self._state.get(type(update)) != update:
            self._state[type(update)] = update
            await self.send([update])

    def _start_task(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_done)
        return task

    def _on_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        # The editor or the host may go away at any time, and an ask may have been decided elsewhere.
        with suppress(asyncio.CancelledError, ConnectionError, NaryaError):
            task.result()
