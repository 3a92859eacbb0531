"""What a server may ask in the middle of a request, and which of that its caller can answer."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import trio
from attrs import define, field, frozen

from narya.wire.codec import Fields, Raw, decode
from narya.wire.protocol import INTERNAL_ERROR, OLDER_REVISIONS, as_object


@frozen
class ClientFeatures:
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


NO_FEATURES = ClientFeatures()


class Asking(Protocol):
    """A request, with the open questions that may be about it."""

    questions: dict[str, "Question"]


@define(eq=False)
class Question:
    """Something that a server asks in the middle of a call, in either era. It ends once."""

    key: str
    method: str
    params: Fields
    # The requests that it may be about. An older server does not say which.
    requests: set[Asking]
    _on_answer: Callable[[Raw], None]
    _on_refusal: Callable[[Mapping[str, Any]], None]
    # Set by whoever puts it to a person, so that they are not left looking at it.
    on_withdrawn: Callable[[], None] = lambda: None
    asked_at: float = field(factory=trio.current_time, init=False)

    def __attrs_post_init__(self) -> None:
        for request in self.requests:
            request.questions[self.key] = self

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

    def on_request_ended(self, request: Asking) -> None:
        if self.requests == {request}:
            self.give_up("The call ended.")
        self.requests.discard(request)

    def _end(self) -> bool:
        requests, self.requests = self.requests, set()
        for request in requests:
            request.questions.pop(self.key, None)
        return bool(requests)
