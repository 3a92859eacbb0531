"""A conversation in Narya's own format, which every provider's wire is translated to and from."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, TypeAlias

from attrs import frozen
from msgspec import Meta

from narya.model.common import Error, JsonObject, described, optional

_OPAQUE = "What the provider that made this part wants back with it, such as a signature."


@frozen(kw_only=True)
class Usage:
    """What requests to a model have taken."""

    input_tokens: int = described("All input, with what was read from or written to a cache.", default=0)
    cache_read_tokens: int = described("The input that was read from the provider's cache.", default=0)
    cache_write_tokens: int = described("The input that was written to it.", default=0)
    output_tokens: int = described("All output, with reasoning.", default=0)
    cost: float | None = optional("In USD, for the requests whose price is known. Absent if none is.")

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            cache_read_tokens=self.cache_read_tokens + other.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=round(sum(costs), 12) if costs else None,
        )


@frozen(kw_only=True)
class TextPart:
    """Text."""

    type: Literal["text"] = described("The kind of part.", default="text")
    text: str = described("The text.")
    opaque: JsonObject | None = optional(_OPAQUE)


@frozen(kw_only=True)
class ImagePart:
    """An image."""

    type: Literal["image"] = described("The kind of part.", default="image")
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"] = described("Its format.")
    data: str = described("Its bytes, in base64.")


@frozen(kw_only=True)
class ReasoningPart:
    """A model's reasoning."""

    type: Literal["reasoning"] = described("The kind of part.", default="reasoning")
    text: str = described("As much of it as the provider shows.")
    opaque: JsonObject | None = optional(_OPAQUE)


@frozen(kw_only=True)
class ToolCallPart:
    """A model's call of a tool."""

    type: Literal["tool-call"] = described("The kind of part.", default="tool-call")
    id: str = described("What its result names it by.")
    name: str = described("The tool, as the model was shown it.")
    arguments: JsonObject = described("The arguments. Empty if they are malformed.")
    malformed: str | None = optional("The arguments as they came, if they are cut off or no JSON object.")
    opaque: JsonObject | None = optional(_OPAQUE)


@frozen(kw_only=True)
class ToolResultPart:
    """What a call gave."""

    type: Literal["tool-result"] = described("The kind of part.", default="tool-result")
    call_id: str = described("The call.")
    name: str = described("Its tool.")
    text: str = described("The result, as the model gets it.")
    images: list[ImagePart] | None = optional("The images in the result.")
    diff: str | None = optional(
        "What `edit` or `write` changed, unless that is large. The model does not get it."
    )
    is_error: bool = described("Whether the call failed, was refused or was interrupted.", default=False)


Origin: TypeAlias = Literal[
    "person",
    "model",
    "tool",
    "compaction",
    "host",
    "parent",
    "hook",
    "monitor",
    "intercom",
    "schedule",
    "workflow",
]
Part: TypeAlias = TextPart | ImagePart | ReasoningPart | ToolCallPart | ToolResultPart


@frozen(kw_only=True)
class Message:
    """One entry of a transcript."""

    id: str = described("Its id.")
    lane_id: str = described("Its lane.")
    turn_id: str = described("Its turn.")
    role: Literal["user", "assistant", "tool"] = described("A `tool` message has the result of one call.")
    origin: Origin = described(
        "Who wrote it. The `host` reports an undo, a `parent` gives a subagent its task, and a `hook` "
        "is a package's."
    )
    parts: list[Part] = described("Its content.")
    created_at: datetime = described("When it was written.")
    note: str | None = optional("What Narya tells the model before a user message, such as the date.")
    sender: str | None = optional("The session that sent an `intercom` message.")
    typed: str | None = optional(
        "What the person typed, if the text expands a `/name` or a hook withheld it."
    )
    model: str | None = optional("The `provider/model` that wrote an assistant message.")
    usage: Usage | None = optional("What the request for an assistant message took.")
    kept: list[str] | None = optional("The earlier messages that follow a summary word for word.")


@frozen(kw_only=True)
class Limits:
    """The most that a turn may take. One that is absent has its default."""

    steps: Annotated[int, Meta(ge=1, le=10**9)] | None = optional("Requests to the model.")
    tokens: Annotated[int, Meta(ge=1, le=10**15)] | None = optional(
        "Input and output tokens, over all requests."
    )
    cost: Annotated[float, Meta(gt=0, le=10**9)] | None = optional("USD.")
    seconds: Annotated[float, Meta(gt=0, le=10**9)] | None = optional(
        "From its start, with any wait for a person."
    )


@frozen(kw_only=True)
class TurnAccepted:
    """A message that is in the store."""

    turn_id: str = described("The turn that takes it.")


class TurnStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    INTERRUPTED = "interrupted"
    LIMITED = "limited"
    FAILED = "failed"

    @property
    def has_ended(self) -> bool:
        return self not in ("queued", "running", "waiting")


@frozen(kw_only=True)
class Turn:
    """All that a model does about one message."""

    id: str = described("Its id.")
    session_id: str = described("Its session.")
    lane_id: str = described("Its lane.")
    origin: Origin = described("That of the message that started it.", default="person")
    status: TurnStatus = described(
        "`waiting` is for a person's decision. `limited` means that a limit ended it."
    )
    text: str | None = optional(
        "The text of the model's last reply, passing over those that only make calls."
    )
    error: Error | None = optional("Why it ended, unless it completed.")
    usage: Usage = described("What it has taken.", factory=Usage)
    created_at: datetime = described("When its message was accepted.")
    finished_at: datetime | None = optional("When it ended.")
