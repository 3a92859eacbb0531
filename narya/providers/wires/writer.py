"""What the writers of requests share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

from narya.model.choices import Effort
from narya.model.messages import ImagePart, ReasoningPart, TextPart, ToolCallPart, ToolResultPart
from narya.providers.images import ImageRules
from narya.providers.quirks import Quirks
from narya.providers.tool_definitions import Tool

Item: TypeAlias = dict[str, Any]
UserPart: TypeAlias = TextPart | ImagePart
AssistantPart: TypeAlias = TextPart | ReasoningPart | ToolCallPart

CACHE_MARKER = {"cache_control": {"type": "ephemeral"}}


class Writer(ABC):
    """Writes the messages of one conversation, in order.

    What it is given is already well-formed: no message is empty, ids and names suit the wire, each call has
    a result, and an `opaque` is left only on the parts that this model wrote.
    """

    image_rules: ClassVar[ImageRules] = ImageRules()
    needs_max_output: ClassVar[bool] = False

    def __init__(self, model: str, quirks: Quirks, effort: Effort | None, cache_key: str) -> None:
        self.model, self.quirks, self.effort, self.cache_key = model, quirks, effort, cache_key[:64]

    @property
    def has_images_in_results(self) -> bool:
        return True

    @property
    def most_tools(self) -> int | None:
        return None

    @property
    def headers(self) -> dict[str, str]:
        return {}

    @property
    @abstractmethod
    def path(self) -> str: ...

    @abstractmethod
    def head(self, instructions: str, tools: Sequence[Tool]) -> Item:
        """The fields that never change. The last is the list of messages."""

    @abstractmethod
    def settings(self, max_output: int | None) -> Item:
        """The fields that follow the messages. There is at least one."""

    @abstractmethod
    def user(self, parts: Sequence[UserPart]) -> list[Item]: ...

    @abstractmethod
    def assistant(self, parts: Sequence[AssistantPart]) -> list[Item]: ...

    @abstractmethod
    def results(self, results: Sequence[ToolResultPart]) -> list[Item]: ...

    def marked(self, last: Item) -> Item | None:
        """The last message with a cache marker, if the wire needs one there."""
        return None


def opaque_of(part: AssistantPart, key: str) -> Any:
    return part.opaque.get(key) if part.opaque else None


def data_url(image: ImagePart) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def present(**fields: Any) -> Item:
    """Those of the fields that are not empty."""
    return {name: value for name, value in fields.items() if value}
