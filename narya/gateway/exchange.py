"""One request from an agent, until it has its reply."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from narya.calls.call import Call
from narya.calls.callers import Abilities, Question, Recipient
from narya.errors import NaryaError, Problem
from narya.gateway import eras
from narya.gateway.eras import ProtocolError
from narya.gateway.older_content import WITH_ALL_CONTENT, with_older_content
from narya.toolservers.supervisor import Supervisor
from narya.wire import protocol
from narya.wire.codec import Fields, Raw, RequestId, decode, is_scalar

if TYPE_CHECKING:
    from narya.gateway.agent import Agent

Send: TypeAlias = Callable[[bytes], None]

_CALLERS_MISTAKES = (Problem.UNKNOWN_SERVER, Problem.UNKNOWN_TOOL)


class Exchange(Recipient):
    def __init__(
        self,
        agent: "Agent",
        request_id: RequestId,
        method: str,
        params: Fields,
        abilities: Abilities,
        send: Send,
    ) -> None:
        self.agent, self.id, self.method, self.params = agent, request_id, method, params
        self.abilities, self.send = abilities, send
        self.meta: Fields = {}
        self.call: Call | None = None
        self.on_cancel: list[Callable[[], None]] = []
        # What the merged endpoint does with a result before it is sent.
        self.adapt: Callable[[Raw | Fields], Raw | Fields] | None = None
        self.is_indirect = False

    def text(self, name: str) -> str:
        given = self.params.get(name)
        value = decode(given) if given and is_scalar(given) else None
        if not isinstance(value, str):
            raise ProtocolError(protocol.INVALID_PARAMS, f'{self.method} needs "{name}", as a string')
        return value

    def relay(
        self,
        server: Supervisor,
        params: dict[str, Any],
        *,
        read_only: bool = False,
        check: Callable[[], None] | None = None,
    ) -> None:
        """Have a server answer this request."""
        agent, meta = self.agent, eras.meta_for_server(self.meta)
        if not agent.awaits(self):
            return  # It was cancelled before its task came this far.
        # Tasks are not advertised, and one that was started could never be fetched.
        params.pop("task", None)
        self.call = agent.gateway.path.admit(
            agent.caller, server, self.method, params, self, self.abilities, meta, read_only=read_only
        )
        self.call.check = check
        self.call.start()

    def answer(self, result: Mapping[str, Any]) -> None:
        self._reply(
            protocol.result_reply(self.id, eras.own_result(self.method, result, self.abilities.is_modern))
        )

    def answer_in_text(self, text: str, *, is_error: bool = False) -> None:
        self.answer({"content": [{"type": "text", "text": text}], **({"isError": True} if is_error else {})})

    def refuse(self, error: Mapping[str, Any]) -> None:
        self._reply(protocol.error_reply(self.id, error))

    def cancel(self, reason: str) -> None:
        if self.agent.end(self):
            if self.call:
                self.call.cancel(reason)
            for on_cancel in self.on_cancel:
                on_cancel()

    def on_result(self, result: Raw | Fields) -> None:
        if self.adapt:
            result = self.adapt(result)
        translated = eras.relayed_result(self.method, result, self.abilities.is_modern)
        if self.abilities.revision < WITH_ALL_CONTENT and self.method in ("tools/call", "prompts/get"):
            translated = with_older_content(translated, self.abilities.revision)
        self._reply(protocol.result_reply(self.id, translated))

    def on_error(self, error: Mapping[str, Any]) -> None:
        if self.method == "tools/call" and (text := eras.error_as_text(error, self.abilities.is_modern)):
            self.answer_in_text(text, is_error=True)
            return
        from_modern = self.call is not None and self.call.is_modern
        self.refuse(
            eras.relayed_error(
                self.method, error, from_modern=from_modern, to_modern=self.abilities.is_modern
            )
        )

    def on_failure(self, error: NaryaError) -> None:
        message, is_mistake = error.message, error.problem in _CALLERS_MISTAKES
        if self.method == "tools/call" and (is_mistake or error.problem is Problem.SERVER_DOWN):
            message += self.agent.view.absent_servers(but=self.call.server if self.call else None)
        if self.method == "tools/call" and (self.is_indirect or not is_mistake):
            # As a result, because many agents show a model nothing of a protocol error.
            self.answer_in_text(message, is_error=True)
        else:
            self.refuse(
                {
                    "code": protocol.INVALID_PARAMS if is_mistake else protocol.INTERNAL_ERROR,
                    "message": message,
                }
            )

    def on_progress(self, params: Fields) -> None:
        if token := self.meta.get("progressToken"):
            self.send(protocol.notification("notifications/progress", {**params, "progressToken": token}))

    def on_notice(self, method: str, params: Fields) -> None:
        if eras.wants_notice(method, params, self.abilities):
            self.send(protocol.notification(method, params))

    def on_questions(self, questions: Sequence[Question]) -> None:
        if self.abilities.is_modern:
            self.agent.gateway.rounds.pause(self, questions)
        else:
            for question in questions:
                self.agent.ask(question, self)

    def _reply(self, message: bytes) -> None:
        if self.agent.end(self):
            self.send(message)
