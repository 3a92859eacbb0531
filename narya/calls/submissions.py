"""Calls that are submitted over the API, and whose outcome is fetched later."""

from collections.abc import Mapping
from contextlib import suppress
from math import inf
from typing import Any, cast
from uuid import uuid4

import trio

from narya.calls.call import Call
from narya.calls.callers import Caller, Recipient
from narya.calls.path import CallPath
from narya.conversion import converter
from narya.errors import NaryaError, Problem
from narya.masking import Secrets
from narya.model import CallStatus, Error, JsonObject, ToolCall
from narya.store.database import Store
from narya.store.tool_calls import KEEP_SECONDS, drop_old_calls, load_call, save_call
from narya.wire.codec import Fields, Raw, decode, encode
from narya.wire.protocol import describe_error

_RETRY_SECONDS = 1
_TIDY_SECONDS = 60
_INTERRUPTED = NaryaError(
    Problem.OUTCOME_UNKNOWN, "The host stopped before it had saved the call's outcome. The call may have run."
)


class _Submission(Recipient):
    call: Call

    def __init__(self, server: str, secrets: Secrets, unsaved: trio.MemorySendChannel["_Submission"]) -> None:
        self.id = str(uuid4())
        self.status = CallStatus.PENDING
        self.outcome: bytes | None = None
        self.ended = trio.Event()
        self._server, self._secrets, self._unsaved = server, secrets, unsaved

    def on_result(self, result: Raw | Fields) -> None:
        self.end(CallStatus.SUCCEEDED, encode(result))

    def on_error(self, error: Mapping[str, Any]) -> None:
        message = self._secrets.mask(f'Server "{self._server}" answered: {describe_error(error)}')
        self.on_failure(NaryaError(Problem.SERVER_ERROR, message))

    def on_failure(self, error: NaryaError) -> None:
        self.end(CallStatus.FAILED, encode(converter.unstructure(Error.of(error))))

    def end(self, status: CallStatus, outcome: bytes | None) -> None:
        self.status, self.outcome = status, outcome
        self.ended.set()
        self._unsaved.send_nowait(self)


class Submissions:
    """A call is in the store before it is accepted. Its outcome stays in memory until that is there too."""

    def __init__(self, path: CallPath, store: Store, secrets: Secrets) -> None:
        self._path, self._store, self._secrets = path, store, secrets
        self._caller = Caller("api")
        self._live: dict[str, _Submission] = {}
        self._to_save, self._unsaved = trio.open_memory_channel[_Submission](inf)

    async def submit(self, server: str, tool: str, arguments: Raw) -> str:
        submission = _Submission(server, self._secrets, self._to_save)
        submission.call = self._path.admit(
            self._caller,
            self._path.resolve(self._caller, server),
            "tools/call",
            {"name": tool, "arguments": arguments},
            submission,
        )
        try:
            await save_call(self._store, submission.id, submission.status)
        except BaseException:
            submission.call.cancel("it was not accepted")
            raise
        self._live[submission.id] = submission
        submission.call.start()
        return submission.id

    async def get(self, call_id: str, wait: float = 0) -> ToolCall:
        if submission := self._live.get(call_id):
            with trio.move_on_after(wait):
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
        elif submission.status is CallStatus.PENDING:
            submission.call.cancel("the caller cancelled it")
            submission.end(CallStatus.CANCELLED, None)

    async def keep_saved(self) -> None:
        tidy_at = -inf
        try:
            async for submission in self._unsaved:
                try:
                    await self._save(submission)
                    if trio.current_time() >= tidy_at:
                        tidy_at = trio.current_time() + _TIDY_SECONDS
                        await drop_old_calls(self._store)
                except NaryaError:
                    self._to_save.send_nowait(submission)
                    await trio.sleep(_RETRY_SECONDS)
        finally:
            with trio.CancelScope(shield=True), suppress(NaryaError):
                for submission in [each for each in self._live.values() if each.ended.is_set()]:
                    await self._save(submission)

    async def _save(self, submission: _Submission) -> None:
        await save_call(self._store, submission.id, submission.status, submission.outcome)
        self._live.pop(submission.id, None)


def _describe(call_id: str, status: CallStatus, outcome: bytes | None) -> ToolCall:
    if outcome is None:
        return ToolCall(id=call_id, status=status)
    if status is CallStatus.SUCCEEDED:
        return ToolCall(id=call_id, status=status, result=cast(JsonObject, Raw(outcome)))
    return ToolCall(id=call_id, status=status, error=converter.structure(decode(outcome), Error))
