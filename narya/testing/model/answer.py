"""Turns a scripted reply into what a provider would send: cut to the limit, with ids and usage."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .script import Call, ModelRequest, ModelUsage, Reply

MAX_OUTPUT = 128_000
_CHARACTERS_A_TOKEN = 4
_IMAGE_CHARACTERS = 1000 * _CHARACTERS_A_TOKEN
_SMALLEST_CACHED = 1024
_CACHE_STEP = 128


def _tokens(characters: int) -> int:
    return -(-characters // _CHARACTERS_A_TOKEN)


class Prefix(NamedTuple):
    """The start of a request: its tools, then its instructions, then each message in turn."""

    key: int
    tokens: int


def prefixes(request: ModelRequest) -> list[Prefix]:
    """Return each prefix of the request, shortest first. The last is the whole request."""
    tools = json.dumps(request.tools) if request.tools else ""
    key, size = hash((request.api, request.model, tools)), len(tools)
    found = [Prefix(key, _tokens(size))]
    key, size = hash((key, request.instructions)), size + len(request.instructions)
    found.append(Prefix(key, _tokens(size)))
    for message in request.messages:
        texts = [message.text, message.reasoning, *(c.name + c.arguments_text for c in message.calls)]
        key = hash((key, message.role, message.call_id, *texts, *message.images))
        size += sum(map(len, texts)) + len(message.images) * _IMAGE_CHARACTERS
        found.append(Prefix(key, _tokens(size)))
    return found


class PromptCache:
    """The prefixes that the provider has kept."""

    def __init__(self) -> None:
        self._kept: set[int] = set()

    def use(self, prompt: Sequence[Prefix], marks: Sequence[int] | None) -> tuple[int, int]:
        """Return the tokens read and written. `marks` indexes `prompt`, or is None if caching is implicit."""
        reach = prompt if marks is None else prompt[: max(marks, default=-1) + 1]
        read = next((each.tokens for each in reversed(reach) if each.key in self._kept), 0)
        wanted = prompt if marks is None else [prompt[mark] for mark in marks]
        kept = [each for each in wanted if each.tokens >= _SMALLEST_CACHED]
        self._kept.update(each.key for each in kept)
        if marks is None:
            return read - read % _CACHE_STEP, 0
        return read, max((each.tokens for each in kept), default=read) - read


@dataclass(frozen=True)
class Answer:
    """What the model says. `stop` is "end", "calls", "length", "refusal" or a wire's own word."""

    id: str
    model: str
    reasoning: str
    redacted: bool
    text: str
    calls: list[Call]
    stop: str
    usage: ModelUsage
    reasoning_tokens: int


def make_answer(reply: Reply, request: ModelRequest, input_tokens: int, cached: tuple[int, int]) -> Answer:
    """Fit the reply into the request's output limit, and count its tokens."""
    limit = (request.max_output or MAX_OUTPUT) * _CHARACTERS_A_TOKEN
    reasoning = reply.reasoning[:limit]
    text = reply.text[: limit - len(reasoning)]
    size = len(reply.reasoning) + len(reply.text)
    calls = []
    for call in reply.calls:
        if size < limit:
            calls.append(Call(call.name, call.arguments_text[: limit - size], call.id))
        size += len(call.arguments_text)
    usage = reply.usage or ModelUsage(
        input_tokens=input_tokens,
        output_tokens=_tokens(min(size, limit)),
        cache_read_tokens=cached[0],
        cache_write_tokens=cached[1],
    )
    return Answer(
        id=os.urandom(10).hex(),
        model=request.model,
        reasoning=reasoning,
        redacted=reply.redacted,
        text=text,
        calls=calls,
        stop="length" if size > limit else reply.stop or ("calls" if calls else "end"),
        usage=usage,
        reasoning_tokens=min(_tokens(len(reasoning)), usage.output_tokens),
    )
