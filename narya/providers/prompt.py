"""One conversation with one model, kept as the bytes of its next request."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import frozen

from narya.model.choices import Effort
from narya.model.messages import ImagePart, Message, ToolResultPart
from narya.providers.history import History
from narya.providers.images import ImageBudget
from narya.providers.json_text import encode
from narya.providers.quirks import Quirks
from narya.providers.tool_definitions import portable_name, portable_tools
from narya.providers.wires.writer import Writer

BYTES_PER_TOKEN = 4
_TOKENS_PER_IMAGE = 1500


@frozen
class Request:
    """All of a request but its output limit, which may depend on `estimated_tokens`."""

    history: History
    head: bytes
    estimated_tokens: int

    def body(self, max_output: int | None) -> bytes:
        """What changes between requests comes last, so that each starts with the one before."""
        writer, items = self.history.writer, self.history.items.copy()
        if marked := writer.marked(self.history.last_item):
            items[-1] = encode(marked)
        pieces = [b","] * (2 * len(items) + 1)
        pieces[1::2] = items
        pieces[0], pieces[-1] = self.head, b"]," + encode(writer.settings(max_output))[1:]
        return b"".join(pieces)


class Prompt:
    """Made by `Model.new_prompt`. The history is encoded again only if something in it has to change."""

    def __init__(
        self,
        writer_type: type[Writer],
        model_id: str,
        instructions: str,
        tools: Sequence[Mapping[str, Any]],
        cache_key: str,
        effort: Effort | None,
    ) -> None:
        self.effort = effort
        # Those of the last request.
        self.quirks: Quirks | None = None
        self.tool_names = {portable_name(tool["name"]): tool["name"] for tool in tools}
        self._writer_type, self._model_id = writer_type, model_id
        self._instructions, self._tools, self._cache_key = instructions, list(tools), cache_key
        self._messages: list[Message] = []
        self._images = ImageBudget(writer_type.image_rules)
        self._opaque_from = 0
        self._history: History | None = None
        self._head = b""
        self._encoded = 0

    def append(self, message: Message) -> None:
        self._messages.append(message)
        if (images := _images_in(message)) and self._images.add(images):
            self._history = None

    def drop_opaque(self) -> bool:
        """Leave out the signed and encrypted blocks so far. False if there are none."""
        if not (self._history and self._history.has_opaque):
            return False
        self._opaque_from, self._history = len(self._messages), None
        return True

    def drop_images(self) -> bool:
        """Leave out the images so far. False if there are none."""
        if not self._images:
            return False
        self._images.drop_all()
        self._history = None
        return True

    def request(self, quirks: Quirks, extra: Sequence[Message] = ()) -> Request:
        """`extra` follows the history in this request alone."""
        if self._history is None or self.quirks != quirks:
            self.quirks, self._history, self._encoded = quirks, self._start(quirks), 0
        history = self._history
        for index in range(self._encoded, len(self._messages)):
            history.add(self._messages[index], keep_opaque=index >= self._opaque_from)
        self._encoded = len(self._messages)
        if extra or not history.awaits_reply:
            history = history.fork()
            for message in extra:
                history.add(message, keep_opaque=False)
            history.complete()
        text_tokens = (len(self._head) + history.text_bytes) // BYTES_PER_TOKEN
        return Request(history, self._head, text_tokens + len(self._images) * _TOKENS_PER_IMAGE)

    def _start(self, quirks: Quirks) -> History:
        name = self._model_id.partition("/")[2]
        writer = self._writer_type(name, quirks, quirks.effort_for(self.effort), self._cache_key)
        tools = portable_tools(self._tools[: writer.most_tools])
        # The last field is the list of messages, which is left open.
        head = encode(writer.head(self._instructions if self._instructions.strip() else "", tools))[:-2]
        self._head = head if head.endswith(b"[") else head + b","
        return History(writer, self._model_id, self._images.objection)


def _images_in(message: Message) -> list[ImagePart]:
    images: list[ImagePart] = []
    for part in message.parts if message.role != "assistant" else ():
        if isinstance(part, ImagePart):
            images.append(part)
        elif isinstance(part, ToolResultPart):
            images += part.images or ()
    return images
