"""One caller's request to a server, in the server's era and through all of its input rounds.

Arguments and results are never decoded.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, TypeVar, cast

import trio

from narya._util.tasks import contained
from narya.errors import NaryaError, Problem
from narya.tools.caller import Caller
from narya.tools.source import Call, SourceError
from narya.toolservers.protocol.connection import Connection
from narya.toolservers.protocol.mcp_session import McpSession
from narya.toolservers.protocol.questions import NO_FEATURES, ClientFeatures, Question
from narya.toolservers.supervision.supervisor import Supervisor
from narya.wire import protocol
from narya.wire.codec import Fields, MalformedError, Message, Raw, decode, decode_fields, encode, is_object

ANSWER_WAIT_IF_CONTENDED = 30

_MOST_ROUNDS = 100
_INPUT_REQUIRED = Raw(b'"input_required"')
_OF_A_ROUND = ("requestState", "inputResponses")
_MAY_ASK = ("tools/call", "prompts/get", "resources/read")
# A request in flight keeps a silent server from being restarted, which a mere listing must not do for long.
_TIMEOUT_OF_A_LOOKUP = 30
_BUG = NaryaError(Problem.INTERNAL, "Narya failed, and the call may have run. The cause is in its host.log.")

Report = TypeVar("Report", bound=Callable[..., None])


def _fails_alone(report: Report) -> Report:
    """Reports run in the server's own tasks, where an error would cost every caller the connection."""

    @wraps(report)
    def guarded(request: "ServerRequest", *args: Any) -> None:
        try:
            report(request, *args)
        except Exception:
            request.fail_after_bug()

    return cast(Report, guarded)


class ServerRequest(ABC):
    """A subclass is given one result or one failure, unless the request is cancelled first."""

    # Whether the server that it was last sent to is of the modern era.
    is_modern = False
    _is_over = False
    _rounds = 0
    # What the caller would have had to declare, to be asked what an older server wanted to ask.
    _lacked: Mapping[str, Any] = {}

    def __init__(
        self,
        server: Supervisor,
        caller: Caller,
        method: str,
        params: dict[str, Any],
        call: Call | None = None,
        features: ClientFeatures = NO_FEATURES,
        meta: Mapping[str, Any] = {},
    ) -> None:
        self.server, self.method, self.label = server, method, method
        if call:
            # `name` goes last, so that a server that ignores case never runs a `Name` that the caller added.
            self.label = params["name"] = params.pop("name")
        self.asker = caller if method in _MAY_ASK else None
        self.timeout = server.config.timing.call_timeout
        if self.asker is None:
            self.timeout = min(self.timeout, _TIMEOUT_OF_A_LOOKUP)
        self._params, self._call, self._features, self._meta = params, call, features, meta
        self.questions: dict[str, Question] = {}

    @abstractmethod
    def deliver_result(self, text: Raw, fields: Fields) -> None: ...

    @abstractmethod
    def deliver_failure(self, error: NaryaError) -> None: ...

    @abstractmethod
    def deliver_progress(self, params: Fields) -> None: ...

    def deliver_notice(self, method: str, params: Fields) -> None:  # noqa: B027
        """A log message, or the like."""

    def deliver_questions(self, questions: Sequence[Question]) -> None:  # noqa: B027
        """Only a caller whose `features` can answer is asked."""

    def send(self) -> None:
        self.server.calls.submit(self)

    def cancel(self, reason: str) -> None:
        if self._end():
            self.server.calls.withdraw(self, reason)
            # The server's queue remembers a cancelled request for minutes, and its arguments may be large.
            self._params, self._call = {}, None

    def fail_after_bug(self) -> None:
        """Log the error that is being handled, and fail, even if the request has ended but is unanswered."""
        self.server.host_log.exception('Unexpected error in a call to "%s"', self.server.name)
        with contained(self.server.host_log, "failing that call"):
            self.server.calls.withdraw(self, "the host failed")
            self._end()
            self.deliver_failure(_BUG)

    # What the server's queue asks and reports.

    def params_for(self, session: McpSession) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        if self._call:
            self._call.check_before_sending(session.tools)
        if self.asker:
            session.withholds_roots = False
        features, meta = self._features, self._meta
        self.is_modern = session.connection.is_modern
        if not self.is_modern:
            if features.log_level:
                session.ask_for_logs(features.log_level)
            return self._params, meta
        capabilities = {**features.capabilities, "roots": {}} if session.roots else features.capabilities
        meta = {**meta, protocol.META_CAPABILITIES: capabilities}
        if features.log_level:
            meta[protocol.META_LOG_LEVEL] = features.log_level
        return self._params, meta

    def on_sent(self) -> None:
        if self._call:
            self._call.on_sent()

    def refuse_old_questions(self) -> None:
        for question in list(self.questions.values()):
            if trio.current_time() - question.asked_at > ANSWER_WAIT_IF_CONTENDED:
                question.give_up("Nobody answered, and another agent needs the server.")

    @_fails_alone
    def on_progress(self, params: Fields) -> None:
        self.deliver_progress(params)

    @_fails_alone
    def on_message(self, message: Message, connection: Connection, candidates: Sequence[Any]) -> None:
        """A question or a log from an older server, about one of this caller's requests, the `candidates`."""
        method, params = str(message.method), message.params or {}
        if method == "notifications/cancelled":
            key = f"question-{decode(params.get('requestId') or b'null')}"
            for question in {each.questions[key] for each in candidates if key in each.questions}:
                question.withdraw()
        elif message.id is None:
            self.deliver_notice(method, params)
        elif method == "roots/list" or not self._features.can_answer(method, params):
            self._lacked = {**self._lacked, **self._features.lacks_for(method, params)}
            connection.decline(message, f"the caller does not support {method}")
        else:
            question = Question(
                f"question-{message.id}",
                method,
                params,
                set(candidates),
                lambda result: connection.post(protocol.result_reply(message.id, result)),
                lambda error: connection.post(protocol.error_reply(message.id, error)),
            )
            self.deliver_questions([question])

    @_fails_alone
    def on_reply(self, reply: Message) -> None:
        if reply.error is not None:
            error = {key: self.server.secrets.mask_json(value) for key, value in reply.error.items()}
            if self._lacked and self._features.is_modern:
                # An older server has no code for this, and a modern caller can act on it.
                error |= {"code": protocol.MISSING_CAPABILITY, "data": {"requiredCapabilities": self._lacked}}
            self.on_failure(SourceError(self.server.name, error))
        elif not is_object(reply.result):
            self._fail(Problem.SERVER_ERROR, "answered with a result that is not a JSON object")
        else:
            self._on_result(reply.result)

    def _on_result(self, result: Raw) -> None:
        try:
            fields = decode_fields(result)
        except MalformedError as cause:
            self._fail(Problem.SERVER_ERROR, f"answered with a result that cannot be used: {cause}")
            return
        if self.is_modern and fields.get("resultType") == _INPUT_REQUIRED:
            self._begin_round(fields)
        elif self._end():
            self.deliver_result(result, fields)

    @_fails_alone
    def on_failure(self, error: NaryaError) -> None:
        if self._end():
            self.deliver_failure(error)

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
        features = self._features
        # A round that adds nothing to the request would only run the call again.
        if questions is None or not (questions or self._params.keys() & _OF_A_ROUND):
            self._fail(Problem.SERVER_ERROR, "asked for input in a form that is not valid")
        elif self._rounds > _MOST_ROUNDS:
            self._fail(Problem.SERVER_ERROR, f"asked for more than {_MOST_ROUNDS} rounds of input")
        elif not features.is_modern and not all(features.can_answer(q.method, q.params) for q in questions):
            self._fail(Problem.INPUT_NEEDED, "asks for input. Call it from an agent that can answer")
        elif questions:
            self.deliver_questions(questions)
        else:
            self.send()

    def _read_questions(self, interim: Fields) -> list[Question]:
        questions, session = [], self.server.session
        for key, text in decode_fields(interim.get("inputRequests") or b"{}").items():
            request = decode_fields(text)
            method, params = str(decode(request["method"])), decode_fields(request.get("params") or b"{}")
            # A modern agent names its roots only when it is asked in a call.
            names_its_own = self._features.is_modern and self._features.can_answer(method, params)
            if method == "roots/list" and session and session.roots and not names_its_own:
                self._add_response(key, Raw(encode(session.roots)))
            else:
                questions.append(
                    Question(key, method, params, {self}, partial(self._answer, key), self._refused)
                )
        return questions

    def _add_response(self, key: str, response: Raw) -> None:
        self._params.setdefault("inputResponses", {})[key] = response

    def _answer(self, key: str, response: Raw) -> None:
        self._add_response(key, response)
        if not self.questions:
            self.send()

    def _refused(self, error: Mapping[str, Any]) -> None:
        self._fail(Problem.INPUT_NEEDED, f"asked for input, and got: {protocol.describe_error(error)}")

    def _fail(self, problem: Problem, cause: str) -> None:
        self.on_failure(NaryaError(problem, f'Server "{self.server.name}" {cause}.'))

    def _end(self) -> bool:
        """False if it had ended already."""
        if self._is_over:
            return False
        self._is_over = True
        for question in list(self.questions.values()):
            question.on_request_ended(self)
        return True
