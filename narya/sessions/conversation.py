"""One turn's exchange with its model: each request is paid for, streamed, and stored with its reply."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal
from uuid import uuid4

from narya._util import limits
from narya.events.deltas import OpenMessage
from narya.model import ContextSize, EventType, Message, ModelInfo, Part, ToolCallPart, Usage
from narya.providers.prompt import Prompt
from narya.providers.reply import Reply
from narya.sessions.hooks import Hooks
from narya.sessions.journal import Journal, labels_of
from narya.sessions.limits import limit_reached
from narya.sessions.prompt import LanePrompt
from narya.sessions.transcript import Transcript, new_message, text_in
from narya.sessions.turn import ActiveTurn

# The rest of the window is left for the reply, or for a summary.
_FULL_AT = 0.8


class Conversation:
    def __init__(
        self,
        turn: ActiveTurn,
        transcript: Transcript,
        prompt: LanePrompt,
        info: ModelInfo,
        journal: Journal,
        expand: Callable[[Message], Awaitable[Message]],
        most_steps: int | None,
        hooks: Hooks,
    ) -> None:
        """`most_steps` is the agent's own limit, for this lane alone."""
        self.turn, self.transcript, self.prompt, self.hooks = turn, transcript, prompt, hooks
        self.window = info.context_window
        # The limit that lowered the latest request's output, if one did.
        self.binding_limit: str | None = None
        self._model, self._journal, self._expand = prompt.setup.model, journal, expand
        self._allowance, self._steps, self._most_steps = turn.shared.allowance, 0, most_steps
        self._streaming: OpenMessage | None = None

    @property
    def is_nearly_full(self) -> bool:
        return self.window is not None and self.prompt.tokens > self.window * _FULL_AT

    async def prepare(self) -> None:
        """Deliver the inbox, and bring the prompt up to date."""
        self.hooks.check_not_stopped()
        if self.turn.notices:
            self.turn.inbox[:0] = self.turn.notices.take(self.turn.shown)
        while self.turn.inbox:
            answers = await self.hooks.check_prompt(self.turn.inbox[0])
            # It stays in the inbox meanwhile, so that an interrupt does not lose it.
            self.transcript.deliver(self.turn.shown, await self._expand(self.turn.inbox[0]))
            del self.turn.inbox[0]
            self.hooks.add_context(answers)
        # A request need not wait for the store, but none is paid for while its reply could not be kept.
        if self._journal.events.refusal:
            await self._journal.events.flush()
        if self.prompt.context is not self.transcript.context:
            self.prompt = LanePrompt(self.prompt.setup, self.transcript.context, self.prompt.cache_key)
        await self.prompt.catch_up()
        self.turn.context_size = ContextSize(tokens=self.prompt.tokens, window=self.window)

    async def next_reply(self) -> Reply:
        """It is in the store when this returns, and so before any of its calls runs."""
        if self._steps == self._most_steps:
            raise limit_reached(f"its agent reached its limit of {self._most_steps:,} steps")
        self._steps += 1
        self._begin_message()
        try:
            reply = await self.request(self.prompt.encoded, self.prompt.tokens)
        finally:
            message_id = self._end_message()
        if text_in(reply.parts) or reply.stop != "tool-calls":
            self.turn.update(text=text_in(reply.parts) or None)
        if reply.parts:
            tokens = reply.usage.input_tokens + reply.usage.output_tokens
            self.turn.context_size = ContextSize(tokens=tokens, window=self.window)
            self.add("model", reply.parts, id=message_id, model=self._model.id, usage=reply.usage)
            self.turn.unstarted_calls = {part.id for part in reply.parts if isinstance(part, ToolCallPart)}
            await self._journal.events.flush()
        return reply

    async def request(
        self, prompt: Prompt, tokens: int, extra: Sequence[Message] = (), most_output: int | None = None
    ) -> Reply:
        """`tokens` is the size of the prompt. Raises `ProviderError`, or NRY-1032."""
        most_output = min(most_output or self._model.most_output, self._model.most_output)
        if self.window:
            most_output = min(most_output, max(self.window - tokens, self.window // 10))
        prices = self._model.worst_prices(tokens)
        # A subagent's siblings may be about to start.
        coming = len(self.turn.parent.unstarted_calls) if self.turn.parent else 0
        sharers = min(self.turn.shared.subagents_running + coming, limits.SUBAGENTS_AT_ONCE)
        for shares in (max(sharers, 1), 1):
            async with self._allowance.reserve(tokens, most_output, prices, shares) as reservation:
                self.binding_limit = reservation.binding_limit
                reply = await self._model.ask(prompt, self, reservation.most_output, extra, tokens)
            if not (reply.stop == "length" and reservation.is_shared):
                break
            await self.on_retry(1, 0, "the reply needs more than its share of the turn's limit")
        return reply

    def add(
        self, origin: Literal["model", "tool", "compaction"], parts: list[Part], **fields: object
    ) -> None:
        self.transcript.append(self.turn.shown, new_message(self.turn.shown, origin, parts, **fields))
        if origin == "compaction":
            self._journal.record(EventType.SESSION_COMPACTED, self.turn.shown)

    # What the provider's client reports.

    async def on_delta(self, kind: Literal["text", "reasoning"], text: str) -> None:
        if self._streaming:
            if not any(self._streaming.lengths.values()):
                # Deltas are streamed from memory, and must not overtake the records of what came before.
                await self._journal.events.catch_up()
            self._journal.events.add_delta(self._streaming, kind, text)

    async def on_retry(self, attempt: int, seconds: float, cause: str) -> None:
        self._allowance.check()
        data: dict[str, object] = {"attempt": attempt, "seconds": round(seconds, 3), "reason": cause}
        if self._streaming:
            # The next attempt is another message, so that the text of this one is never taken for its start.
            data["messageId"] = self._end_message()
            self._begin_message()
        self._journal.record(EventType.TURN_RETRYING, self.turn.shown, data)
        await self._journal.events.flush()

    def on_usage(self, usage: Usage) -> None:
        self.turn.add_usage(usage)
        self._journal.add_usage(self.turn.shown, self._model.id, usage)

    def _begin_message(self) -> None:
        self._streaming = OpenMessage({**labels_of(self.turn.shown), "messageId": str(uuid4())})

    def _end_message(self) -> str:
        assert self._streaming
        ended, self._streaming = self._streaming, None
        ended.has_ended = True
        return ended.labels["messageId"]
