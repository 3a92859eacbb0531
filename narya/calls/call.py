"""One request to a server, through all of its input rounds. Arguments and results are never decoded."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

import trio

from narya.calls.approval import approval_form, decision_in
from narya.calls.callers import Abilities, Caller, Question, Recipient
from narya.errors import NaryaError, Problem
from narya.model import EventType
from narya.permissions import Ask, arguments_to_show
from narya.tasks import contained
from narya.text import shorten, suggestion
from narya.toolservers.connection import Connection
from narya.toolservers.session import Session
from narya.toolservers.supervisor import Supervisor
from narya.toolservers.tools import Tool
from narya.wire import protocol
from narya.wire.codec import Fields, MalformedError, Message, Raw, decode, decode_fields, encode, is_object

if TYPE_CHECKING:
    from narya.calls.path import CallPath

ANSWER_WAIT_IF_CONTENDED = 30

_APPROVAL = "narya-approval"
_MOST_ROUNDS = 100
_TRUE = Raw(b"true")
_INPUT_REQUIRED = Raw(b'"input_required"')
_OF_A_ROUND = ("requestState", "inputResponses")
_MAY_ASK = ("tools/call", "prompts/get", "resources/read")
# Only a call is worth shielding a silent server from a restart for long.
_TIMEOUT_OF_A_LOOKUP = 30
# A caller chooses both names, and a record must stay small.
_LONGEST_RECORDED_NAME = 256
_BUG = NaryaError(Problem.INTERNAL, "Narya failed, and the call may have run. The cause is in its host.log.")

P = ParamSpec("P")


def _fails_alone(report: Callable[Concatenate["Call", P], None]) -> Callable[Concatenate["Call", P], None]:
    """Reports run in the server's own tasks, where an error would cost every caller the connection."""

    @wraps(report)
    def guarded(call: "Call", /, *args: P.args, **kwargs: P.kwargs) -> None:
        try:
            report(call, *args, **kwargs)
        except Exception:
            call.abandon()

    return guarded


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
        self.label = method
        if method == "tools/call":
            # Last, for a server that takes "Name" to be the same key, and lets the last of them win.
            self.label = params["name"] = params.pop("name")
        # Only a call that was submitted over the API has one.
        self.id: str | None = None
        self.asker = caller if method in _MAY_ASK else None
        self.timeout = server.config.timing.call_timeout
        if self.asker is None:
            self.timeout = min(self.timeout, _TIMEOUT_OF_A_LOOKUP)
        self.read_only = self.was_sent = self.is_modern = False
        self._path, self._params, self.recipient = path, params, recipient
        self._abilities, self._meta = abilities, meta
        self._rounds = 0
        self._lacked: dict[str, Any] = {}
        self._began: float | None = None
        self._ask: Ask | None = None
        self._asked_about: object = None
        self.questions: dict[str, Question] = {}
        # A front's own condition, checked each time that the call is about to be sent.
        self.check: Callable[[], None] | None = None

    @property
    def has_started(self) -> bool:
        return self._began is not None

    @property
    def needs_approval(self) -> bool:
        return self.server.config.asks(self.label, with_imported=self.caller.obeys_imported_rules)

    def start(self) -> None:
        self._began = trio.current_time()
        if self.method == "tools/call" and self.needs_approval:
            try:
                arguments = arguments_to_show(self._params)
            except ValueError as cause:
                self._on_decided(f"it cannot be shown to a person as it would run, since {cause}")
            else:
                self._seek_approval(arguments)
        else:
            self.server.traffic.submit(self)

    def cancel(self, reason: str) -> None:
        if self._end("cancelled"):
            if self._ask:
                self._ask.withdraw()
            self.server.traffic.withdraw(self, reason)
            self._params = {}  # The server's traffic remembers a cancelled call for minutes.

    def abandon(self) -> None:
        """Log the error that is being handled, and fail, even if the call has ended but is unanswered."""
        self._path.log.exception('Unexpected error in a call to "%s"', self.server.name)
        with contained(self._path.log, "failing that call"):
            self.server.traffic.withdraw(self, "the host failed")
            self._end("failed", code=_BUG.code)
            self.recipient.on_failure(_BUG)

    def check_tool(self, tools: Mapping[str, Tool] | None) -> None:
        """Every way to a tool ends here, with its own name. `tools` is None while its server is down."""
        config, name = self.server.config, self.label
        if self._is_denied(name):
            self._path.permissions.record_denial_by_rule(self._subject())
            raise NaryaError(Problem.DENIED, f'The user\'s rules deny "{name}" on server "{config.name}".')
        if tools is None:
            return
        if name not in tools:
            nearest = suggestion(name, (other for other in tools if not self._is_denied(other)))
            raise NaryaError(Problem.UNKNOWN_TOOL, f'Server "{config.name}" has no tool "{name}"{nearest}.')
        if self.read_only and not tools[name].is_read_only:
            message = f'Server "{config.name}" does not mark "{name}" as read-only. Use call_tool.'
            raise NaryaError(Problem.DENIED, message)

    def _is_denied(self, tool: str) -> bool:
        return self.server.config.denies(tool, with_imported=self.caller.obeys_imported_rules)

    def _seek_approval(self, arguments: Raw) -> None:
        permissions, subject = self._path.permissions, self._subject()
        self._asked_about = self.server.launch.target
        self._ask = ask = permissions.ask(subject, arguments, self._on_decided, self._on_still_waiting)
        form = approval_form(subject, arguments)
        if form and self._abilities.can_answer("elicitation/create", form):

            def on_answer(answer: Raw) -> None:
                if decision := decision_in(answer):
                    permissions.decide_soon(ask.id, decision)

            question = Question(_APPROVAL, "elicitation/create", form, {self}, on_answer, lambda _: None)
            self.recipient.on_questions([question])

    def _on_still_waiting(self, reminders: int) -> None:
        # Progress has to rise, so these stay below whatever the server goes on to report.
        progress = {"progress": reminders / 1_000_000, "message": "Waiting for the user's approval."}
        self.on_progress(decode_fields(encode(progress)))

    def _on_decided(self, why_not: str | None) -> None:
        if question := self.questions.get(_APPROVAL):
            question.withdraw()
        if why_not:
            self.on_failure(self._not_approved(why_not))
        elif self in self.caller.calls:
            self.server.traffic.submit(self)

    def _not_approved(self, why_not: str) -> NaryaError:
        # Neither the ask's id nor the command, or a model with a shell would approve its own call.
        return NaryaError(
            Problem.DENIED, f'"{self.label}" needs the user\'s approval, and was not run: {why_not}.'
        )

    # What the server's traffic asks and reports.

    def params_for(self, session: Session) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        try:
            return self._prepare(session)
        except NaryaError:
            raise
        except Exception as error:
            self.abandon()
            raise NaryaError(_BUG.problem, _BUG.message) from error

    def _prepare(self, session: Session) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        if not self.caller.may_use(self.server.config):
            raise NaryaError(Problem.DENIED, f'Server "{self.server.name}" is no longer offered here.')
        if self.method == "tools/call":
            self.check_tool(session.tools)
            if self.check:
                self.check()
            if self.needs_approval and not self.was_sent and self._asked_about != self.server.launch.target:
                raise self._not_approved("the config changed while it waited. Call it again")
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

    def refuse_old_questions(self) -> None:
        for question in list(self.questions.values()):
            if trio.current_time() - question.asked_at > ANSWER_WAIT_IF_CONTENDED:
                question.give_up("Nobody answered, and another agent needs the server.")

    @_fails_alone
    def on_progress(self, params: Fields) -> None:
        self.recipient.on_progress(params)

    @_fails_alone
    def on_message(self, message: Message, connection: Connection, candidates: Sequence[Any]) -> None:
        """A question or a log from the server, about one of this caller's `candidates`."""
        method, params = str(message.method), message.params or {}
        if method == "notifications/cancelled":
            key = _question_key(decode(params.get("requestId") or b"null"))
            for question in {call.questions[key] for call in candidates if key in call.questions}:
                question.withdraw()
        elif message.id is None:
            self.recipient.on_notice(method, params)
        elif method == "roots/list" or not self._abilities.can_answer(method, params):
            self._lacked |= self._abilities.lacks_for(method, params)
            connection.decline(message, f"the caller does not support {method}")
        else:
            question = Question(
                _question_key(message.id),
                method,
                params,
                set(candidates),
                lambda result: connection.post(protocol.result_reply(message.id, result)),
                lambda error: connection.post(protocol.error_reply(message.id, error)),
            )
            self.recipient.on_questions([question])

    @_fails_alone
    def on_reply(self, reply: Message) -> None:
        result = reply.result
        if reply.error is not None:
            error = {key: self.server.secrets.mask_json(value) for key, value in reply.error.items()}
            if self._lacked and self._abilities.is_modern:
                # An older server has no code for this, and a modern caller can act on it.
                data = {"requiredCapabilities": self._lacked}
                error = {**error, "code": protocol.MISSING_CAPABILITY, "data": data}
            if self._end("failed", code=Problem.SERVER_ERROR.code):
                self.recipient.on_error(error)
        elif not is_object(result):
            self._fail(Problem.SERVER_ERROR, "answered with a result that is not a JSON object")
        else:
            self._on_result(result)

    def _on_result(self, result: Raw) -> None:
        try:
            fields = decode_fields(result)
        except MalformedError as cause:
            self._fail(Problem.SERVER_ERROR, f"answered with a result that cannot be used: {cause}")
            return
        if fields.get("resultType") == _INPUT_REQUIRED and self.is_modern:
            self._begin_round(fields)
        elif self._end("tool-error" if fields.get("isError") == _TRUE else "succeeded", size=len(result)):
            self.recipient.on_result(fields if self.is_modern else result)

    @_fails_alone
    def on_failure(self, error: NaryaError) -> None:
        if self._end("denied" if error.problem is Problem.DENIED else "failed", code=error.code):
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
            self.recipient.on_questions(questions)
        else:
            self.server.traffic.submit(self)

    def _read_questions(self, interim: Fields) -> list[Question]:
        questions, session = [], self.server.session
        for key, text in decode_fields(interim.get("inputRequests") or b"{}").items():
            request = decode_fields(text)
            method, params = str(decode(request["method"])), decode_fields(request.get("params") or b"{}")
            # A modern agent names its roots only when it is asked in a call.
            names_its_own = self._abilities.is_modern and self._abilities.can_answer(method, params)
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
            self.server.traffic.submit(self)

    def _refused(self, error: Mapping[str, Any]) -> None:
        self._fail(Problem.INPUT_NEEDED, f"asked for input, and got: {protocol.describe_error(error)}")

    def _fail(self, problem: Problem, cause: str) -> None:
        self.on_failure(NaryaError(problem, f'Server "{self.server.name}" {cause}.'))

    def _subject(self) -> dict[str, Any]:
        subject = {
            "server": self.server.name,
            "tool": shorten(self.label, _LONGEST_RECORDED_NAME),
            "caller": shorten(self.caller.name, _LONGEST_RECORDED_NAME),
        }
        if self.caller.directory:
            subject["directory"] = self.caller.directory
        if self.id:
            subject["callId"] = self.id
        return subject

    def _end(self, outcome: str, *, size: int = 0, code: str | None = None) -> bool:
        """False if it had ended already. A reason is not recorded, since it may quote the arguments."""
        if self not in self.caller.calls:
            return False
        self.caller.calls.remove(self)
        for question in list(self.questions.values()):
            question.on_call_ended(self)
        if self.method == "tools/call" and self._began is not None:
            data = self._subject()
            data["outcome"] = outcome
            data["durationMs"] = round((trio.current_time() - self._began) * 1000, 2)
            data["argumentBytes"], data["resultBytes"] = len(self._params.get("arguments", b"")), size
            if code:
                data["code"] = code
            self._path.events.record(EventType.CALL_FINISHED, data)
        return True


def _question_key(request_id: object) -> str:
    return f"question-{request_id}"
