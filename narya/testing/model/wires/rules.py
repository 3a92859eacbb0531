"""The rules that more than one provider holds a request to."""

import base64
import json
import re
from collections.abc import Iterable

from ..script import Json, ModelImage, ModelMessage, ModelRequest
from .base import ProviderError, require

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_IMAGE_STARTS = {
    "image/png": b"\x89PNG",
    "image/jpeg": b"\xff\xd8\xff",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
}


def parse_body(raw: bytes) -> Json:
    """Return the request's JSON, which must be valid Unicode."""
    try:
        body: Json = json.loads(raw.decode())
        if _SURROGATE.search(raw):
            json.dumps(body, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise ProviderError("The request body is not valid JSON: lone surrogate in string") from None
    except ValueError as error:
        raise ProviderError(f"The request body is not valid JSON: {error}") from None
    return body


def blocks(content: str | list[Json] | None, text_type: str = "text") -> list[Json]:
    """Return content as a list of blocks, for which a string is shorthand."""
    return [{"type": text_type, "text": content}] if isinstance(content, str) else content or []


def check_pattern(value: str, pattern: str, where: str) -> None:
    """Refuse a name or an id that does not match."""
    require(re.fullmatch(pattern, value), f"{where}: {value!r} should match pattern '^{pattern}$'")


def check_count(value: object, least: int, most: int, where: str) -> None:
    """Refuse a number that is given and out of range."""
    fits = value is None or (type(value) is int and least <= value <= most)
    require(fits, f"{where}: expected an integer from {least} to {most}, but got {value!r}")


def add_tool(request: ModelRequest, definition: Json, pattern: str = "[a-zA-Z0-9_-]{1,64}") -> None:
    """Record a tool, whose name must be well-formed and new."""
    name = definition["name"]
    check_pattern(name, pattern, "tools.name")
    require(name not in request.tools, f"tools: Tool names must be unique, but {name} is repeated.")
    request.tools[name] = definition


def check_schema(schema: Json, name: str) -> None:
    """Refuse a tool's schema unless its root is a plain object."""
    require(
        schema.keys().isdisjoint(("oneOf", "allOf", "anyOf")),
        f"Invalid schema for {name}: it does not support oneOf, allOf, or anyOf at the top level",
    )
    require(schema.get("type") == "object", f"Invalid schema for {name}: its type must be 'object'")


def read_image(media_type: str, data: str) -> ModelImage:
    """Return an image, whose bytes must start as its format does."""
    require(media_type in _IMAGE_STARTS, f"Unsupported image type {media_type}: use {list(_IMAGE_STARTS)}")
    try:
        content = base64.b64decode(data, validate=True)
    except ValueError:
        raise ProviderError("The image is not valid base64 data") from None
    require(
        content.startswith(_IMAGE_STARTS[media_type]), f"Image does not match the media type {media_type}"
    )
    return ModelImage(media_type, data)


def check_results(messages: Iterable[ModelMessage], no_result: str, no_call: str) -> None:
    """Refuse a history unless each call has one result, before any other message. `{}` takes the id."""
    waiting: list[str | None] = []
    for message in messages:
        if message.role == "tool":
            if message.call_id not in waiting:
                raise ProviderError(no_call.format(message.call_id))
            waiting.remove(message.call_id)
        elif waiting:
            break
        else:
            waiting = [call.id for call in message.calls]
            require(len(set(waiting)) == len(waiting), "The ids of tool calls must be unique")
    require(not waiting, no_result.format(", ".join(map(str, waiting))))
