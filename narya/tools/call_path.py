"""The path that every tool call takes, whoever makes it: check, permit, run, count, record."""

from collections.abc import Callable, Collection, Mapping

import trio
from attrs import frozen

from narya._util.text import shorten, suggestion
from narya.errors import NaryaError, Problem
from narya.events.log import EventLog
from narya.model import EventType
from narya.permissions.asks import Action, Answer, Permissions, Prompt, arguments_to_show
from narya.permissions.rules import is_denied, needs_approval
from narya.tools.caller import Caller
from narya.tools.counts import CallCounts
from narya.tools.source import Tool, ToolSource
from narya.wire.codec import Fields, Raw, encode

_TRUE = Raw(b"true")
# A caller chooses both names, and a record must stay small.
_LONGEST_RECORDED_NAME = 256


@frozen
class ToolPath:
    permissions: Permissions
    counts: CallCounts
    events: EventLog


class ToolCall:
    """One call's rules and records.

    Most callers await `run`. The MCP relay takes the same steps from callbacks, since a task for each call
    would double its cost: `wait_for_approval` if `needs_approval`, and then `succeed`, `fail` or `cancel`.
    """

    # Only a model's call has one, and one that was submitted over the API.
    id: str | None = None
    # A front's own condition, checked each time that the call is about to be sent.
    check: Callable[[], None] | None = None
    _approved_for: object = None
    _was_sent = False
    _on_progress: Callable[[Fields], None] | None = None

    def __init__(
        self,
        path: ToolPath,
        caller: Caller,
        source: ToolSource,
        tool: str,
        arguments: Raw,
        read_only: bool = False,
    ) -> None:
        """Raises `NaryaError` for what can be refused at once. Otherwise the call must be ended."""
        self.caller, self.tool, self.arguments = caller, tool, arguments
        self._path, self._source, self._read_only = path, source, read_only
        self._check_tool(source.tools)
        caller.begin(self)
        self._began = trio.current_time()

    @property
    def needs_approval(self) -> bool:
        config = self._source.config
        return config.has_rules and needs_approval(config, self.tool, self.caller.obeys_imported_rules)

    async def run(self, on_progress: Callable[[Fields], None] | None = None) -> Raw:
        """The result, which may have `isError`. Raises `NaryaError`. Cancelling this cancels the call."""
        self._on_progress = on_progress
        try:
            if self.needs_approval:
                await self.wait_for_approval()
            fields = await self._source.call(self)
            result = Raw(encode(fields))
            self.succeed(fields, len(result))
            return result
        except NaryaError as error:
            self.fail(error)
            raise
        finally:
            self.cancel()

    async def wait_for_approval(
        self, prompt: Prompt | None = None, other_parameters: Collection[str] = ()
    ) -> None:
        """Raises NRY-1014 unless a person approves."""
        try:
            arguments = arguments_to_show(self.arguments, other_parameters)
        except ValueError as cause:
            raise self._not_approved(
                f"it cannot be shown to a person as it would run, since {cause}"
            ) from None
        identity = self._source.identity
        if not (answer := await self._ask(arguments, prompt)).is_allowed:
            raise self._not_approved(answer.reason)
        self._approved_for = identity

    def check_before_sending(self, tools: Mapping[str, Tool]) -> None:
        config = self._source.config
        if not self.caller.may_use(config):
            raise NaryaError(Problem.DENIED, f'Server "{config.name}" is no longer offered here.')
        self._check_tool(tools)
        if self.check:
            self.check()
        if self.needs_approval and not self._was_sent and self._approved_for != self._source.identity:
            raise self._not_approved("the config changed while it waited. Call it again")

    def on_sent(self) -> None:
        if not self._was_sent:
            self._was_sent = True
            self._path.counts.add(self._source.config.name)

    def on_progress(self, params: Fields) -> None:
        if self._on_progress:
            self._on_progress(params)

    def succeed(self, result: Fields, size: int) -> None:
        self._end("tool-error" if result.get("isError") == _TRUE else "succeeded", size)

    def fail(self, error: NaryaError) -> None:
        self._end("denied" if error.problem is Problem.DENIED else "failed", code=error.code)

    def cancel(self) -> None:
        self._end("cancelled")

    def discard(self) -> None:
        """End a call that was never accepted, and so leaves no record."""
        self.caller.in_flight.discard(self)

    async def _ask(self, arguments: Raw, prompt: Prompt | None) -> Answer:
        return await self._path.permissions.ask(self._action(), arguments, prompt)

    def _check_tool(self, tools: Mapping[str, Tool] | None) -> None:
        config, name, with_imported = self._source.config, self.tool, self.caller.obeys_imported_rules
        if config.has_rules and is_denied(config, name, with_imported):
            self._path.permissions.record_decision(self._action(), "deny", "a rule denies it")
            raise NaryaError(Problem.DENIED, f'The user\'s rules deny "{name}" on server "{config.name}".')
        if tools is None:
            return
        if name not in tools:
            nearest = suggestion(
                name, (other for other in tools if not is_denied(config, other, with_imported))
            )
            raise NaryaError(Problem.UNKNOWN_TOOL, f'Server "{config.name}" has no tool "{name}"{nearest}.')
        if self._read_only and not tools[name].is_read_only:
            message = f'Server "{config.name}" does not mark "{name}" as read-only. Use call_tool.'
            raise NaryaError(Problem.DENIED, message)

    def _not_approved(self, why: str) -> NaryaError:
        # It gives neither the ask's id nor the command, or a model with a shell would approve its own call.
        return NaryaError(
            Problem.DENIED, f'"{self.tool}" needs the user\'s approval, and was not run: {why}.'
        )

    def _action(self) -> Action:
        action: Action = {
            "server": self._source.config.name,
            "tool": shorten(self.tool, _LONGEST_RECORDED_NAME),
            "caller": shorten(self.caller.name, _LONGEST_RECORDED_NAME),
        }
        if directory := self.caller.context.directory:
            action["directory"] = directory
        if self.id:
            action["callId"] = self.id
        return action

    def _end(self, outcome: str, size: int = 0, code: str | None = None) -> None:
        """Only the first end counts. Its reason is not recorded, since that may quote the arguments."""
        if self in self.caller.in_flight:
            self.caller.in_flight.remove(self)
            data = {
                **self._action(),
                "outcome": outcome,
                "durationMs": round((trio.current_time() - self._began) * 1000, 2),
                "argumentBytes": len(self.arguments),
                "resultBytes": size,
            }
            if code:
                data["code"] = code
            self._path.events.record(EventType.CALL_FINISHED, data)
