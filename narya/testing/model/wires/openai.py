"""What OpenAI's two wires share: errors, tools, images and the list of models."""

import re
from typing import ClassVar

from ..script import Json, ModelImage, ModelRequest
from .base import ProviderError, Wire, require
from .rules import add_tool, check_pattern, check_schema, read_image

CREATED = 1_735_689_600
_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded", 500: "server_error"}
_DATA_URL = re.compile(r"data:([^;,]*);base64,")


class OpenAi(Wire):
    errors: ClassVar = {
        "key": ("Incorrect API key provided.", 401, None),
        "model": (
            "The model `{model}` does not exist or you do not have access to it.",
            404,
            "model_not_found",
        ),
        "quota": (
            "You exceeded your current quota, please check your plan and billing details.",
            429,
            "insufficient_quota",
        ),
        "overflow": (
            "Your input exceeds the context window of this model. This model's maximum context length is"
            " {window} tokens. However, your messages resulted in {tokens} tokens.",
            400,
            "context_length_exceeded",
        ),
        "signature": ("The encrypted content could not be verified.", 400, "invalid_encrypted_content"),
        "overloaded": ("The server had an error while processing your request.", 500, None),
    }

    def error_body(self, error: ProviderError, retry_after: float | None = None) -> Json:
        kind = "server_error" if error.status >= 500 else "invalid_request_error"
        if error.status == 429:
            kind = error.code or "requests"
        code = error.code or _CODES.get(error.status)
        return {"error": {"message": error.message, "type": kind, "param": None, "code": code}}

    def describe(self, name: str, window: int | None) -> Json:
        # OpenAI lists no window. These are the names that OpenRouter and vLLM give it.
        sizes = {"context_length": window, "max_model_len": window} if window else {}
        return {"id": name, "object": "model", "created": CREATED, "owned_by": "narya", **sizes}

    def listing(self, entry: Json) -> Json:
        return {"object": "list", "data": [entry]}


def add_function(request: ModelRequest, definition: Json) -> None:
    """Record a function that the model may call."""
    add_tool(request, definition)
    require(len(request.tools) <= 128, "Invalid 'tools': array too long. Expected a maximum length of 128.")
    if schema := definition.get("parameters"):
        check_schema(schema, definition["name"])


def read_effort(effort: str | None) -> str | None:
    """Return a reasoning effort, which must be a known one."""
    if effort is not None:
        check_pattern(effort, "none|minimal|low|medium|high|xhigh|max", "reasoning effort")
    return effort


def read_data_url(url: str) -> ModelImage:
    """Return the image in a `data:` URL. The sample fetches nothing, so it refuses any other URL."""
    if not (start := _DATA_URL.match(url)):
        raise ProviderError("Invalid image URL: expected a base64-encoded data URL", code="invalid_image_url")
    return read_image(start[1], url[start.end() :])
