"""One model of one provider, and asking it for a reply."""

import math
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import trio
from attrs import evolve, field, frozen

from narya.model.choices import Api, Effort
from narya.model.messages import Message, Usage
from narya.model.providers import ModelInfo
from narya.providers.account import Account, KnownModel
from narya.providers.endpoint import Endpoint
from narya.providers.failures import AttemptError
from narya.providers.prices import Facts
from narya.providers.prompt import BYTES_PER_TOKEN, Prompt, Request
from narya.providers.recovery import Recovery
from narya.providers.reply import ContextOverflowError, Listener, Reply
from narya.providers.wires.anthropic import AnthropicReader, AnthropicWriter
from narya.providers.wires.chat import ChatReader, ChatWriter
from narya.providers.wires.gemini import GeminiReader, GeminiWriter
from narya.providers.wires.reader import Reader
from narya.providers.wires.responses import ResponsesReader, ResponsesWriter
from narya.providers.wires.writer import Writer

WIRES: dict[Api, tuple[type[Writer], type[Reader]]] = {
    "anthropic": (AnthropicWriter, AnthropicReader),
    "openai-responses": (ResponsesWriter, ResponsesReader),
    "openai-chat": (ChatWriter, ChatReader),
    "gemini": (GeminiWriter, GeminiReader),
}
_USUAL_OUTPUT = 32_000


@frozen
class Model:
    """Made by `Providers.model`. A prompt made by one model serves any that is equal to it."""

    id: str
    _endpoint: Endpoint
    _account: Account = field(eq=False, repr=False)
    _known: KnownModel = field(eq=False, repr=False)

    @property
    def is_local(self) -> bool:
        return self._endpoint.is_local

    @property
    def most_output(self) -> int:
        """The longest reply to ask for. A provider that refuses this much names its own limit."""
        wanted = self._endpoint.config.models.get(self._name, {}).get("max_output", _USUAL_OUTPUT)
        return int(min(wanted, self._facts().values.get("max_output") or wanted))

    async def describe(self) -> ModelInfo:
        """Its limits and prices. This takes at most about two seconds, seldom any time, and never fails."""
        await self._account.refresh(self._endpoint, self._name, self._known)
        return self._facts().info(self.id)

    def worst_prices(self, input_tokens: int) -> tuple[float, float] | None:
        """The most USD for a token of input and of output, at that size. Call `describe` first."""
        return self._facts().worst_prices(input_tokens)

    def new_prompt(
        self,
        instructions: str,
        tools: Sequence[Mapping[str, Any]],
        cache_key: str,
        effort: Effort | None = None,
    ) -> Prompt:
        """`tools` are MCP definitions. A provider that takes only so many gets the first of them."""
        return Prompt(WIRES[self._endpoint.api][0], self.id, instructions, tools, cache_key, effort)

    async def ask(
        self,
        prompt: Prompt,
        listener: Listener,
        max_output: int | None = None,
        extra: Sequence[Message] = (),
        reserved_input: int | None = None,
    ) -> Reply:
        """The reply to the prompt, followed this once by `extra`. Raises `ProviderError`.

        Input that the provider does not count is charged as at most `reserved_input` tokens.
        """
        if self._known.discovered is None:
            await self.describe()
        recovery = Recovery(prompt, self._known, self._endpoint)
        for attempt in count(1):
            request = prompt.request(self._known.quirks, extra)
            limit = self._output_limit(request, recovery.room or max_output)
            if reserved_input and reserved_input < request.estimated_tokens:
                request = evolve(request, estimated_tokens=reserved_input)
            try:
                return await self._attempt(request, limit, prompt.tool_names, listener)
            except AttemptError as error:
                failure = error
            message = self._account.note_failure(self._endpoint, failure)
            if failure.is_overflow and self._endpoint.is_self_hosted:
                self._known.stale_at = -math.inf
            seconds = recovery.seconds_to_wait(failure, message, limit)
            await listener.on_retry(attempt, seconds, message)
            await trio.sleep(seconds)
        raise AssertionError("the attempts never run out")

    @property
    def _name(self) -> str:
        return self.id.partition("/")[2]

    def _facts(self) -> Facts:
        told = Facts({"max_output": self._known.max_output} if self._known.max_output else {})
        configured = Facts(self._endpoint.config.models.get(self._name, {}))
        return told.over(configured).over(self._known.discovered or Facts())

    def _output_limit(self, request: Request, wanted: int | None) -> int | None:
        values = self._facts().values
        most, window = values.get("max_output"), values.get("context_window")
        # With no limit, a hosted model stops at its own, but a small self-hosted one may never stop.
        has_to_say = request.history.writer.needs_max_output or (window and self._endpoint.is_self_hosted)
        if not (wanted or most or has_to_say):
            return None
        limits = [wanted or self.most_output, most]
        if window:
            # The size of the input is only an estimate, so some room is always asked for.
            limits.append(max(window - request.estimated_tokens, min(window // 4, 4096), 1))
        return int(min(filter(None, limits)))

    async def _attempt(
        self, request: Request, limit: int | None, tool_names: Mapping[str, str], listener: Listener
    ) -> Reply:
        writer, reader = request.history.writer, WIRES[self._endpoint.api][1](limit)
        try:
            await self._account.client.stream(
                self._endpoint, writer.path, writer.headers, request.body(limit), reader, listener.on_delta
            )
            parts, stop = reader.finish(tool_names)
        finally:
            usage = self._usage(request, reader)
            if reader.reported_usage() or reader.blocks or reader.stop:
                listener.on_usage(usage)
        self._account.note_success()
        window = self._facts().values.get("context_window") if writer.quirks.accepts_overflow else None
        if window and usage.input_tokens > window:
            cause = f"the request has {usage.input_tokens:,} tokens, and the window {window:,}"
            raise ContextOverflowError(f"{self._endpoint.name}: {cause}", window)
        return Reply(parts, stop, usage)

    def _usage(self, request: Request, reader: Reader) -> Usage:
        """What the provider has not counted is estimated, so that limits still bind."""
        usage = reader.reported_usage() or Usage()
        if not usage.input_tokens:
            usage = evolve(usage, input_tokens=request.estimated_tokens)
        if not (usage.output_tokens and reader.stop):
            estimate = math.ceil(sum(len(block.text) for block in reader.in_order) / BYTES_PER_TOKEN)
            usage = evolve(usage, output_tokens=max(usage.output_tokens, estimate))
        return usage if usage.cost is not None else evolve(usage, cost=self._facts().cost(usage))
