"""Asking a modern agent a question.

It gets the question as an `input_required` result, and answers by repeating its request. The call stays in
the host meanwhile, so its rounds are one call, whichever era its server speaks.
"""

from collections.abc import Callable, Mapping, Sequence
from secrets import token_urlsafe
from typing import Any

import trio

from narya.calls.callers import Question, Recipient
from narya.errors import NaryaError
from narya.gateway import eras
from narya.gateway.eras import ProtocolError
from narya.gateway.exchange import Exchange
from narya.tasks import Tasks
from narya.wire import protocol
from narya.wire.codec import Fields, Raw, decode_fields, is_object


class _Pause(Recipient):
    """Holds what comes for a call while the agent has no request open for it."""

    def __init__(self, last: Exchange, questions: Sequence[Question]) -> None:
        assert last.call
        self.last, self.call, self.questions = last, last.call, list(questions)
        self.outcome: Callable[[Exchange], None] | None = None
        self.expiry = trio.move_on_after(last.call.timeout)

    def on_result(self, result: Raw | Fields) -> None:
        self.outcome = lambda exchange: exchange.on_result(result)

    def on_error(self, error: Mapping[str, Any]) -> None:
        self.outcome = lambda exchange: exchange.on_error(error)

    def on_failure(self, error: NaryaError) -> None:
        self.outcome = lambda exchange: exchange.on_failure(error)

    def on_questions(self, questions: Sequence[Question]) -> None:
        self.questions += questions


class Rounds:
    """For the whole host, since over HTTP nothing but the state ties one request to the next."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._paused: dict[str, _Pause] = {}

    def pause(self, exchange: Exchange, questions: Sequence[Question]) -> None:
        state = token_urlsafe(24)
        pause = self._paused[state] = _Pause(exchange, questions)
        pause.call.recipient = pause
        self._tasks.start_soon(self._expire, state, pause)
        requests = {q.key: {"method": q.method, "params": eras.question_params(q, True)} for q in questions}
        exchange.answer({"resultType": "input_required", "inputRequests": requests, "requestState": state})

    def resume(self, exchange: Exchange) -> None:
        state = exchange.text("requestState")
        pause = self._paused.get(state)
        if pause is None or not _continues(exchange, pause.last):
            message = (
                "This requestState is unknown or has expired. The call has ended; it may have done some work."
            )
            raise ProtocolError(protocol.INVALID_PARAMS, message)
        given = exchange.params.get("inputResponses", Raw(b"{}"))
        responses = decode_fields(given) if is_object(given) else None
        if responses is None or not all(map(is_object, responses.values())):
            raise ProtocolError(protocol.INVALID_PARAMS, "inputResponses must be an object of objects")
        del self._paused[state]
        pause.expiry.cancel()
        exchange.call, exchange.adapt, exchange.is_indirect = (
            pause.call,
            pause.last.adapt,
            pause.last.is_indirect,
        )
        pause.call.recipient = exchange
        for question in pause.questions:
            if question.key in responses:
                question.answer(responses[question.key])
        if pause.outcome:
            pause.outcome(exchange)
        elif unanswered := [question for question in pause.questions if question.key not in responses]:
            self.pause(exchange, unanswered)

    def abandon(self, agent: object) -> None:
        for pause in self._paused.values():
            if pause.last.agent is agent:
                pause.expiry.cancel()

    async def _expire(self, state: str, pause: _Pause) -> None:
        try:
            with pause.expiry:
                await trio.sleep_forever()
        finally:
            if self._paused.pop(state, None):
                pause.call.cancel("nobody answered its question")


def _continues(exchange: Exchange, last: Exchange) -> bool:
    same_agent = exchange.agent is last.agent or (exchange.agent.is_stateless and last.agent.is_stateless)
    same_target = all(
        (key in last.params) == (key in exchange.params)
        and (key not in last.params or exchange.text(key) == last.text(key))
        for key in ("name", "uri")
    )
    return same_agent and same_target and exchange.method == last.method
