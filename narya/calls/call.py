"""One request to a server, through all of its input rounds. Arguments and results are never decoded."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from narya.calls.callers import Abilities, Caller, Question, Recipient
from narya.errors import NaryaError, Problem
from narya.text import suggestion
from narya.toolservers.connection import Connection
from narya.toolservers.session import Session
from narya.toolservers.supervisor import Supervisor
from narya.toolservers.tools import Tool
from narya.wire import protocol
from narya.wire.codec import Fields, MalformedError, Message, Raw, decode, decode_fields, encode, is_object

if TYPE_CHECKING:
    from narya.calls.path import CallPath

_MOST_ROUNDS = 100
_INPUT_REQUIRED = Raw(b'"input_required"')
_OF_A_ROUND = ("requestState", "inputResponses")
_MAY_ASK = ("tools/call", "prompts/get", "resources/read")
# Only a call is worth shielding a silent server from a restart for long.
_TIMEOUT_OF_A_LOOKUP = 30


class Call:
    def __init__(
        self,
        path: "CallPath",
        caller: Caller,
        server: Supervisor,
        method: str,
        params: dict[str, Any],
        recipient: Recipient,
        abilities: Abilities,
        meta: Mapping[str, Any],
    ) -> None:
        self.caller, self.server, self.method = caller, server, method
        self.label: str = params["name"] if method == "tools/call" else method
        self.asker = caller if method in _MAY_ASK else None
        self.timeout = server.config.timing.call_timeout
        if self.asker is None:
            self.timeout = min(self.timeout, _TIMEOUT_OF_A_LOOKUP)
        self.read_only = self.was_sent = self.is_modern = False
        self._path, self._params, self.recipient = path, params, recipient
        self._abilities, self._meta = abilities, meta
        self._rounds = 0
        self._unanswered: dict[str, Question] = {}

    def start(self) -> None:
        self.server.traffic.submit(self)

    def cancel(self, reason: str) -> None:
        if self._end():
            self.server.traffic.withdraw(self, reason)
            for question in list(self._unanswered.values()):
                question.refuse({"code": protocol.INTERNAL_ERROR, "message": f"The call ended: {reason}"})

    def check_tool(self, tools: Mapping[str, Tool]) -> None:
        tool, server = tools.get(self.label), self.server.name
        if tool is None:
            message = f'Server "{server}" has no tool "{self.label}"{suggestion(self.label, tools)}.'
            raise NaryaError(Problem.UNKNOWN_TOOL, message)
        if self.read_only and not tool.is_read_only:
            message = f'Server "{server}" does not mark "{self.label}" as read-only. Use call_tool.'
            raise NaryaError(Problem.DENIED, message)

    # What the server's traffic asks and reports.

    def params_for(self, session: Session) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        if self.method == "tools/call":
            self.check_tool(session.tools)
        abilities, meta = self._abilities, self._meta
        self.is_modern = session.connection.is_modern
        if not self.is_modern:
            if abilities.log_level:
                session.ask_for_logs(abilities.log_level)
            return self._params, meta
        capabilities = {**abilities.capabilities, "roots": {}} if session.roots else abilities.capabilities
        meta = {**meta, protocol.META_CAPABILITIES: capabilities}
        if abilities.log_level:
            meta[protocol.META_LOG_LEVEL] = abilities.log_level
        return self._params, meta

    def on_sent(self) -> None:
        if not self.was_sent and self.method == "tools/call":
            self._path.counts.add(self.server.name)
        self.was_sent = True

    def on_progress(self, params: Fields) -> None:
        self.recipient.on_progress(params)

    def on_message(self, message: Message, connection: Connection) -> None:
        """A question or a log from the server, which is taken to be about this call."""
        method, params = str(message.method), message.params or {}
        if message.id is None:
            self.recipient.on_notice(method, params)
        elif method == "roots/list" or not self._abilities.can_answer(method, params):
            connection.decline(message, f"the caller does not support {method}")
        else:
            key = f"question-{message.id}"

            def reply(build: Any, outcome: Any) -> None:
                if self._unanswered.pop(key, None):
                    connection.post(build(message.id, outcome))

            answer, refuse = partial(reply, protocol.result_reply), partial(reply, protocol.error_reply)
            self._unanswered[key] = Question(key, method, params, answer, refuse)
            self.recipient.on_questions([self._unanswered[key]])

    def on_reply(self, reply: Message) -> None:
        if reply.error is not None:
            self._end()
            self.recipient.on_error(reply.error)
        elif not is_object(reply.result):
            self._fail(Problem.SERVER_ERROR, "answered with a result that is not a JSON object")
        elif not self.is_modern:
            self._end()
            self.recipient.on_result(reply.result)
        elif (result := decode_fields(reply.result)).get("resultType") == _INPUT_REQUIRED:
            self._begin_round(result)
        else:
            self._end()
            self.recipient.on_result(result)

    def on_failure(self, error: NaryaError) -> None:
        if self._end():
            self.recipient.on_failure(error)

    # A modern server's input rounds.

    def _begin_round(self, interim: Fields) -> None:
        self._rounds += 1
        self._params = {key: value for key, value in self._params.items() if key not in _OF_A_ROUND}
        if "requestState" in interim:
            self._params["requestState"] = interim["requestState"]
        try:
            questions = self._read_questions(interim)
        except (MalformedError, KeyError):
            questions = None
        # A round that adds nothing to the request would only run the call again.
        if questions is None or not (questions or self._params.keys() & _OF_A_ROUND):
            self._fail(Problem.SERVER_ERROR, "asked for input in a form that is not valid")
            return
        abilities = self._abilities
        if self._rounds > _MOST_ROUNDS:
            self._fail(Problem.SERVER_ERROR, f"asked for more than {_MOST_ROUNDS} rounds of input")
        elif not abilities.is_modern and not all(abilities.can_answer(q.method, q.params) for q in questions):
            self._fail(Problem.INPUT_NEEDED, "asks for input. Call it from an agent that can answer")
        elif questions:
            self._unanswered = {question.key: question for question in questions}
            self.recipient.on_questions(questions)
        else:
            self.start()

    def _read_questions(self, interim: Fields) -> list[Question]:
        questions, session = [], self.server.session
        for key, text in decode_fields(interim.get("inputRequests") or b"{}").items():
            request = decode_fields(text)
            method, params = str(decode(request["method"])), decode_fields(request.get("params") or b"{}")
            if method == "roots/list" and session and session.roots:
                self._add_response(key, Raw(encode(session.roots)))
            else:
                questions.append(Question(key, method, params, partial(self._answer, key), self._refused))
        return questions

    def _add_response(self, key: str, response: Raw) -> None:
        self._params.setdefault("inputResponses", {})[key] = response

    def _answer(self, key: str, response: Raw) -> None:
        if self._unanswered.pop(key, None) and self in self.caller.calls:
            self._add_response(key, response)
            if not self._unanswered:
                self.start()

    def _refused(self, error: Mapping[str, Any]) -> None:
        self._fail(Problem.INPUT_NEEDED, f"asked for input, and got: {protocol.describe_error(error)}")

    def _fail(self, problem: Problem, cause: str) -> None:
        self.on_failure(NaryaError(problem, f'Server "{self.server.name}" {cause}.'))

    def _end(self) -> bool:
        """False if it had ended already."""
        if self not in self.caller.calls:
            return False
        self.caller.calls.remove(self)
        return True
