"""Putting a question to an agent, in the agent's era."""

from collections.abc import Callable, Mapping, Sequence
from secrets import token_hex, token_urlsafe
from typing import NamedTuple

import trio

from narya._util.tasks import Tasks
from narya.gateway import eras
from narya.gateway.eras import ProtocolError
from narya.gateway.exchange import Exchange, Send
from narya.tools.caller import Caller
from narya.toolservers.protocol.questions import Question
from narya.wire import protocol
from narya.wire.codec import Message, Raw, RequestId, decode_fields, is_object

_NO_ANSWER = {"code": protocol.INTERNAL_ERROR, "message": "The agent gave no answer."}
_EXPIRED = "This requestState is unknown or has expired. The call has ended; it may have done some work."


class DirectQuestions:
    """An older agent gets a question as a request, and answers with a reply."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._open: dict[RequestId | None, Question] = {}

    def ask(self, question: Question, exchange: Exchange) -> None:
        # The id is random, since an answer that was meant for an earlier host must match nothing.
        question_id = f"narya-{token_hex(8)}"

        def on_withdrawn() -> None:
            del self._open[question_id]
            params = {"requestId": question_id, "reason": "The server no longer waits for an answer."}
            send = exchange.send if exchange.is_open else self._send
            send(protocol.notification("notifications/cancelled", params))

        self._open[question_id], question.on_withdrawn = question, on_withdrawn
        exchange.send(protocol.request(question_id, question.method, eras.question_params(question, False)))

    def take(self, reply: Message) -> None:
        if question := self._open.pop(reply.id, None):
            if reply.result:
                question.answer(reply.result)
            else:
                question.refuse(reply.error or _NO_ANSWER)


class _Pause(NamedTuple):
    caller: Caller
    last: Exchange
    on_resumed: Callable[[Exchange, Mapping[str, Raw]], None]
    expiry: trio.CancelScope


class Rounds:
    """A modern agent gets questions as an `input_required` result, and answers by repeating its request.

    The call stays in the host meanwhile, so its rounds are one call, whichever era its server speaks. There
    is one of these for the whole host, since over HTTP nothing but the state ties a request to the next.
    """

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._paused: dict[str, _Pause] = {}

    def pause(
        self,
        caller: Caller,
        exchange: Exchange,
        questions: Sequence[Question],
        seconds: float,
        on_resumed: Callable[[Exchange, Mapping[str, Raw]], None],
        on_expired: Callable[[str], None],
    ) -> None:
        state, expiry = token_urlsafe(24), trio.move_on_after(seconds)

        async def expire() -> None:
            try:
                with expiry:
                    await trio.sleep_forever()
            finally:
                if self._paused.pop(state, None):
                    on_expired("nobody answered its question")

        self._paused[state] = _Pause(caller, exchange, on_resumed, expiry)
        self._tasks.start_soon(expire)
        requests = {q.key: {"method": q.method, "params": eras.question_params(q, True)} for q in questions}
        exchange.answer({"resultType": "input_required", "inputRequests": requests, "requestState": state})

    def resume(self, caller: Caller, exchange: Exchange) -> None:
        state = exchange.text("requestState")
        pause = self._paused.get(state)
        is_own = pause and (caller is pause.caller or (caller.is_transient and pause.caller.is_transient))
        if not (pause and is_own and _target(exchange) == _target(pause.last)):
            raise ProtocolError(protocol.INVALID_PARAMS, _EXPIRED)
        given = exchange.params.get("inputResponses", Raw(b"{}"))
        responses = decode_fields(given) if is_object(given) else None
        if responses is None or not all(map(is_object, responses.values())):
            raise ProtocolError(protocol.INVALID_PARAMS, "inputResponses must be an object of objects")
        del self._paused[state]
        pause.expiry.cancel()
        pause.on_resumed(exchange, responses)

    def abandon(self, caller: Caller) -> None:
        for pause in self._paused.values():
            if pause.caller is caller:
                pause.expiry.cancel()


def _target(exchange: Exchange) -> tuple[str, dict[str, str]]:
    """What must stay the same from one round of a request to the next."""
    return exchange.method, {key: exchange.text(key) for key in ("name", "uri") if key in exchange.params}
