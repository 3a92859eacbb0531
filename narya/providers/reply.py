"""What a request to a model gives: a reply, news on the way to it, or an error."""

from typing import Literal, Protocol, TypeAlias

from attrs import frozen

from narya.model.messages import Part, Usage

DeltaKind: TypeAlias = Literal["text", "reasoning"]
Stop: TypeAlias = Literal["end", "tool-calls", "length", "refusal"]


@frozen
class Reply:
    """Each call has an id of its own. One that did not arrive whole has a `malformed` that is not empty."""

    parts: list[Part]
    stop: Stop
    usage: Usage


class Listener(Protocol):
    async def on_delta(self, kind: DeltaKind, text: str) -> None:
        """More of the reply."""

    async def on_retry(self, attempt: int, seconds: float, cause: str) -> None:
        """Attempt number `attempt` failed, so its deltas are void. The next starts in `seconds`."""

    def on_usage(self, usage: Usage) -> None:
        """What one attempt took, even if it failed or was cancelled."""


class ProviderError(Exception):
    """A request failed for good. `message` is one line, with the provider's own words and no key."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class ContextOverflowError(ProviderError):
    """The request does not fit the model's window, which is `window` tokens if the provider said so."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window
