"""OpenAI Responses, without stored state."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from ..answer import MAX_OUTPUT, Answer
from ..script import Call, Json, ModelMessage, ModelRequest
from .base import PIECE, Frame, ProviderError, deltas, named_event, parse_arguments, require
from .openai import CREATED, OpenAi, add_function, read_data_url, read_effort
from .rules import blocks, check_count, check_pattern, check_results

_INCOMPLETE = {"end": None, "calls": None, "length": "max_output_tokens", "refusal": "content_filter"}
_ID_STARTS = {"reasoning": "rs", "message": "msg", "function_call": "fc"}
# An item that came after reasoning says so in its id, so the server needs no memory of it.
_AFTER_REASONING = re.compile(r"(?:msg|fc)_(\w+)_r\d*")


class Responses(OpenAi):
    api = "openai-responses"
    endpoint = "/responses"

    def read(self, request: ModelRequest, body: Json) -> None:
        request.model, request.stream = body["model"], bool(body.get("stream"))
        request.max_output = body.get("max_output_tokens")
        check_count(request.max_output, 16, MAX_OUTPUT, "max_output_tokens")
        request.effort = read_effort((body.get("reasoning") or {}).get("effort"))
        require(not body.get("previous_response_id"), "Previous response not found: the sample stores none.")
        for tool in body.get("tools", []):
            add_function(request, tool)
        require(body["input"], "Missing required parameter: 'input'.")
        items = (
            [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        )
        instructions = ModelMessage("user", body.get("instructions") or "")
        for item in items:
            if item.get("role") in ("system", "developer"):
                _read_content(item["content"], instructions)
            else:
                _read_item(item, request.messages)
        request.instructions = instructions.text
        self._check_items(items)
        check_results(
            request.messages,
            no_result="No tool output found for function call {}.",
            no_call="No tool call found for function call output with call_id {}.",
        )

    def _check_items(self, items: list[Json]) -> None:
        seen = set()
        for item, following in zip(items, [*items[1:], {}], strict=True):
            kind, item_id = item.get("type", "message"), item.get("id")
            if item_id is not None:
                check_pattern(item_id, f"(?=.{{1,64}}$){_ID_STARTS.get(kind, '')}[a-zA-Z0-9_-]*", "input.id")
            if kind == "reasoning":
                item_id = self._check_reasoning(item, following)
            if item_id is None:
                continue
            require(item_id not in seen, f"Duplicate item found with id {item_id}.")
            seen.add(item_id)
            if (origin := _AFTER_REASONING.fullmatch(item_id)) and f"rs_{origin[1]}" not in seen:
                raise ProviderError(
                    f"Item '{item_id}' of type '{kind}' was provided without its required"
                    f" 'reasoning' item: 'rs_{origin[1]}'."
                )

    def _check_reasoning(self, item: Json, following: Json) -> str:
        """Return the id that the item was given, which a client may leave out."""
        if not item.get("encrypted_content"):
            reason = "Items are not persisted when `store` is set to false."
            raise ProviderError(f"Item with id '{item.get('id')}' not found. {reason}", 404)
        item_id = self.verify(item["encrypted_content"])
        if item.get("id") not in (None, item_id):
            raise self.error("signature")
        require(
            following.get("role") == "assistant" or following.get("type") in ("function_call", "reasoning"),
            f"Item '{item_id}' of type 'reasoning' was provided without its required following item.",
        )
        return item_id

    def whole(self, answer: Answer, body: Json) -> Json:
        reason, usage = _INCOMPLETE.get(answer.stop, answer.stop), answer.usage
        status = "incomplete" if reason else "completed"
        output = self._output(answer, body)
        if output:
            output[-1]["status"] = status
        return _response(f"resp_{answer.id}", answer.model, status) | {
            "output": output,
            "incomplete_details": reason and {"reason": reason},
            "usage": {
                "input_tokens": usage.input_tokens,
                "input_tokens_details": {
                    "cached_tokens": usage.cache_read_tokens,
                    "cache_write_tokens": usage.cache_write_tokens,
                },
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
                "total_tokens": usage.input_tokens + usage.output_tokens,
            },
        }

    def _output(self, answer: Answer, body: Json) -> list[Json]:
        output: list[Json] = []
        stem = f"{answer.id}_r" if answer.reasoning else answer.id
        if answer.reasoning:
            summary = [] if answer.redacted else [{"type": "summary_text", "text": answer.reasoning}]
            output.append({"id": f"rs_{answer.id}", "type": "reasoning", "summary": summary})
            if "reasoning.encrypted_content" in (body.get("include") or []):
                output[0]["encrypted_content"] = self.sign(output[0]["id"])
        if answer.text:
            output.append(
                {
                    "id": f"msg_{stem}",
                    "type": "message",
                    "status": "completed",
                    "role": "assistant",
                    "phase": "commentary" if answer.calls else "final_answer",
                    "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
                }
            )
        return output + [
            {
                "id": f"fc_{stem}{index}",
                "type": "function_call",
                "status": "completed",
                "call_id": call.id or f"call_{answer.id}{index}",
                "name": call.name,
                "arguments": call.arguments_text,
            }
            for index, call in enumerate(answer.calls)
        ]

    def stream(self, answer: Answer, body: Json) -> Iterator[Frame]:
        response = self.whole(answer, body)
        opening = _response(response["id"], answer.model, "in_progress")
        frames = [named_event(f"response.{name}", response=opening) for name in ("created", "in_progress")]
        for index, item in enumerate(response["output"]):
            frames += _stream_item(index, item)
        frames.append(named_event(f"response.{response['status']}", response=response))
        return _numbered(frames, 0)

    def error_frames(self, error: ProviderError, sent: int) -> list[Frame]:
        details = self.error_body(error)["error"]
        failed = _response("resp_failed", "", "failed")
        failed["error"] = {"code": details["code"], "message": error.message}
        frames = [named_event("error", error=details), named_event("response.failed", response=failed)]
        return list(_numbered(frames, sent))


def _read_item(item: Json, messages: list[ModelMessage]) -> None:
    kind = item.get("type", "message")
    if kind == "function_call_output":
        messages.append(ModelMessage("tool", call_id=item["call_id"]))
        _read_content(item["output"], messages[-1])
        return
    role: Any = item["role"] if kind == "message" else "assistant"
    check_pattern(role, "user|assistant", "input.role")
    # The items of one reply make one message.
    if role == "user" or not messages or messages[-1].role != "assistant":
        messages.append(ModelMessage(role))
    message = messages[-1]
    if kind == "message":
        require(item["content"], f"The {role} message must not be empty.")
        _read_content(item["content"], message)
    elif kind == "reasoning":
        message.reasoning += "".join(part["text"] for part in item["summary"])
    elif kind == "function_call":
        check_pattern(item["call_id"], ".{1,64}", "input.call_id")
        check_pattern(item["name"], "[a-zA-Z0-9_-]+", "input.name")
        message.calls.append(Call(item["name"], parse_arguments(item["arguments"]), item["call_id"]))
    else:
        raise ProviderError(f"Invalid value: '{kind}' is not a type of input item.")


def _read_content(content: str | list[Json], message: ModelMessage) -> None:
    text_type = "output_text" if message.role == "assistant" else "input_text"
    for part in blocks(content, text_type):
        if part["type"] == text_type:
            message.add_text(part["text"])
        elif part["type"] == "input_image" and message.role != "assistant":
            message.images.append(read_data_url(part["image_url"]))
        else:
            raise ProviderError(f"Invalid value: '{part['type']}' is not allowed in {message.role} content.")


def _response(response_id: str, model: str, status: str) -> Json:
    return {
        "id": response_id,
        "object": "response",
        "created_at": CREATED,
        "model": model,
        "status": status,
        "error": None,
        "incomplete_details": None,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": None,
    }


def _numbered(frames: list[Frame], first: int) -> Iterator[Frame]:
    for number, (data, delta) in enumerate(frames, first):
        yield Frame(f'{data[:-3]}, "sequence_number": {number}}}\n\n', delta)


def _stream_item(index: int, item: Json) -> Iterator[Frame]:
    # OpenAI's encrypted reasoning may be partial until the item is done.
    empty: Json = {"summary": [], "content": [], "arguments": "", "status": "in_progress"}
    empty["encrypted_content"] = item.get("encrypted_content", "")[:16]
    opening = {name: empty.get(name, value) for name, value in item.items()}
    yield named_event("response.output_item.added", output_index=index, item=opening)
    event = partial(named_event, item_id=item["id"], output_index=index)
    for part in item.get("summary", []):
        summary = partial(event, summary_index=0)
        yield summary("response.reasoning_summary_part.added", part=part | {"text": ""})
        yield from deltas(
            "reasoning", part["text"], summary("response.reasoning_summary_text.delta", delta=PIECE)
        )
        yield summary("response.reasoning_summary_text.done", text=part["text"])
        yield summary("response.reasoning_summary_part.done", part=part)
    for part in item.get("content", []):
        content = partial(event, content_index=0)
        yield content("response.content_part.added", part=part | {"text": ""})
        yield from deltas(
            "text", part["text"], content("response.output_text.delta", delta=PIECE, logprobs=[])
        )
        yield content("response.output_text.done", text=part["text"], logprobs=[])
        yield content("response.content_part.done", part=part)
    if (arguments := item.get("arguments")) is not None:
        yield from deltas(
            "arguments", arguments, event("response.function_call_arguments.delta", delta=PIECE)
        )
        yield event("response.function_call_arguments.done", arguments=arguments)
    yield named_event("response.output_item.done", output_index=index, item=item)
