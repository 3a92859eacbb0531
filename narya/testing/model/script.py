"""What a script is made of, and the requests that it answers."""

import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

Json: TypeAlias = dict[str, Any]
Api: TypeAlias = Literal["anthropic", "openai-responses", "openai-chat", "gemini"]
ErrorFault: TypeAlias = Literal["quota", "overflow", "signature"]
StreamFault: TypeAlias = Literal["stream-error", "stream-quota", "cut", "unfinished", "silent", "endless"]
_FAULTS = (*get_args(ErrorFault), *get_args(StreamFault), "html")


@dataclass(frozen=True)
class Call:
    """A call of a tool. Arguments given as a string are sent as they are, so they may be malformed."""

    name: str
    arguments: Json | str = field(default_factory=dict)
    id: str = field(default="", compare=False)

    @property
    def arguments_text(self) -> str:
        """The arguments as JSON."""
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True, kw_only=True)
class ModelUsage:
    """Token counts. Input includes cache reads and writes, and output includes reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(frozen=True)
class Reply:
    """The answer to one request. Raises ValueError for an unknown fault."""

    text: str = ""
    reasoning: str = ""
    calls: Sequence[Call] = ()
    stop: str | None = None
    usage: ModelUsage | None = None
    fault: int | ErrorFault | StreamFault | Literal["html"] | None = None
    hold: threading.Event | None = None
    retry_after: float | None = None
    message: str | None = None
    redacted: bool = False
    delay: float = 0

    def __post_init__(self) -> None:
        if self.fault not in (None, *_FAULTS) and self.fault not in range(300, 600):
            names = ", ".join(_FAULTS)
            raise ValueError(f"fault must be a status from 300 to 599 or one of {names}, not {self.fault!r}")


class ModelImage(NamedTuple):
    """An image in a request, with its bytes in base64."""

    media_type: str
    data: str


@dataclass(slots=True)
class ModelMessage:
    """A message of a request, the same on every wire. Each tool result is a message of its own."""

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    images: list[ModelImage] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    call_id: str | None = None
    is_error: bool = False
    reasoning: str = ""

    def add_text(self, text: str) -> None:
        """Add a block of text, on a line of its own."""
        self.text = f"{self.text}\n{text}" if self.text and text else self.text or text


@dataclass
class ModelRequest:
    """A request for a reply. If it was refused, the wire-neutral fields may stop at the mistake."""

    api: Api
    path: str
    headers: dict[str, str] = field(repr=False)
    raw: bytes = field(repr=False)
    model: str = ""
    stream: bool = False
    instructions: str = ""
    tools: dict[str, Json] = field(default_factory=dict)
    max_output: int | None = None
    effort: str | int | None = None
    messages: list[ModelMessage] = field(default_factory=list)
    status: int | None = None
    abandoned: threading.Event = field(default_factory=threading.Event, repr=False, compare=False)

    # Parsed again on demand, because a long conversation would otherwise keep every step's objects.
    @cached_property
    def body(self) -> Json:
        """The JSON that was sent."""
        body: Json = json.loads(self.raw)
        return body


ScriptFunction: TypeAlias = Callable[[ModelRequest], str | Reply]
ScriptItem: TypeAlias = str | Reply | ScriptFunction
