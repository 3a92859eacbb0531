"""OpenAI Responses, used with no state on the server."""

from collections.abc import Sequence
from typing import Any

import msgspec

from narya.model.messages import ImagePart, ReasoningPart, TextPart, ToolCallPart, ToolResultPart, Usage
from narya.providers.failures import from_error
from narya.providers.json_text import count_at, dig, encode
from narya.providers.tool_definitions import Tool
from narya.providers.wires.reader import Block, Reader
from narya.providers.wires.writer import AssistantPart, Item, UserPart, Writer, data_url, opaque_of, present

_SMALLEST_LIMIT = 16
_LONGEST_ID = 64
_KINDS: dict[str, Any] = {"message": "text", "reasoning": "reasoning", "function_call": "call"}
_DELTAS: dict[str, Any] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "call",
}


class ResponsesWriter(Writer):
    path = "/responses"

    def head(self, instructions: str, tools: Sequence[Tool]) -> Item:
        definitions = [
            {
                **present(type="function", name=tool.name, description=tool.description),
                "parameters": tool.schema,
                # Strict is the default, and makes every optional argument a required one.
                "strict": False,
            }
            for tool in tools
        ]
        return {"model": self.model, **present(instructions=instructions, tools=definitions), "input": []}

    def settings(self, max_output: int | None) -> Item:
        wants_summary = self.effort not in (None, "none") and self.quirks.reasoning_summary
        return {"stream": True, "store": False} | present(
            include=self.quirks.encrypted_reasoning and ["reasoning.encrypted_content"],
            prompt_cache_key=self.quirks.cache_key and self.cache_key,
            reasoning=present(effort=self.effort, summary=wants_summary and "auto"),
            max_output_tokens=max_output and max(max_output, _SMALLEST_LIMIT),
        )

    def user(self, parts: Sequence[UserPart]) -> list[Item]:
        return [{"type": "message", "role": "user", "content": [_input(part) for part in parts]}]

    def assistant(self, parts: Sequence[AssistantPart]) -> list[Item]:
        said = [
            part for part in parts if isinstance(part, ToolCallPart) or _reasoning(part) or part.text.strip()
        ]
        # A reasoning item needs the item that followed it, and an item with an id needs its reasoning.
        while _reasoning(said[-1]):
            said.pop()
        with_ids = any(map(_reasoning, said))
        return [_reasoning(part) or _output(part, with_ids) for part in said]

    def results(self, results: Sequence[ToolResultPart]) -> list[Item]:
        return [
            {
                "type": "function_call_output",
                "call_id": result.call_id,
                "output": [_input(TextPart(text=result.text)), *map(_input, result.images)]
                if result.images
                else result.text,
            }
            for result in results
        ]


def _input(part: UserPart) -> Item:
    if isinstance(part, ImagePart):
        return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
    return {"type": "input_text", "text": part.text}


def _reasoning(part: AssistantPart) -> Item | None:
    return opaque_of(part, "item") if isinstance(part, ReasoningPart) else None


def _output(part: AssistantPart, with_id: bool) -> Item:
    item_id = opaque_of(part, "item_id") if with_id else None
    if isinstance(part, ToolCallPart):
        call = {"call_id": part.id, "name": part.name, "arguments": encode(part.arguments).decode()}
        return present(type="function_call", id=item_id) | call
    message = present(type="message", role="assistant", phase=opaque_of(part, "phase"))
    if not item_id:
        return message | {"content": part.text}
    content = [{"type": "output_text", "text": part.text, "annotations": []}]
    return message | {"id": item_id, "status": "completed", "content": content}


class _Item(msgspec.Struct, gc=False):
    type: str = ""
    id: str | None = None
    status: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    phase: str | None = None
    encrypted_content: str | None = None
    summary: list[dict[str, Any]] | None = None
    content: list[dict[str, Any]] | None = None


class _Response(msgspec.Struct, gc=False):
    output: list[_Item] | None = None
    usage: Any = None
    error: Any = None
    incomplete_details: Any = None


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    delta: Any = None
    item_id: str | None = None
    output_index: int | None = None
    summary_index: int | None = None
    item: _Item | None = None
    response: _Response | None = None
    error: Any = None
    code: Any = None
    message: Any = None
    param: Any = None


class ResponsesReader(Reader):
    """Blocks are kept by `output_index`, or by id for llama.cpp, which gives no index."""

    decoder = msgspec.json.Decoder(_Event)
    _is_refusal = False

    def on_event(self, event: _Event) -> None:
        if (kind := _DELTAS.get(event.type)) and isinstance(event.delta, str):
            key = event.item_id if event.output_index is None else event.output_index
            self.write(self.blocks.get(key) or self.open(key, Block(kind, is_whole=False)), event.delta)
        elif event.item:
            key = event.item.id or event.item.call_id if event.output_index is None else event.output_index
            block = self.blocks.get(key) or self._open_item(key, event.item)
            if event.type == "response.output_item.done":
                self._close(block, event.item)
        elif event.type == "response.reasoning_summary_part.added":
            if event.summary_index and event.output_index in self.blocks:
                self.write(self.blocks[event.output_index], "\n\n")
        elif event.type in ("response.completed", "response.incomplete", "response.failed"):
            self._end(event.type, event.response or _Response())
        elif event.error or event.type == "error":
            raise from_error(
                event.error or {"code": event.code, "message": event.message, "param": event.param}
            )

    def _open_item(self, key: str | int | None, item: _Item) -> Block:
        kind = _KINDS.get(item.type, "unknown")
        return self.open(key, Block(kind, item.call_id or "", item.name or "", is_whole=False))

    def _close(self, block: Block, item: _Item) -> None:
        block.is_whole = item.status in (None, "completed")
        block.id, block.name = item.call_id or block.id, item.name or block.name
        contents = [*(item.summary or ()), *(item.content or ())]
        self._is_refusal |= any(each.get("type") == "refusal" for each in contents)
        if item.arguments:
            block.earlier, block.fresh = [], []
            self.write(block, item.arguments)
        elif not block.text:
            self.write(
                block, "\n\n".join(str(each.get("text") or each.get("refusal") or "") for each in contents)
            )
        item_id = item.id if item.id and len(item.id) <= _LONGEST_ID else None
        if block.kind != "reasoning":
            block.opaque = present(item_id=item_id, phase=item.phase)
        elif item_id and (item.encrypted_content or item.content):
            hidden = present(content=item.content, encrypted_content=item.encrypted_content)
            block.opaque = {
                "item": {"type": "reasoning", "id": item_id, "summary": item.summary or [], **hidden}
            }

    def _end(self, ending: str, response: _Response) -> None:
        if usage := response.usage:
            self.usage = Usage(
                input_tokens=count_at(usage, "input_tokens"),
                cache_read_tokens=count_at(usage, "input_tokens_details", "cached_tokens"),
                cache_write_tokens=count_at(usage, "input_tokens_details", "cache_write_tokens"),
                output_tokens=count_at(usage, "output_tokens"),
            )
        if response.error or ending == "response.failed":
            raise from_error(response.error)
        if not self.blocks:
            for index, item in enumerate(response.output or ()):
                self._close(self._open_item(index, item), item)
        # llama.cpp says `completed` even at the limit.
        is_at_limit = self.max_output and count_at(usage, "output_tokens") >= self.max_output
        if self._is_refusal or dig(response.incomplete_details, "reason") == "content_filter":
            self.stop = "refusal"
        else:
            self.stop = "length" if ending == "response.incomplete" or is_at_limit else "end"
        self.is_over = True
