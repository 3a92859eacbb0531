"""Chat completions, as OpenAI and the many compatible servers speak it."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from narya.model.messages import ImagePart, Part, ReasoningPart, ToolCallPart, ToolResultPart, Usage
from narya.providers.failures import AttemptError, from_error
from narya.providers.json_text import count_at, dig, encode
from narya.providers.reply import DeltaKind, Stop
from narya.providers.tool_definitions import Tool
from narya.providers.wires.reader import Block, Reader
from narya.providers.wires.writer import (
    CACHE_MARKER,
    AssistantPart,
    Item,
    UserPart,
    Writer,
    data_url,
    opaque_of,
    present,
)
from narya.wire.lenient import is_strict

_STOPS: dict[str, Stop] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
    "sensitive": "refusal",
}
_FAILURES = ("error", "network_error", "insufficient_system_resource")


class ChatWriter(Writer):
    path = "/chat/completions"
    has_images_in_results = False

    @property
    def most_tools(self) -> int | None:
        return self.quirks.most_tools

    def head(self, instructions: str, tools: Sequence[Tool]) -> Item:
        definitions = [
            {
                "type": "function",
                "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema},
            }
            for tool in tools
        ]
        system = {"role": self.quirks.instructions_role, "content": self._content(instructions)}
        messages = [self.marked(system) or system] if instructions else []
        return {"model": self.model, **present(tools=definitions), "messages": messages}

    def settings(self, max_output: int | None) -> Item:
        quirks = self.quirks
        settings = present(
            stream=True,
            stream_options=quirks.stream_options and {"include_usage": True},
            prompt_cache_key=quirks.cache_key and self.cache_key,
        )
        if quirks.store_field:
            settings["store"] = False
        if self.effort:
            settings[quirks.effort_field] = {
                "reasoning_effort": self.effort,
                "reasoning": {"effort": self.effort},
                "thinking": {"type": "disabled" if self.effort == "none" else "enabled"},
            }[quirks.effort_field]
        return settings | present(**{quirks.limit_field: max_output})

    def user(self, parts: Sequence[UserPart]) -> list[Item]:
        texts = [part.text for part in parts if not isinstance(part, ImagePart)]
        if len(texts) == len(parts):
            return [{"role": "user", "content": self._content("\n\n".join(texts))}]
        content = [
            {"type": "image_url", "image_url": {"url": data_url(part)}}
            if isinstance(part, ImagePart)
            else {"type": "text", "text": part.text}
            for part in parts
        ]
        return [{"role": "user", "content": content}]

    def assistant(self, parts: Sequence[AssistantPart]) -> list[Item]:
        texts, calls = [], []
        reasoning: Item = {}
        for part in parts:
            if isinstance(part, ToolCallPart):
                function = {"name": part.name, "arguments": encode(part.arguments).decode()}
                signature = present(extra_content=opaque_of(part, "extra_content"))
                calls.append({"id": part.id, "type": "function", "function": function, **signature})
            elif isinstance(part, ReasoningPart) and (details := opaque_of(part, "details")):
                reasoning["reasoning_details"] = details
            elif isinstance(part, ReasoningPart) and (field := opaque_of(part, "field")):
                reasoning |= {field: part.text} if self.quirks.replays_reasoning else {}
            elif part.text.strip():
                texts.append(part.text)
        if calls and self.quirks.reasoning_with_calls:
            reasoning.setdefault("reasoning_content", "")
        content = "\n\n".join(texts) or None
        return [{"role": "assistant", "content": content, **reasoning, **present(tool_calls=calls)}]

    def results(self, results: Sequence[ToolResultPart]) -> list[Item]:
        return [
            {"role": "tool", "tool_call_id": result.call_id, "content": self._content(result.text)}
            for result in results
        ]

    def marked(self, last: Item) -> Item | None:
        if not self._is_marked:
            return None
        content = list(last["content"])
        for index in reversed(range(len(content))):
            if content[index]["type"] == "text":
                content[index] = content[index] | CACHE_MARKER
                break
        return last | {"content": content}

    @property
    def _is_marked(self) -> bool:
        return self.quirks.cache_markers and self.model.startswith(self.quirks.marked_models)

    def _content(self, text: str) -> str | list[Item]:
        """Every server takes a string, but only a part can carry a marker."""
        return [{"type": "text", "text": text}] if self._is_marked else text


class _Function(msgspec.Struct, gc=False):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _Call(msgspec.Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Delta(msgspec.Struct, gc=False):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_Call] | None = None


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    # From a server that does not stream.
    message: _Delta | None = None
    finish_reason: str | None = None
    usage: Any = None
    error: Any = None


class _Chunk(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None
    # Groq's own place for the usage, and for the reason that it stopped a stream early.
    x_groq: Any = None


class ChatReader(Reader):
    decoder = msgspec.json.Decoder(_Chunk)

    def __init__(self, max_output: int | None = None) -> None:
        super().__init__(max_output)
        self._is_refusal = False
        self._last_call: Block | None = None
        self._calls_by_id: dict[str, Block] = {}
        # OpenRouter's reasoning, each entry with the pieces of its text.
        self._details: list[tuple[dict[str, Any], list[str]]] = []

    def on_event(self, event: _Chunk) -> None:
        if usage := event.usage or (event.x_groq and dig(event.x_groq, "usage")):
            self._count(usage)
        if error := event.error or (event.x_groq and dig(event.x_groq, "error")):
            raise from_error(error)
        if not event.choices:
            return
        choice = event.choices[0]
        if delta := choice.delta or choice.message:
            if thought := delta.reasoning_content or delta.reasoning:
                field = "reasoning_content" if delta.reasoning_content else "reasoning"
                self._say("reasoning", thought).opaque.setdefault("field", field)
            if delta.reasoning_details:
                self._add_details(delta.reasoning_details)
            if content := delta.content:
                if isinstance(content, str):
                    self._say("text", content)
                else:
                    self._add_array(content)
            if delta.refusal:
                self._is_refusal = True
                self._say("text", delta.refusal)
            for call in delta.tool_calls or ():
                self._add_call(call)
        if choice.usage:
            self._count(choice.usage)
        if choice.error:
            raise from_error(choice.error)
        if reason := choice.finish_reason:
            if reason in _FAILURES:
                raise AttemptError(f"its reply ended with {reason}", is_passing=True)
            self.stop = _STOPS.get(reason, "end")

    def on_done(self) -> None:
        self.stop, self.is_over = self.stop or "end", True

    def finish(self, tool_names: Mapping[str, str]) -> tuple[list[Part], Stop]:
        for detail, pieces in self._details:
            if pieces:
                detail["summary" if detail.get("type") == "reasoning.summary" else "text"] = "".join(pieces)
        if self._details:
            self.blocks["reasoning"].opaque = {"details": [detail for detail, _ in self._details]}
        if self._is_refusal and self.stop:
            self.stop = "refusal"
        return super().finish(tool_names)

    def _say(self, kind: DeltaKind, text: str) -> Block:
        block = self.blocks.get(kind) or self.open(kind, Block(kind))
        self.write(block, text)
        return block

    def _add_array(self, content: list[dict[str, Any]]) -> None:
        """Mistral's form of content."""
        for part in content:
            if isinstance(thoughts := part.get("thinking"), list):
                self._say("reasoning", "".join(str(dig(each, "text") or "") for each in thoughts))
            elif isinstance(text := part.get("text"), str):
                self._say("text", text)

    def _add_details(self, details: list[dict[str, Any]]) -> None:
        """An entry comes in pieces, and has to go back whole, since its signature covers all of its text."""
        self._say("reasoning", "")
        for detail in details:
            last = self._details[-1][0] if self._details else {}
            is_same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
            if not (last and is_same) or "data" in detail:
                self._details.append(({}, []))
                # This counts the entry towards the limit on a reply's parts.
                self.open(None, Block("unknown"))
            merged, pieces = self._details[-1]
            merged.update({key: value for key, value in detail.items() if value or value == 0})
            if isinstance(text := detail.get("text", detail.get("summary")), str):
                pieces.append(text)

    def _add_call(self, call: _Call) -> None:
        function = call.function or _Function()
        if call.index is not None:
            block = self.blocks.get(call.index)
        else:
            block = self._calls_by_id.get(call.id) if call.id else self._last_call
        # Some servers give every call the same index, or none, and some give two calls the same id.
        is_another = (
            block
            and function.name
            and block.name
            and (
                (call.id and block.id and call.id != block.id)
                or (call.index is None and _is_json(block.text))
            )
        )
        if block is None or is_another:
            block = self.open(call.index, Block("call"))
        block.id, block.name = block.id or call.id or "", block.name or function.name or ""
        self._last_call = self._calls_by_id[block.id] = block
        if call.extra_content:
            block.opaque["extra_content"] = call.extra_content
        if (arguments := function.arguments) is not None:
            self.write(block, arguments if isinstance(arguments, str) else encode(arguments).decode())

    def _count(self, usage: Any) -> None:
        prompt, output = count_at(usage, "prompt_tokens"), count_at(usage, "completion_tokens")
        cost = dig(usage, "cost")
        # With the user's own key for the upstream provider, OpenRouter's cost is only its fee.
        upstream = dig(usage, "is_byok") and dig(usage, "cost_details", "upstream_inference_cost")
        costs = [each for each in (cost, upstream) if type(each) in (int, float) and 0 <= each < 1e9]
        self.usage = Usage(
            input_tokens=prompt,
            cache_read_tokens=count_at(usage, "prompt_tokens_details", "cached_tokens")
            or count_at(usage, "prompt_cache_hit_tokens")
            or count_at(usage, "cached_tokens"),
            cache_write_tokens=count_at(usage, "prompt_tokens_details", "cache_write_tokens"),
            # xAI counts reasoning only in the total.
            output_tokens=max(output, count_at(usage, "total_tokens") - prompt) if prompt else output,
            cost=float(sum(costs)) if costs else None,
        )


def _is_json(text: str) -> bool:
    return is_strict(text.encode(errors="replace"))
