"""Turns any transcript into a well-formed run of one wire's messages, each encoded once."""

import re
from collections.abc import Callable
from copy import copy
from hashlib import sha256

from attrs import evolve

from narya.model.messages import (
    ImagePart,
    Message,
    ReasoningPart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
)
from narya.providers.images import real_type
from narya.providers.json_text import encode
from narya.providers.tool_definitions import portable_name
from narya.providers.wires.writer import AssistantPart, Item, UserPart, Writer

_NO_RESULT = "The call was interrupted. It may have run."


class History:
    """`objection` says why the image with a number is left out, if it is."""

    def __init__(self, writer: Writer, model_id: str, objection: Callable[[int], str | None]) -> None:
        self.writer = writer
        self.items: list[bytes] = []
        self.last_item: Item = {}
        self.text_bytes = 0
        self.has_opaque = False
        self._model_id, self._objection = model_id, objection
        self._images = 0
        self._role: str | None = None
        self._used_ids: set[str] = set()
        # The last reply's calls, by their ids in the transcript, and the results that have come for them.
        self._calls: dict[str, ToolCallPart] = {}
        self._results: dict[str, ToolResultPart] = {}

    @property
    def awaits_reply(self) -> bool:
        return self._role in ("user", "tool")

    def fork(self) -> "History":
        """A copy to add to for one request."""
        fork = copy(self)
        for name in ("writer", "items", "_used_ids", "_calls", "_results"):
            setattr(fork, name, copy(getattr(self, name)))
        return fork

    def add(self, message: Message, *, keep_opaque: bool) -> None:
        if message.role == "assistant":
            self._add_reply(message, keep_opaque and message.model == self._model_id)
            return
        parts: list[UserPart] = [TextPart(text=message.note)] if message.note else []
        for part in message.parts:
            if isinstance(part, ToolResultPart):
                parts += self._add_result(part)
            elif isinstance(part, ImagePart):
                parts.append(self._image(part))
            elif isinstance(part, TextPart):
                parts.append(part)
        self._add_user([part for part in parts if isinstance(part, ImagePart) or part.text.strip()])

    def complete(self) -> None:
        """End with something for the model to answer."""
        self._close_calls()
        if not self.awaits_reply:
            self._add_user([TextPart(text="Continue.")])

    def _add_user(self, parts: list[UserPart]) -> None:
        if not parts:
            return
        self._close_calls()
        if self._role in self.writer.quirks.no_user_after:
            self._write("assistant", self.writer.assistant([TextPart(text="Noted.")]))
        self._write("user", self.writer.user(parts))

    def _add_reply(self, message: Message, is_own: bool) -> None:
        parts: list[AssistantPart] = []
        for part in message.parts:
            if isinstance(part, TextPart | ReasoningPart | ToolCallPart):
                parts.append(part if is_own or not part.opaque else evolve(part, opaque=None))
        has_calls = any(isinstance(part, ToolCallPart) for part in parts)
        if not (has_calls or any(isinstance(part, TextPart) and part.text.strip() for part in parts)):
            return
        self._close_calls()
        if self._role in (None, "assistant"):
            self._add_user([TextPart(text="Continue.")])
        for index, part in enumerate(parts):
            if isinstance(part, ToolCallPart):
                call = evolve(part, id=self._wire_id(part.id), name=portable_name(part.name))
                parts[index] = self._calls[call.id if part.id in self._calls else part.id] = call
        self.has_opaque |= any(part.opaque for part in parts)
        self._write("assistant", self.writer.assistant(parts))

    def _add_result(self, result: ToolResultPart) -> list[UserPart]:
        """What is left to say as the user, which is all of a result whose call is not in the context."""
        shown = [self._image(image) for image in result.images or ()]
        images = [each for each in shown if isinstance(each, ImagePart)]
        texts = [result.text, *(each.text for each in shown if isinstance(each, TextPart))]
        text = "\n".join(each for each in texts if each.strip()) or ("(image)" if images else "(no output)")
        if result.call_id not in self._calls or result.call_id in self._results:
            return [TextPart(text=f"The result of an earlier call of {result.name}:\n{text}"), *images]
        self._results[result.call_id] = evolve(result, text=text, images=images)
        if len(self._results) == len(self._calls):
            self._close_calls()
        return []

    def _close_calls(self) -> None:
        """Write one result for each call, in the order of the calls."""
        if not self._calls:
            return
        missing = ToolResultPart(call_id="", name="", text=_NO_RESULT, is_error=True)
        results = [
            evolve(self._results.get(key, missing), call_id=call.id, name=call.name)
            for key, call in self._calls.items()
        ]
        self._calls, self._results = {}, {}
        self._write("tool", self.writer.results(results))
        if not self.writer.has_images_in_results:
            parts: list[UserPart] = []
            for result in results:
                if result.images:
                    parts += [TextPart(text=f"The images from call {result.call_id}:"), *result.images]
            self._add_user(parts)

    def _image(self, image: ImagePart) -> UserPart:
        objection = self._objection(self._images)
        self._images += 1
        if objection:
            return TextPart(text=f"[An image is left out: {objection}.]")
        self.text_bytes -= len(image.data)
        return evolve(image, media_type=real_type(image.data))

    def _wire_id(self, call_id: str) -> str:
        """The same id, unless the wire refuses it or an earlier call has it."""
        while call_id in self._used_ids or not re.fullmatch(self.writer.quirks.call_ids, call_id):
            seed = f"{len(self._used_ids)} {call_id}".encode(errors="replace")
            call_id = sha256(seed).hexdigest()[:9]
        self._used_ids.add(call_id)
        return call_id

    def _write(self, role: str, items: list[Item]) -> None:
        self._role, self.last_item = role, items[-1]
        for item in items:
            self.items.append(encode(item))
            self.text_bytes += len(self.items[-1])
