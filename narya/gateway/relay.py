"""Having a server answer an agent's request. Nothing here starts a task, unless a call needs approval."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import trio
from attrs import frozen

from narya._util.tasks import Tasks
from narya.errors import NaryaError
from narya.gateway import eras
from narya.gateway.approval import prompt_in_agent
from narya.gateway.exchange import Exchange
from narya.gateway.questions import DirectQuestions, Rounds
from narya.tools.call_path import ToolCall
from narya.tools.caller import Caller
from narya.tools.source import SourceError
from narya.toolservers.instance import ToolServer
from narya.toolservers.protocol.questions import Question
from narya.toolservers.request import ServerRequest
from narya.wire import protocol
from narya.wire.codec import Fields, Raw

Adapter: TypeAlias = Callable[[Raw | Fields], Raw | Fields]


@frozen
class RelayContext:
    """What all of one agent's relays share."""

    caller: Caller
    tasks: Tasks
    questions: DirectQuestions
    rounds: Rounds


class Relay(ServerRequest):
    # What the merged endpoint does with a result before it is sent.
    adapt: Adapter | None = None
    _approval: trio.CancelScope | None = None
    # A modern agent has no request open between two rounds, so what comes meanwhile is kept for its next.
    _outcome: Callable[[], None] | None = None
    _unanswered: Sequence[Question] = ()

    def __init__(
        self,
        context: RelayContext,
        exchange: Exchange,
        server: ToolServer,
        params: dict[str, Any],
        call: ToolCall | None,
        absent_servers: Callable[[object], str],
    ) -> None:
        # Tasks are not advertised, and one that was started could never be fetched.
        params.pop("task", None)
        meta = eras.meta_for_server(exchange.meta)
        super().__init__(server, context.caller, exchange.method, params, call, exchange.features, meta)
        self._context, self._exchange, self._absent_servers = context, exchange, absent_servers
        self._tool_call = call
        if call is None:
            context.caller.begin(self)
        exchange.on_cancel.append(self.cancel)

    def start(self) -> None:
        if self._tool_call and self._tool_call.needs_approval:
            self._approval = trio.CancelScope()
            self._context.tasks.start_soon(self._send_when_approved, self._tool_call, self._approval)
        else:
            self.send()

    def cancel(self, reason: str) -> None:
        if self._tool_call:
            self._tool_call.cancel()
        if self._approval:
            self._approval.cancel()
        self._context.caller.in_flight.discard(self)
        super().cancel(reason)
        self._tool_call, self._exchange.params = None, {}

    def deliver_result(self, text: Raw, fields: Fields) -> None:
        # The reply goes first, so that the agent does not wait for the record.
        if self._exchange.is_open:
            self._answer_with(fields if self.is_modern else text)
        else:
            self._outcome = partial(self._answer_with, fields if self.is_modern else text)
        if self._tool_call:
            self._tool_call.succeed(fields, len(text))
        else:
            self._context.caller.in_flight.discard(self)

    def deliver_failure(self, error: NaryaError) -> None:
        if self._tool_call:
            self._tool_call.fail(error)
        self._context.caller.in_flight.discard(self)
        self._outcome = partial(self._fail_with, error)
        if self._exchange.is_open:
            self._outcome()

    def deliver_progress(self, params: Fields) -> None:
        if self._exchange.is_open and (token := self._exchange.meta.get("progressToken")):
            self._exchange.send(
                protocol.notification("notifications/progress", {**params, "progressToken": token})
            )

    def deliver_notice(self, method: str, params: Fields) -> None:
        if self._exchange.is_open and eras.wants_notice(method, params, self._exchange.features):
            self._exchange.send(protocol.notification(method, params))

    def deliver_questions(self, questions: Sequence[Question]) -> None:
        exchange, context = self._exchange, self._context
        if not exchange.features.is_modern:
            for question in questions:
                context.questions.ask(question, exchange)
            return
        self._unanswered = [*self._unanswered, *questions]
        if exchange.is_open:
            context.rounds.pause(
                context.caller, exchange, self._unanswered, self.timeout, self._resume, self.cancel
            )

    def _resume(self, exchange: Exchange, responses: Mapping[str, Raw]) -> None:
        exchange.is_indirect, self._exchange = self._exchange.is_indirect, exchange
        exchange.on_cancel.append(self.cancel)
        questions, self._unanswered = self._unanswered, ()
        for question in questions:
            if question.key in responses:
                question.answer(responses[question.key])
        if self._outcome:
            self._outcome()
        elif unanswered := [question for question in questions if question.requests]:
            self.deliver_questions(unanswered)

    async def _send_when_approved(self, call: ToolCall, scope: trio.CancelScope) -> None:
        try:
            with scope:
                prompt = partial(prompt_in_agent, self, self._features)
                await call.wait_for_approval(prompt, self._params.keys() - {"name", "arguments"})
        except NaryaError as error:
            self.on_failure(error)
        except Exception:
            self.fail_after_bug()
        else:
            if not scope.cancel_called:
                self.send()

    def _answer_with(self, result: Raw | Fields) -> None:
        exchange, features = self._exchange, self._exchange.features
        translated = eras.relayed_result(
            self.method, self.adapt(result) if self.adapt else result, features.is_modern
        )
        if features.revision < eras.WITH_ALL_CONTENT and self.method in ("tools/call", "prompts/get"):
            translated = eras.with_older_content(translated, features.revision)
        exchange.reply(protocol.result_reply(exchange.id, translated))

    def _fail_with(self, error: NaryaError) -> None:
        exchange, to_modern = self._exchange, self._exchange.features.is_modern
        if not isinstance(error, SourceError):
            exchange.fail(error, partial(self._absent_servers, self.server))
            return
        relayed = eras.relayed_error(
            self.method, error.error, from_modern=self.is_modern, to_modern=to_modern
        )
        if to_modern and self.method == "tools/call" and error.error.get("code") == eras.VISIT_REQUIRED:
            # It goes as a result, because many agents show a model nothing of a protocol error.
            exchange.answer_in_text(relayed["message"], is_error=True)
        else:
            exchange.refuse(relayed)
