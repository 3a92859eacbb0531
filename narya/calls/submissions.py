"""Calls that are submitted over the API, and whose outcome is fetched later."""

import sqlite3
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any, cast
from uuid import uuid4

import trio

from narya.calls.call import Call
from narya.calls.callers import Caller, Recipient
from narya.calls.path import CallPath
from narya.conversion import converter
from narya.errors import NaryaError, Problem
from narya.model import CallStatus, Error, JsonObject, ToolCall
from narya.store.database import Store
from narya.store.tool_calls import KEEP_SECONDS, drop_old_calls, load_call, save_call
from narya.toolservers.launch import CallerContext
from narya.wire.codec import Fields, Raw, decode, encode
from narya.wire.protocol import describe_error

_RETRY_SECONDS = 1
_TIDY_SECONDS = 60
_WAIT_FOR_CLAIM = 60
_LARGE_OUTCOME = 64 * 1024
_INTERRUPTED = NaryaError(
    Problem.OUTCOME_UNKNOWN, "The host stopped before it had saved the call's outcome. The call may have run."
)


class _Submission(Recipient):
    call: Call
    is_attached: bool

    def __init__(self, server: str, on_ended: Callable[["_Submission"], None]) -> None:
        self.id = str(uuid4())
        self.status = CallStatus.PENDING
        self.outcome: bytes | None = None
        # Set once the store has taken its outcome, or has refused it.
        self.ended = trio.Event()
        self._server, self._on_ended = server, on_ended

    def on_result(self, result: Raw | Fields) -> None:
        self.end(CallStatus.SUCCEEDED, encode(result))

    def on_error(self, error: Mapping[str, Any]) -> None:
        message = f'Server "{self._server}" answered: {describe_error(error)}'
        self.on_failure(NaryaError(Problem.SERVER_ERROR, message))

    def on_failure(self, error: NaryaError) -> None:
        self.end(CallStatus.FAILED, encode(converter.unstructure(Error.of(error))))

    def cancel(self, reason: str) -> None:
        if self.status is CallStatus.PENDING:
            self.call.cancel(reason)
            self.end(CallStatus.CANCELLED, None)

    def end(self, status: CallStatus, outcome: bytes | None) -> None:
        self.status, self.outcome = status, outcome
        self._on_ended(self)

    @property
    def is_large(self) -> bool:
        return len(self.outcome or b"") > _LARGE_OUTCOME

    def save(self, db: sqlite3.Connection) -> None:
        save_call(db, self.id, self.status, self.outcome)


class Submissions:
    """A call is in the store before it is accepted. Its outcome stays in memory until that is there too."""

    def __init__(self, path: CallPath, store: Store) -> None:
        self._path, self._store = path, store
        # Scripts count as one client for the limit on calls in flight.
        self._calls: set[Call] = set()
        # Attached calls that nobody has waited for yet. None is put to a person, as its caller may be gone.
        self._unclaimed: dict[_Submission, float] = {}
        self._live: dict[str, _Submission] = {}
        self._unsaved: list[_Submission] = []
        self._has_ended = trio.Event()

    async def submit(
        self, server: str, tool: str, arguments: Raw, context: CallerContext, *, is_attached: bool
    ) -> str:
        caller = Caller("api", is_transient=True, context=context, calls=self._calls)
        submission, params = _Submission(server, self._on_ended), {"name": tool, "arguments": arguments}
        with ExitStack() as on_refusal:
            on_refusal.callback(self._path.fleet.release, caller)
            instance = self._path.resolve(caller, server)
            submission.call = self._path.admit(caller, instance, "tools/call", params, submission)
            on_refusal.callback(submission.call.cancel, "it was not accepted")
            submission.call.id, submission.is_attached = submission.id, is_attached
            try:
                await self._path.events.check_store()
                await self._store.write(submission.save)
            except NaryaError as error:
                self._path.events.on_refused(error)
                raise
            on_refusal.pop_all()
        self._live[submission.id] = submission
        if is_attached:
            self._unclaimed[submission] = trio.current_time() + _WAIT_FOR_CLAIM
        if not (is_attached and submission.call.needs_approval):
            submission.call.start()
        return submission.id

    async def get(self, call_id: str, wait: float = 0) -> ToolCall:
        if submission := self._live.get(call_id):
            if wait and submission in self._unclaimed:
                del self._unclaimed[submission]
                if not submission.call.has_started:
                    submission.call.start()
            try:
                with trio.move_on_after(wait):
                    await submission.ended.wait()
            except trio.Cancelled:
                if submission.is_attached:
                    submission.cancel("its caller left")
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
        submission = self._live.get(call_id)
        if submission is None:
            await self.get(call_id)
        else:
            submission.cancel("the caller cancelled it")
            await submission.ended.wait()

    async def keep_saved(self) -> None:
        tidy_at = trio.current_time()
        while True:
            with trio.move_on_at(trio.current_time() + _RETRY_SECONDS if self._unsaved else tidy_at):
                await self._has_ended.wait()
            self._has_ended = trio.Event()
            await self.save_ended()
            if trio.current_time() >= tidy_at:
                tidy_at = trio.current_time() + _TIDY_SECONDS
                for submission, deadline in list(self._unclaimed.items()):
                    if deadline < trio.current_time():
                        submission.cancel("nobody waited for it")
                with suppress(NaryaError):
                    await drop_old_calls(self._store)

    async def save_ended(self) -> None:
        batch = list(self._unsaved)
        with suppress(NaryaError):
            if batch:
                await self._path.events.flush()
            for submission in sorted(batch, key=lambda each: len(each.outcome or b"")):
                if submission.is_large:
                    await self._store.write(submission.save)
                self._unsaved.remove(submission)
                del self._live[submission.id]
        for submission in batch:
            submission.ended.set()

    def _on_ended(self, submission: _Submission) -> None:
        self._unclaimed.pop(submission, None)
        self._path.fleet.release(submission.call.caller)
        # With its record, so that a crash cannot keep one and lose the other. But one that a nearly full disk
        # has no room for must not stop the whole log.
        if not submission.is_large:
            self._path.events.along_with_records(f"outcome of {submission.id}", submission.save)
        self._unsaved.append(submission)
        self._has_ended.set()


def _describe(call_id: str, status: CallStatus, outcome: bytes | None) -> ToolCall:
    if outcome is None:
        return ToolCall(id=call_id, status=status)
    if status is CallStatus.SUCCEEDED:
        return ToolCall(id=call_id, status=status, result=cast(JsonObject, Raw(outcome)))
    return ToolCall(id=call_id, status=status, error=converter.structure(decode(outcome), Error))
