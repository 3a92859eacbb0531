"""Calls that are submitted over the API, and whose outcome is fetched later."""

import sqlite3
from contextlib import suppress
from math import inf
from typing import cast
from uuid import uuid4

import trio

from narya._util.tasks import Tasks
from narya.errors import NaryaError, Problem
from narya.model import CallStatus, Error, JsonObject, ToolCall
from narya.model.conversion import converter
from narya.store.database import Store
from narya.store.tool_calls import KEEP_SECONDS, drop_old_calls, load_call, save_call
from narya.tools import call_path as path
from narya.tools.caller import Caller, CallerContext
from narya.tools.source import ToolSources
from narya.wire.codec import Raw, decode, encode

_RETRY_SECONDS = 1
_TIDY_SECONDS = 60
_WAIT_FOR_ATTACHED_CALLER = 120
_WAIT_AT_A_STOP = 0.5
_LARGE_OUTCOME = 64 * 1024
_INTERRUPTED = NaryaError(
    Problem.OUTCOME_UNKNOWN, "The host stopped before it had saved the call's outcome. The call may have run."
)
_BUG = NaryaError(Problem.INTERNAL, "Narya failed, and the call may have run. The cause is in its host.log.")


class _Submission:
    def __init__(self, call: path.ToolCall, is_attached: bool) -> None:
        self.id = call.id = str(uuid4())
        self.call, self.is_attached = call, is_attached
        self.status = CallStatus.PENDING
        self.outcome: bytes | None = None
        # This is shielded, so that a call which ends with the host fails with the true cause. See `stop`.
        self.running = trio.CancelScope(shield=True)
        if is_attached:
            self.running.deadline = trio.current_time() + _WAIT_FOR_ATTACHED_CALLER
        self.was_waited_for = trio.Event()
        # Set once the store has taken its outcome, or has refused it.
        self.ended = trio.Event()

    def fail(self, error: NaryaError) -> None:
        self.status, self.outcome = CallStatus.FAILED, encode(converter.unstructure(Error.of(error)))

    def save(self, db: sqlite3.Connection) -> None:
        save_call(db, self.id, self.status, self.outcome)


class Submissions:
    """A call is in the store before it is accepted. Its outcome stays in memory until that is there too."""

    def __init__(self, tool_path: path.ToolPath, sources: ToolSources, store: Store, tasks: Tasks) -> None:
        self._path, self._sources, self._store, self._tasks = tool_path, sources, store, tasks
        self._in_flight: set[object] = set()
        self._live: dict[str, _Submission] = {}

    async def submit(
        self, server: str, tool: str, arguments: Raw, context: CallerContext, *, is_attached: bool
    ) -> str:
        caller, call = Caller("api", is_transient=True, context=context, in_flight=self._in_flight), None
        try:
            call = path.ToolCall(self._path, caller, self._sources.resolve(caller, server), tool, arguments)
            submission = _Submission(call, is_attached)
            await self._path.events.write_now(submission.save)
        except BaseException:
            if call:
                call.discard()
            self._sources.release(caller)
            raise
        self._live[submission.id] = submission
        self._tasks.start_soon(self._run_and_save, submission)
        return submission.id

    async def get(self, call_id: str, wait: float = 0) -> ToolCall:
        if submission := self._live.get(call_id):
            if wait and not submission.was_waited_for.is_set():
                submission.running.deadline = inf
                submission.was_waited_for.set()
            try:
                with trio.move_on_after(wait):
                    await submission.ended.wait()
            except trio.Cancelled:
                if submission.is_attached:
                    submission.running.cancel()
                raise
            if submission.status is not CallStatus.PENDING:
                await submission.ended.wait()
            return _describe(call_id, submission.status, submission.outcome)
        saved = await load_call(self._store, call_id)
        if saved is None:
            message = f'No call has the id "{call_id}". Outcomes are kept for {KEEP_SECONDS // 3600} hours.'
            raise NaryaError(Problem.UNKNOWN_CALL, message)
        if saved[0] is CallStatus.PENDING:
            return ToolCall(id=call_id, status=CallStatus.FAILED, error=Error.of(_INTERRUPTED))
        return _describe(call_id, *saved)

    async def cancel(self, call_id: str) -> None:
        if submission := self._live.get(call_id):
            submission.running.cancel()
            await submission.ended.wait()
        else:
            await self.get(call_id)

    def stop(self) -> None:
        """Sources and asks that stop with the host get a moment to fail their calls, with the true cause."""
        for submission in self._live.values():
            submission.running.deadline = trio.current_time() + _WAIT_AT_A_STOP

    async def keep_tidy(self) -> None:
        while True:
            with suppress(NaryaError):
                await drop_old_calls(self._store)
            await trio.sleep(_TIDY_SECONDS)

    async def _run_and_save(self, submission: _Submission) -> None:
        await self._run(submission)
        self._sources.release(submission.call.caller)
        # A small outcome goes with its record, so that a crash cannot keep one and lose the other. A large
        # one is written apart, or a nearly full disk that has no room for it would stop the whole log.
        events, is_large = self._path.events, len(submission.outcome or b"") > _LARGE_OUTCOME
        if not is_large:
            events.along_with_records(f"outcome of {submission.id}", submission.save)
        while True:
            with trio.CancelScope(shield=True), suppress(NaryaError):
                await events.flush()
                if is_large:
                    await self._store.write(submission.save)
                del self._live[submission.id]
            submission.ended.set()
            if submission.id not in self._live:
                return
            await trio.sleep(_RETRY_SECONDS)

    async def _run(self, submission: _Submission) -> None:
        call = submission.call
        try:
            with submission.running:
                if submission.is_attached and call.needs_approval:
                    # Its caller may already be gone, and a person must not approve a call that nobody wants.
                    await submission.was_waited_for.wait()
                submission.outcome, submission.status = bytes(await call.run()), CallStatus.SUCCEEDED
        except NaryaError as error:
            submission.fail(error)
        except Exception:
            self._tasks.log.exception("Unexpected error in a call to %r", call.tool)
            submission.fail(_BUG)
        if submission.status is CallStatus.PENDING:
            call.cancel()
            submission.status = CallStatus.CANCELLED


def _describe(call_id: str, status: CallStatus, outcome: bytes | None) -> ToolCall:
    if outcome is None:
        return ToolCall(id=call_id, status=status)
    if status is CallStatus.SUCCEEDED:
        return ToolCall(id=call_id, status=status, result=cast(JsonObject, Raw(outcome)))
    return ToolCall(id=call_id, status=status, error=converter.structure(decode(outcome), Error))
