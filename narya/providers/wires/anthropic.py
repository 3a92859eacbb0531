"""Anthropic Messages."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from narya.model.messages import ImagePart, ReasoningPart, ToolCallPart, ToolResultPart, Usage
from narya.providers.failures import AttemptError, from_error
from narya.providers.images import ImageRules
from narya.providers.json_text import count_at, dig, encode
from narya.providers.reply import Stop
from narya.providers.tool_definitions import Tool
from narya.providers.wires.reader import Block, Reader
from narya.providers.wires.writer import (
    CACHE_MARKER,
    AssistantPart,
    Item,
    UserPart,
    Writer,
    opaque_of,
    present,
)

# Claude 4.6 and later.
_ADAPTIVE = re.compile(r"claude-(fable|mythos|[a-z]+-(4[-.][6-9](?!\d)|[5-9]|\d\d(?!\d)))")
_BUDGETS = {"low": 2048, "medium": 8192, "high": 16384}
_SMALLEST_BUDGET = 1024
_STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}


class AnthropicWriter(Writer):
    image_rules = ImageRules(most_bytes=5 * 1024 * 1024, longest_side=8000)
    needs_max_output = True
    path = "/messages"
    # Whether the reply that began the present run of calls began with thinking. None outside a run.
    _began_with_thinking: bool | None = None

    @property
    def headers(self) -> dict[str, str]:
        return {"anthropic-beta": "thinking-binding-controls-2026-08-01"} if self._drops_unbound else {}

    def head(self, instructions: str, tools: Sequence[Tool]) -> Item:
        definitions = [
            present(name=tool.name, description=tool.description, input_schema=tool.schema) for tool in tools
        ]
        # The marker here lets other conversations, and this one after a summary, reuse the start.
        system = instructions and [{"type": "text", "text": instructions, **self._marker}]
        return {"model": self.model, **present(tools=definitions, system=system), "messages": []}

    def settings(self, max_output: int | None) -> Item:
        # At the top level, a marker stands for the last block, so no message ever has to change.
        return {"stream": True, "max_tokens": max_output, **self._marker, **self._thinking(max_output or 0)}

    def user(self, parts: Sequence[UserPart]) -> list[Item]:
        content = [_image(part) if isinstance(part, ImagePart) else _text(part.text) for part in parts]
        return [{"role": "user", "content": content}]

    def assistant(self, parts: Sequence[AssistantPart]) -> list[Item]:
        content = [block for part in parts if (block := _block(part))]
        while "thinking" in content[-1]["type"]:
            content.pop()
        if not any(isinstance(part, ToolCallPart) for part in parts):
            self._began_with_thinking = None
        elif self._began_with_thinking is None:
            self._began_with_thinking = "thinking" in content[0]["type"]
        return [{"role": "assistant", "content": content}]

    def results(self, results: Sequence[ToolResultPart]) -> list[Item]:
        content = [
            {
                "type": "tool_result",
                "tool_use_id": result.call_id,
                "content": [_text(result.text), *map(_image, result.images)]
                if result.images
                else result.text,
                **present(is_error=result.is_error),
            }
            for result in results
        ]
        return [{"role": "user", "content": content}]

    @property
    def _marker(self) -> Item:
        return CACHE_MARKER if self.quirks.cache_markers else {}

    @property
    def _is_adaptive(self) -> bool:
        return self.quirks.adaptive_thinking or bool(_ADAPTIVE.search(self.model))

    @property
    def _drops_unbound(self) -> bool:
        is_wanted = self.quirks.drop_unbound_thinking and self.quirks.block_binding
        return is_wanted and self._is_adaptive and self.effort != "none"

    def _thinking(self, max_output: int) -> Item:
        if self.effort == "none":
            return {"thinking": {"type": "disabled"}}
        if self._drops_unbound or (self.effort and self._is_adaptive):
            binding = self._drops_unbound and {"prefix_mismatch_behavior": "drop_block"}
            thinking = present(type="adaptive", display="summarized", block_binding=binding)
            return present(thinking=thinking, output_config=present(effort=self.effort))
        # With a budget, thinking cannot start in the middle of a run of calls.
        if self.effort is None or self._began_with_thinking is False:
            return {}
        budget = min(_BUDGETS[self.effort], max_output * 3 // 4)
        return (
            {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= _SMALLEST_BUDGET else {}
        )


def _text(text: str) -> Item:
    return {"type": "text", "text": text}


def _image(image: ImagePart) -> Item:
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}}


def _block(part: AssistantPart) -> Item | None:
    if isinstance(part, ToolCallPart):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
    if isinstance(part, ReasoningPart):
        if signature := opaque_of(part, "signature"):
            return {"type": "thinking", "thinking": part.text, "signature": signature}
        if data := opaque_of(part, "redacted"):
            return {"type": "redacted_thinking", "data": data}
    return _text(part.text) if part.text.strip() else None


class _Content(msgspec.Struct, gc=False):
    """A block as it starts, or a delta."""

    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    stop_reason: str | None = None


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: _Content | None = None
    content_block: _Content | None = None
    message: Any = None
    usage: Any = None
    error: Any = None


class AnthropicReader(Reader):
    decoder = msgspec.json.Decoder(_Event)

    def __init__(self, max_output: int | None = None) -> None:
        super().__init__(max_output)
        self._counts: dict[str, Any] = {}
        self._inputs: dict[int, Any] = {}

    def on_event(self, event: _Event) -> None:
        if event.type == "content_block_delta" and (delta := event.delta):
            block = self.blocks.get(event.index) or self._start(event.index, delta)
            if text := delta.text or delta.thinking or delta.partial_json:
                self.write(block, text)
            elif delta.signature:
                block.opaque["signature"] = delta.signature
        elif event.type == "content_block_start" and (start := event.content_block):
            self.write(self._start(event.index, start), start.text or start.thinking or "")
        elif event.type == "content_block_stop" and event.index in self.blocks:
            block = self.blocks[event.index]
            block.is_whole = True
            # Some compatible servers give all the arguments at the start.
            if (arguments := self._inputs.pop(event.index, None)) and not block.text:
                self.write(block, encode(arguments).decode())
        elif event.type == "message_start":
            self._count(dig(event.message, "usage"))
        elif event.type == "message_delta":
            self._count(event.usage)
            if reason := event.delta and event.delta.stop_reason:
                # Anthropic says to discard such a reply, and not to run its calls.
                if reason == "schema_enforcement_failed":
                    raise AttemptError(f"its reply ended with {reason}", is_passing=True)
                self.stop = _STOPS.get(reason, "end")
        elif event.type == "message_stop":
            self.stop, self.is_over = self.stop or "end", True
        elif event.error or event.type == "error":
            raise from_error(event.error or event.message)

    def _start(self, index: int, start: _Content) -> Block:
        match start.type:
            case "text" | "text_delta":
                block = Block("text")
            case "thinking" | "thinking_delta" | "redacted_thinking":
                block = Block("reasoning", opaque=present(signature=start.signature, redacted=start.data))
            case "tool_use":
                block = Block("call", start.id or "", start.name or "", is_whole=False)
                self._inputs[index] = start.input
            case _:
                block = Block("unknown")
        return self.open(index, block)

    def _count(self, usage: Any) -> None:
        """Counts are cumulative, and an event may leave some out. `input_tokens` has none of the cache's."""
        if not isinstance(usage, dict):
            return
        for key in (
            "input_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
            "output_tokens",
        ):
            if usage.get(key) is not None:
                self._counts[key] = usage[key]
        read = count_at(self._counts, "cache_read_input_tokens")
        written = count_at(self._counts, "cache_creation_input_tokens")
        self.usage = Usage(
            input_tokens=count_at(self._counts, "input_tokens") + read + written,
            cache_read_tokens=read,
            cache_write_tokens=written,
            output_tokens=count_at(self._counts, "output_tokens"),
        )
