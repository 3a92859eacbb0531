"""One request from an agent, until it has its reply or is cancelled."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from attrs import Factory, define

from narya.errors import NaryaError, Problem
from narya.gateway import eras
from narya.gateway.eras import ProtocolError
from narya.toolservers.protocol.questions import ClientFeatures
from narya.wire import protocol
from narya.wire.codec import Fields, RequestId, decode, is_scalar

Send: TypeAlias = Callable[[bytes], None]

_CALLERS_MISTAKES = (Problem.UNKNOWN_SERVER, Problem.UNKNOWN_TOOL)


@define(eq=False)
class Exchange:
    id: RequestId
    method: str
    params: Fields
    features: ClientFeatures
    send: Send
    _open_exchanges: dict[RequestId, "Exchange"]
    meta: Fields = Factory(dict)
    on_cancel: list[Callable[[str], None]] = Factory(list)
    is_open: bool = True
    # Whether it calls one of Narya's own tools, such as `call_tool`.
    is_indirect: bool = False

    def __attrs_post_init__(self) -> None:
        self._open_exchanges[self.id] = self

    def text(self, name: str) -> str:
        given = self.params.get(name)
        value = decode(given) if given and is_scalar(given) else None
        if not isinstance(value, str):
            raise ProtocolError(protocol.INVALID_PARAMS, f'{self.method} needs "{name}", as a string')
        return value

    def reply(self, message: bytes) -> None:
        if self._close():
            self.send(message)

    def answer(self, result: Mapping[str, Any]) -> None:
        self.reply(
            protocol.result_reply(self.id, eras.own_result(self.method, result, self.features.is_modern))
        )

    def answer_in_text(self, text: str, *, is_error: bool = False) -> None:
        self.answer({"content": [{"type": "text", "text": text}], **({"isError": True} if is_error else {})})

    def refuse(self, error: Mapping[str, Any]) -> None:
        self.reply(protocol.error_reply(self.id, error))

    def fail(self, error: NaryaError, absent_servers: Callable[[], str]) -> None:
        message, is_mistake = error.message, error.problem in _CALLERS_MISTAKES
        if self.method == "tools/call" and (is_mistake or error.problem is Problem.SERVER_DOWN):
            message += absent_servers()
        if self.method == "tools/call" and (self.is_indirect or not is_mistake):
            # It goes as a result, because many agents show a model nothing of a protocol error.
            self.answer_in_text(message, is_error=True)
        else:
            code = protocol.INVALID_PARAMS if is_mistake else protocol.INTERNAL_ERROR
            self.refuse({"code": code, "message": message})

    def cancel(self, reason: str) -> None:
        on_cancel = self.on_cancel
        if self._close():
            for callback in on_cancel:
                callback(reason)

    def _close(self) -> bool:
        """False if it was closed already."""
        if not self.is_open:
            return False
        # The callbacks refer back to this exchange, and would keep it until the collector runs.
        self.is_open, self.on_cancel = False, []
        del self._open_exchanges[self.id]
        return True
