"""Anthropic Messages."""

import base64
import hashlib
import struct
from collections.abc import Iterator
from typing import ClassVar

from ..answer import MAX_OUTPUT, Answer
from ..script import Call, Json, ModelImage, ModelMessage, ModelRequest
from .base import PIECE, Frame, ProviderError, Wire, deltas, named_event, parse_arguments, require
from .rules import add_tool, blocks, check_count, check_pattern, check_results, check_schema, read_image

_STOPS = {"end": "end_turn", "calls": "tool_use", "length": "max_tokens"}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class Anthropic(Wire):
    api = "anthropic"
    endpoint = "/messages"
    errors: ClassVar = {
        "key": ("invalid x-api-key", 401, None),
        "model": ("model: {model}", 404, None),
        "quota": ("Your credit balance is too low to access the Anthropic API.", 400, None),
        "overflow": ("prompt is too long: {tokens} tokens > {window} maximum", 400, None),
        "signature": ("messages.1.content.0: Invalid `signature` in `thinking` block", 400, None),
        "overloaded": ("Overloaded", 529, None),
    }

    def key(self, request: ModelRequest) -> str | None:
        return request.headers.get("x-api-key") or super().key(request)

    def read(self, request: ModelRequest, body: Json) -> list[int]:
        request.model, request.stream = body["model"], bool(body.get("stream"))
        require("anthropic-version" in request.headers, "anthropic-version: header is required")
        _read_limits(request, body)
        marks = []
        for tool in body.get("tools", []):
            add_tool(request, tool)
            check_schema(tool["input_schema"], tool["name"])
            marks += [0] * _marked(tool)
        system = blocks(body.get("system") or [])
        request.instructions = "\n".join(map(_text, system))
        marks += [1] * sum(map(_marked, system))
        require(body["messages"], "messages: at least one message is required")
        for entry in body["messages"]:
            marks += self._read_message(entry, request.messages)
        marks += [len(request.messages) + 1] * _marked(body)
        require(
            len(marks) <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {len(marks)}."
        )
        _check_history(request.messages)
        return marks

    def _read_message(self, entry: Json, messages: list[ModelMessage]) -> list[int]:
        role = entry["role"]
        require(role in ("user", "assistant"), f'messages: Unexpected role "{role}"')
        require(entry["content"], "messages: all messages must have non-empty content")
        marks = []
        message = None
        for block in blocks(entry["content"]):
            if (role, block["type"]) == ("user", "tool_result"):
                message = None
                messages.append(self._read_result(block))
                marks += [len(messages) + 1] * sum(map(_marked, blocks(block.get("content"))))
            else:
                if message is None:
                    messages.append(message := ModelMessage(role))
                self._read_block(block, message)
            marks += [len(messages) + 1] * _marked(block)
        return marks

    def _read_result(self, block: Json) -> ModelMessage:
        result = ModelMessage("tool", call_id=block["tool_use_id"], is_error=bool(block.get("is_error")))
        content = blocks(block.get("content") or [])
        require(content or not result.is_error, "tool_result: content cannot be empty if `is_error` is true")
        if isinstance(block.get("content"), str):
            result.text = block["content"]
        else:
            for inner in content:
                self._read_block(inner, result)
        return result

    def _read_block(self, block: Json, message: ModelMessage) -> None:
        match message.role, block["type"]:
            case _, "text":
                message.add_text(_text(block))
            case "user" | "tool", "image":
                message.images.append(read_image(block["source"]["media_type"], block["source"]["data"]))
            case "assistant", "tool_use":
                check_pattern(block["id"], "[a-zA-Z0-9_-]{1,64}", "tool_use.id")
                check_pattern(block["name"], ".{1,200}", "tool_use.name")
                require(
                    isinstance(block["input"], dict), "tool_use.input: Input should be a valid dictionary"
                )
                message.calls.append(Call(block["name"], block["input"], block["id"]))
            case "assistant", "thinking":
                require(not _marked(block), "thinking.cache_control: Extra inputs are not permitted")
                if self.verify(block["signature"]) != _digest(block["thinking"]):
                    raise self.error("signature")
                message.reasoning += block["thinking"]
            case "assistant", "redacted_thinking":
                self.verify(block["data"])
            case role, kind:
                raise ProviderError(f"messages: `{kind}` blocks are not permitted in {role} content")

    def whole(self, answer: Answer, body: Json) -> Json:
        content: list[Json] = []
        if answer.reasoning:
            signature = self.sign(_digest(answer.reasoning))
            shown = {"type": "thinking", "thinking": answer.reasoning, "signature": signature}
            content.append({"type": "redacted_thinking", "data": signature} if answer.redacted else shown)
        if answer.text:
            content.append({"type": "text", "text": answer.text})
        for index, call in enumerate(answer.calls):
            arguments = parse_arguments(call.arguments_text)
            block = {"type": "tool_use", "id": call.id or f"toolu_{answer.id}{index}", "name": call.name}
            content.append({**block, "input": arguments if isinstance(arguments, dict) else {}})
        usage = answer.usage
        return {
            "id": f"msg_{answer.id}",
            "type": "message",
            "role": "assistant",
            "model": answer.model,
            "content": content,
            "stop_reason": _STOPS.get(answer.stop, answer.stop),
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
                "cache_creation_input_tokens": usage.cache_write_tokens,
                "cache_read_input_tokens": usage.cache_read_tokens,
                "output_tokens": usage.output_tokens,
            },
        }

    def stream(self, answer: Answer, body: Json) -> Iterator[Frame]:
        message = self.whole(answer, body)
        opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
        yield named_event("message_start", message=message | opening)
        yield named_event("ping")
        arguments = (call.arguments_text for call in answer.calls)
        for index, block in enumerate(message["content"]):
            yield from _stream_block(index, block, arguments)
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield named_event("message_delta", delta=ending, usage={"output_tokens": answer.usage.output_tokens})
        yield named_event("message_stop")

    def error_body(self, error: ProviderError, retry_after: float | None = None) -> Json:
        kind = _ERROR_TYPES.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
        return {
            "type": "error",
            "error": {"type": kind, "message": error.message},
            "request_id": "req_sample",
        }

    def error_frames(self, error: ProviderError, sent: int) -> list[Frame]:
        return [named_event("error", error=self.error_body(error)["error"])]

    def describe(self, name: str, window: int | None) -> Json:
        return {
            "type": "model",
            "id": name,
            "display_name": name,
            "created_at": "2025-01-01T00:00:00Z",
            "max_input_tokens": window,
            "max_tokens": MAX_OUTPUT,
        }

    def listing(self, entry: Json) -> Json:
        return {"data": [entry], "has_more": False, "first_id": entry["id"], "last_id": entry["id"]}


def _marked(block: Json) -> bool:
    return block.get("cache_control") is not None


def _digest(thinking: str) -> str:
    return hashlib.sha256(thinking.encode(errors="replace")).hexdigest()


def _text(block: Json) -> str:
    text: str = block["text"]
    require(text and not text.isspace(), "text content blocks must be non-empty, and not only whitespace")
    return text


def _read_limits(request: ModelRequest, body: Json) -> None:
    request.max_output = limit = body["max_tokens"]
    check_count(limit or 0, 1, MAX_OUTPUT, "max_tokens")
    thinking = body.get("thinking") or {"type": "disabled"}
    check_pattern(thinking["type"], "enabled|adaptive|disabled", "thinking.type")
    if thinking["type"] == "enabled":
        check_count(thinking["budget_tokens"], 1024, MAX_OUTPUT, "thinking.budget_tokens")
        require(
            thinking["budget_tokens"] < limit, "`max_tokens` must be greater than `thinking.budget_tokens`"
        )
    else:
        require("budget_tokens" not in thinking, "thinking.budget_tokens: Extra inputs are not permitted")
    request.effort = body.get("output_config", {}).get("effort") or thinking.get("budget_tokens")


def _check_history(messages: list[ModelMessage]) -> None:
    ids = [call.id for message in messages for call in message.calls]
    require(len(set(ids)) == len(ids), "messages: `tool_use` ids must be unique")
    check_results(
        messages,
        no_result="`tool_use` ids were found without `tool_result` blocks immediately after: {}.",
        no_call="unexpected `tool_use_id` found in `tool_result` blocks: {}.",
    )
    images = [image for message in messages for image in message.images]
    require(len(images) <= 100, f"Too much media: {len(images)} images > 100")
    longest = 2000 if len(images) > 20 else 8000
    for image in images:
        require(len(image.data) <= 5 << 20, f"image exceeds 5 MB maximum: {len(image.data)} bytes")
        require(
            _longest_side(image) <= longest, f"image dimensions exceed max allowed size: {longest} pixels"
        )


def _longest_side(image: ModelImage) -> int:
    """Return a PNG's larger dimension, or 0 for another format."""
    header = base64.b64decode(image.data[:32])
    return max(struct.unpack(">II", header[16:])) if header[12:16] == b"IHDR" and len(header) == 24 else 0


def _stream_block(index: int, block: Json, arguments: Iterator[str]) -> Iterator[Frame]:
    def delta(kind: str, **fields: str) -> Frame:
        return named_event("content_block_delta", index=index, delta={"type": kind, **fields})

    empty: Json = {"text": "", "thinking": "", "signature": "", "input": {}}
    opening = {name: empty.get(name, value) for name, value in block.items()}
    yield named_event("content_block_start", index=index, content_block=opening)
    match block["type"]:
        case "thinking":
            yield from deltas("reasoning", block["thinking"], delta("thinking_delta", thinking=PIECE))
            yield delta("signature_delta", signature=block["signature"])
        case "text":
            yield from deltas("text", block["text"], delta("text_delta", text=PIECE))
        case "tool_use":
            # A call with no arguments streams an empty string, not an empty object.
            text = next(arguments)
            event = delta("input_json_delta", partial_json=PIECE)
            yield from deltas("arguments", "" if text == "{}" else text, event)
    yield named_event("content_block_stop", index=index)
