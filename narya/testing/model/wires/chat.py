"""OpenAI-compatible chat completions."""

import json
from collections.abc import Iterator

from ..answer import MAX_OUTPUT, Answer
from ..script import Call, Json, ModelMessage, ModelRequest
from .base import PIECE, Frame, ProviderError, deltas, parse_arguments, require
from .openai import CREATED, OpenAi, add_function, read_data_url, read_effort
from .rules import blocks, check_count, check_pattern, check_results

_STOPS = {"end": "stop", "calls": "tool_calls", "refusal": "content_filter"}


class Chat(OpenAi):
    api = "openai-chat"
    endpoint = "/chat/completions"

    def read(self, request: ModelRequest, body: Json) -> None:
        request.model, request.stream = body["model"], bool(body.get("stream"))
        request.max_output = body.get("max_completion_tokens", body.get("max_tokens"))
        check_count(request.max_output, 1, MAX_OUTPUT, "max_tokens")
        request.effort = read_effort(body.get("reasoning_effort"))
        for name in ("tools", "messages"):
            require(body.get(name) != [], f"Invalid '{name}': empty array.")
        for tool in body.get("tools", []):
            add_function(request, tool["function"])
        instructions = ModelMessage("user")
        for entry in body["messages"]:
            if entry["role"] in ("system", "developer"):
                _read_content(entry, instructions)
            else:
                request.messages.append(_read_message(entry))
        request.instructions = instructions.text
        check_results(
            request.messages,
            no_result="An assistant message with 'tool_calls' must be followed by tool messages responding"
            " to each 'tool_call_id'. The following tool_call_ids did not have response messages: {}",
            no_call="Messages with role 'tool' must answer a preceding message with 'tool_calls': {}",
        )

    def whole(self, answer: Answer, body: Json) -> Json:
        message: Json = {"role": "assistant", "content": answer.text or None}
        if answer.reasoning and not answer.redacted:
            message["reasoning_content"] = answer.reasoning
        if answer.calls:
            message["tool_calls"] = [
                {
                    "id": call.id or f"call_{answer.id}{index}",
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments_text},
                }
                for index, call in enumerate(answer.calls)
            ]
        usage = answer.usage
        return {
            "id": f"chatcmpl-{answer.id}",
            "object": "chat.completion",
            "created": CREATED,
            "model": answer.model,
            "choices": [
                {"index": 0, "message": message, "finish_reason": _STOPS.get(answer.stop, answer.stop)}
            ],
            "usage": {
                "prompt_tokens": usage.input_tokens,
                "completion_tokens": usage.output_tokens,
                "total_tokens": usage.input_tokens + usage.output_tokens,
                "prompt_tokens_details": {"cached_tokens": usage.cache_read_tokens},
                "completion_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
            },
        }

    def stream(self, answer: Answer, body: Json) -> Iterator[Frame]:
        completion: Json = self.whole(answer, body) | {"object": "chat.completion.chunk"}
        usage, choice = completion.pop("usage"), completion["choices"][0]

        def chunk(finish: str | None = None, **delta: object) -> Frame:
            return _event(completion | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

        yield chunk(role="assistant", content="")
        reasoning = choice["message"].get("reasoning_content", "")
        yield from deltas("reasoning", reasoning, chunk(reasoning_content=PIECE))
        yield from deltas("text", answer.text, chunk(content=PIECE))
        for index, call in enumerate(choice["message"].get("tool_calls", [])):
            function = call["function"]
            yield chunk(tool_calls=[call | {"index": index, "function": function | {"arguments": ""}}])
            event = chunk(tool_calls=[{"index": index, "function": {"arguments": PIECE}}])
            yield from deltas("arguments", function["arguments"], event)
        yield chunk(choice["finish_reason"])
        if (body.get("stream_options") or {}).get("include_usage"):
            yield _event(completion | {"choices": [], "usage": usage})
        yield Frame("data: [DONE]\n\n")

    def error_frames(self, error: ProviderError, sent: int) -> list[Frame]:
        return [_event(self.error_body(error))]


def _event(data: Json) -> Frame:
    return Frame(f"data: {json.dumps(data)}\n\n")


def _read_message(entry: Json) -> ModelMessage:
    check_pattern(entry["role"], "user|assistant|tool", "messages.role")
    message = ModelMessage(entry["role"], reasoning=entry.get("reasoning_content") or "")
    _read_content(entry, message)
    if message.role == "tool":
        message.call_id = entry["tool_call_id"]
        require(entry["content"] is not None, "Invalid value for 'content': expected a string, got null.")
        return message
    require(entry.get("tool_calls") != [], "Invalid 'tool_calls': empty array.")
    for call in entry.get("tool_calls") or []:
        function = call["function"]
        check_pattern(call["id"], ".{1,40}", "tool_calls.id")
        check_pattern(function["name"], "[a-zA-Z0-9_-]+", "tool_calls.function.name")
        message.calls.append(Call(function["name"], parse_arguments(function["arguments"]), call["id"]))
    require(message.text or message.images or message.calls, f"The {message.role} message must not be empty.")
    return message


def _read_content(entry: Json, message: ModelMessage) -> None:
    for part in blocks(entry.get("content")):
        match entry["role"], part["type"]:
            case _, "text":
                message.add_text(part["text"])
            case "user", "image_url":
                message.images.append(read_data_url(part["image_url"]["url"]))
            case role, kind:
                raise ProviderError(
                    f"Invalid value: '{kind}' is not allowed in a message with role '{role}'."
                )
