"""Who makes a call, what they can do, and how they hear of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import trio
from attrs import define, field, frozen

from narya.config.types import ServerConfig
from narya.errors import NaryaError
from narya.toolservers.launch import CallerContext
from narya.wire.codec import Fields, Raw, decode
from narya.wire.protocol import INTERNAL_ERROR, OLDER_REVISIONS, as_object

if TYPE_CHECKING:
    from narya.calls.call import Call


@define(eq=False)
class Caller:
    name: str
    is_agent: bool = False
    is_transient: bool = False
    will_name_roots: bool = False
    # False for `narya mcp NAME`, where the agent still applies its own rules.
    obeys_imported_rules: bool = True
    context: CallerContext = field(factory=CallerContext)
    calls: set["Call"] = field(factory=set)

    @property
    def directory(self) -> str | None:
        return self.context.directory

    def may_use(self, server: ServerConfig) -> bool:
        return not self.is_agent or server.offers_in(self.directory, with_imported=self.obeys_imported_rules)


@frozen
class Abilities:
    """What a caller declared, for one request or for its whole session. API callers declare nothing."""

    capabilities: Mapping[str, Any] = {}
    log_level: str | None = None
    is_modern: bool = False
    # The revision of an older agent's session.
    revision: str = OLDER_REVISIONS[-1]

    def can_answer(self, method: str, params: Fields) -> bool:
        declared = self.capabilities.get(method.partition("/")[0])
        if declared is None or method not in ("elicitation/create", "sampling/createMessage", "roots/list"):
            return False
        if method != "elicitation/create":
            return True
        # With no mode named, both a declaration and a request mean a form.
        modes = [mode for mode in ("form", "url") if mode in as_object(declared)] or ["form"]
        return _mode(params) in modes

    def lacks_for(self, method: str, params: Fields) -> dict[str, Any]:
        """What would let the caller answer an older server's question that it cannot. Empty if nothing."""
        if method == "sampling/createMessage":
            return {"sampling": {}}
        if method == "elicitation/create" and (mode := _mode(params)) in ("form", "url"):
            return {"elicitation": {mode: {}}}
        return {}


def _mode(params: Fields) -> Any:
    return decode(params["mode"]) if "mode" in params else "form"


NO_ABILITIES = Abilities()


@define(eq=False)
class Question:
    """Something that a server asks in the middle of a call, in either era. It ends once."""

    key: str
    method: str
    params: Fields
    # The calls that it may be about. An older server does not say which.
    calls: set["Call"]
    _on_answer: Callable[[Raw], None]
    _on_refusal: Callable[[Mapping[str, Any]], None]
    # Set by whoever puts it to a person, so that they are not left looking at it.
    on_withdrawn: Callable[[], None] = lambda: None
    asked_at: float = field(factory=trio.current_time, init=False)

    def __attrs_post_init__(self) -> None:
        for call in self.calls:
            call.questions[self.key] = self

    def answer(self, result: Raw) -> None:
        if self._end():
            self._on_answer(result)

    def refuse(self, error: Mapping[str, Any]) -> None:
        if self._end():
            self._on_refusal(error)

    def withdraw(self) -> None:
        if self._end():
            self.on_withdrawn()

    def give_up(self, reason: str) -> None:
        """Tell both the server and whoever is being asked."""
        self.refuse({"code": INTERNAL_ERROR, "message": reason})
        self.on_withdrawn()

    def on_call_ended(self, call: "Call") -> None:
        if self.calls == {call}:
            self.give_up("The call ended.")
        self.calls.discard(call)

    def _end(self) -> bool:
        calls, self.calls = self.calls, set()
        for call in calls:
            call.questions.pop(self.key, None)
        return bool(calls)


class Recipient(ABC):
    """Gets exactly one outcome, unless the call is cancelled first."""

    @abstractmethod
    def on_result(self, result: Raw | Fields) -> None:
        """A modern server's result comes as its fields, since it had to be looked into."""

    @abstractmethod
    def on_error(self, error: Mapping[str, Any]) -> None:
        """The server's own JSON-RPC error."""

    @abstractmethod
    def on_failure(self, error: NaryaError) -> None: ...

    def on_progress(self, params: Fields) -> None:  # noqa: B027
        """Nothing, by default."""

    def on_notice(self, method: str, params: Fields) -> None:  # noqa: B027
        """A log message, or the like. Nothing, by default."""

    def on_questions(self, questions: Sequence[Question]) -> None:  # noqa: B027
        """Only a caller that declared the ability is asked."""
