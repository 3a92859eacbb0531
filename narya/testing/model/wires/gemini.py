"""The Gemini API, with the rules of Gemini 3."""

import base64
import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, ClassVar
from urllib.parse import parse_qs, unquote, urlsplit

from ..answer import MAX_OUTPUT, Answer
from ..script import Call, Json, ModelImage, ModelMessage, ModelRequest
from .base import PIECE, Frame, ProviderError, Wire, deltas, parse_arguments, require, standard_base64
from .rules import add_tool, check_count, check_pattern, check_results, read_image

_STOPS = {"end": "STOP", "calls": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ABORTED",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_SKIP = "skip_thought_signature_validator"
_SKIPS = (_SKIP, base64.b64encode(_SKIP.encode()).decode())
_OUTSIDE_OPENAPI = re.compile(r'"(\$schema|\$ref|additionalProperties|const)":')
_UNEQUAL = (
    "Please ensure that the number of function response parts is equal to the number of function call parts"
    " of the function call turn."
)
_NO_CALL = "Please ensure that function response turn comes immediately after a function call turn."
_PER_DAY = "GenerateRequestsPerDayPerProjectPerModel"


class Gemini(Wire):
    api = "gemini"
    version = "v1beta"
    endpoint = "/models/(.+):(streamGenerateContent|generateContent)"
    errors: ClassVar = {
        "key": ("API key not valid. Please pass a valid API key.", 400, "API_KEY_INVALID"),
        "model": ("models/{model} is not found for API version v1beta.", 404, None),
        "quota": (
            "You exceeded your current quota, please check your plan and billing details.",
            429,
            _PER_DAY,
        ),
        "overflow": (
            "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window}).",
            400,
            None,
        ),
        "signature": ("Corrupted thought signature.", 400, None),
        "overloaded": ("The model is overloaded. Please try again later.", 503, None),
    }

    def key(self, request: ModelRequest) -> str | None:
        return (
            request.headers.get("x-goog-api-key")
            or parse_qs(urlsplit(request.path).query).get("key", [""])[0]
        )

    def read(self, request: ModelRequest, body: Json) -> None:
        url = urlsplit(request.path)
        model, method = re.findall(self.endpoint, url.path)[0]
        request.model, request.stream = unquote(model), method == "streamGenerateContent"
        require(not request.stream or "alt=sse" in url.query, "The sample streams only with alt=sse.")
        _read_limits(request, _field(body, "generationConfig", {}))
        for tool in body.get("tools", []):
            for function in _field(tool, "functionDeclarations", []):
                add_tool(request, function, "[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}")
                if unknown := _OUTSIDE_OPENAPI.search(json.dumps(function.get("parameters"))):
                    raise ProviderError(
                        f"Invalid JSON payload received. Unknown name {unknown[1]} in parameters."
                    )
        require(len(request.tools) <= 512, "At most 512 function declarations can be specified.")
        system = _field(body, "systemInstruction", {"parts": []})
        request.instructions = "\n".join(part["text"] for part in system["parts"])
        self._read_contents(body["contents"], request.messages)
        check_results(request.messages, no_result=_UNEQUAL, no_call=_NO_CALL)

    def _read_contents(self, contents: list[Json], messages: list[ModelMessage]) -> None:
        require(contents, "contents is not specified")
        unsigned = None
        for content in contents:
            role = content.get("role", "user")
            require(role in ("user", "model"), "Please use a valid role: user, model.")
            require(content.get("parts"), "contents.parts must not be empty.")
            before = messages[-1] if messages else ModelMessage("assistant")
            responses = [found for part in content["parts"] if (found := _field(part, "functionResponse"))]
            require(before.calls or not responses, _NO_CALL)
            require(len(responses) == len(before.calls), _UNEQUAL)
            messages += map(_read_response, responses, before.calls)
            parts = [part for part in content["parts"] if not _field(part, "functionResponse")]
            if not parts:
                continue
            message = self._read_parts(parts, ModelMessage("assistant" if role == "model" else "user"))
            messages.append(message)
            if message.calls:
                require(
                    before.role != "assistant",
                    "Please ensure that function call turn comes immediately after a user turn"
                    " or after a function response turn.",
                )
                first = next(part for part in parts if _field(part, "functionCall"))
                if not _field(first, "thoughtSignature"):
                    unsigned = message.calls[0].name
            elif role == "user" and not responses:
                # Only the calls since the user last spoke need a signature.
                unsigned = None
        require(
            not unsigned, f"Function call `{unsigned}` is missing a thought_signature in functionCall parts."
        )

    def _read_parts(self, parts: list[Json], message: ModelMessage) -> ModelMessage:
        for part in parts:
            call, signature = _field(part, "functionCall"), _field(part, "thoughtSignature")
            if (
                signature
                and signature not in _SKIPS
                and self.verify(signature) != ("call" if call else "text")
            ):
                raise self.error("signature")
            if call:
                arguments = call.get("args", {})
                require(
                    isinstance(arguments, dict), "Invalid value at 'function_call.args': expected an object"
                )
                # Gemini pairs a call that has no id with the response in the same position.
                message.calls.append(
                    Call(call["name"], arguments, call.get("id") or f"#{len(message.calls)}")
                )
            elif _field(part, "inlineData"):
                message.images.append(_read_image(part))
            elif part.get("thought"):
                message.reasoning += part["text"]
            else:
                message.add_text(part["text"])
        filled = message.text or message.reasoning or message.images or message.calls
        require(filled, "Unable to submit request because it must have a text parameter that is not empty.")
        return message

    def whole(self, answer: Answer, body: Json) -> Json:
        parts: list[Json] = []
        if answer.reasoning and not answer.redacted:
            parts.append({"text": answer.reasoning, "thought": True})
        if answer.text:
            parts.append({"text": answer.text})
        # Gemini sends a call whole or not at all.
        calls: list[Json] = [
            {"functionCall": {"name": call.name, "args": arguments, "id": call.id or f"{answer.id}{index}"}}
            for index, call in enumerate(answer.calls)
            if isinstance(arguments := parse_arguments(call.arguments_text), dict)
        ]
        if calls:
            calls[0]["thoughtSignature"] = self.sign("call")
        elif answer.reasoning:
            parts.append({"text": "", "thoughtSignature": self.sign("text")})
        malformed = answer.stop == "calls" and len(calls) < len(answer.calls)
        stop = "MALFORMED_FUNCTION_CALL" if malformed else _STOPS.get(answer.stop, answer.stop)
        return _response(answer, parts + calls, stop)

    def stream(self, answer: Answer, body: Json) -> Iterator[Frame]:
        candidate = self.whole(answer, body)["candidates"][0]
        last = [{"text": ""}] if answer.stop != "refusal" else []
        for part in candidate["content"].get("parts", []):
            if "functionCall" in part:
                yield Frame(_event(_response(answer, [part])).data, "arguments")
            elif part["text"]:
                event = _event(_response(answer, [part | {"text": PIECE}]))
                yield from deltas("reasoning" if "thought" in part else "text", part["text"], event)
            else:
                last = [part]
        yield _event(_response(answer, last, candidate["finishReason"]))

    def error_headers(self, retry_after: float | None) -> dict[str, str]:
        return {}

    def error_body(self, error: ProviderError, retry_after: float | None = None) -> Json:
        details: dict[str, Json] = {}
        if error.status == 429:
            quota = error.code or "GenerateRequestsPerMinutePerProjectPerModel"
            details["QuotaFailure"] = {"violations": [{"quotaId": quota}]}
        elif error.code:
            details["ErrorInfo"] = {"reason": error.code}
        if retry_after is not None:
            details["RetryInfo"] = {"retryDelay": f"{retry_after:.15g}s"}
        status = _STATUSES.get(error.status, "INTERNAL" if error.status >= 500 else "INVALID_ARGUMENT")
        typed = [
            {"@type": f"type.googleapis.com/google.rpc.{name}", **rest} for name, rest in details.items()
        ]
        return {"error": {"code": error.status, "message": error.message, "status": status, "details": typed}}

    def error_frames(self, error: ProviderError, sent: int) -> list[Frame]:
        return [_event(self.error_body(error))]

    def describe(self, name: str, window: int | None) -> Json:
        return {
            "name": f"models/{name}",
            "displayName": name,
            "outputTokenLimit": MAX_OUTPUT,
            "supportedGenerationMethods": ["generateContent"],
            **({"inputTokenLimit": window} if window else {}),
        }

    def listing(self, entry: Json) -> Json:
        return {"models": [entry]}


@cache
def _snake_case(name: str) -> str:
    return re.sub("([A-Z])", r"_\1", name).lower()


def _field(fields: Json, name: str, default: object = None) -> Any:
    """Return a field by either of the spellings that Google accepts."""
    return fields.get(name, fields.get(_snake_case(name), default))


def _read_limits(request: ModelRequest, config: Json) -> None:
    request.max_output = _field(config, "maxOutputTokens")
    check_count(request.max_output, 1, MAX_OUTPUT, "maxOutputTokens")
    thinking = _field(config, "thinkingConfig", {})
    level, budget = _field(thinking, "thinkingLevel"), _field(thinking, "thinkingBudget")
    require(
        level is None or budget is None, "You can only set only one of thinking budget and thinking level."
    )
    check_count(budget, -1, 32_768, "thinkingBudget")
    request.effort = budget if level is None else level.lower()
    if level is not None:
        check_pattern(level.lower(), "minimal|low|medium|high", "thinkingLevel")


def _read_image(part: Json) -> ModelImage:
    blob = _field(part, "inlineData")
    return read_image(_field(blob, "mimeType"), standard_base64(blob["data"]))


def _read_response(response: Json, call: Call) -> ModelMessage:
    require(response.get("name"), "function_response.name: Name cannot be empty.")
    result = response["response"]
    value = result.get("error", result.get("output", result))
    return ModelMessage(
        "tool",
        text=value if isinstance(value, str) else json.dumps(value),
        images=[_read_image(part) for part in response.get("parts", [])],
        call_id=response.get("id") or call.id,
        is_error="error" in result,
    )


def _response(answer: Answer, parts: list[Json], stop: str | None = None) -> Json:
    usage = answer.usage
    candidate: Json = {"content": {"parts": parts, "role": "model"} if parts else {}, "index": 0}
    counts = {"promptTokenCount": usage.input_tokens, "totalTokenCount": usage.input_tokens}
    if stop:
        candidate["finishReason"] = stop
        counts["totalTokenCount"] += usage.output_tokens
        counts["candidatesTokenCount"] = usage.output_tokens - answer.reasoning_tokens
        counts["thoughtsTokenCount"] = answer.reasoning_tokens
        counts["cachedContentTokenCount"] = usage.cache_read_tokens
    return {
        "candidates": [candidate],
        "usageMetadata": {name: count for name, count in counts.items() if count},
        "modelVersion": answer.model,
        "responseId": answer.id,
    }


def _event(data: Json) -> Frame:
    return Frame(f"data: {json.dumps(data)}\r\n\r\n")
