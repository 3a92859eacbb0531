"""One turn's exchange with its model: each request is paid for, streamed, and stored with its reply."""

from collections.abc import Sequence
from typing import Literal
from uuid import uuid4

from narya.events.deltas import OpenMessage
from narya.model import EventType, Message, ModelInfo, Part, Usage
from narya.providers.prompt import Prompt
from narya.providers.reply import Reply
from narya.sessions.journal import Journal, labels_of
from narya.sessions.limits import Allowance
from narya.sessions.prompt import LanePrompt
from narya.sessions.transcript import Transcript, new_message, text_in
from narya.sessions.turn import ActiveTurn

# The rest of the window is left for the reply, or for a summary.
_FULL_AT = 0.8


class Conversation:
    def __init__(
        self, turn: ActiveTurn, transcript: Transcript, prompt: LanePrompt, info: ModelInfo, journal: Journal
    ) -> None:
        self.turn, self.transcript, self.prompt = turn, transcript, prompt
        self.window = info.context_window
        self._model, self._journal = prompt.setup.model, journal
        self.allowance = Allowance(turn.limits, has_price=self._model.worst_prices(0) is not None)
        self._streaming: OpenMessage | None = None

    @property
    def is_nearly_full(self) -> bool:
        return self.window is not None and self.prompt.tokens > self.window * _FULL_AT

    async def prepare(self) -> None:
        """Deliver the inbox, and bring the prompt up to date. All that the model is shown is then stored."""
        while self.turn.inbox:
            self.transcript.deliver(self.turn.shown, self.turn.inbox.pop(0))
        await self._journal.events.flush()
        if self.prompt.context is not self.transcript.context:
            self.prompt = LanePrompt(self.prompt.setup, self.transcript.context, self.prompt.cache_key)
        await self.prompt.catch_up()

    async def next_reply(self) -> Reply:
        """It is in the store when this returns, and so before any of its calls runs."""
        self._begin_message()
        try:
            reply = await self.request(self.prompt.encoded, self.prompt.tokens)
        finally:
            message_id = self._end_message()
        if text_in(reply.parts) or reply.stop != "tool-calls":
            self.turn.update(text=text_in(reply.parts) or None)
        if reply.parts:
            self.add("model", reply.parts, id=message_id, model=self._model.id, usage=reply.usage)
            await self._journal.events.flush()
        return reply

    async def request(
        self, prompt: Prompt, tokens: int, extra: Sequence[Message] = (), most_output: int | None = None
    ) -> Reply:
        """`tokens` is the size of the prompt. Raises `ProviderError`, or NRY-1032."""
        most_output = min(most_output or self._model.most_output, self._model.most_output)
        if self.window:
            most_output = min(most_output, max(self.window - tokens, self.window // 10))
        with self.allowance.reserve(tokens, most_output, self._model.worst_prices(tokens)) as output:
            return await self._model.ask(prompt, self, output, extra)

    def add(
        self, origin: Literal["model", "tool", "compaction"], parts: list[Part], **fields: object
    ) -> None:
        self.transcript.append(self.turn.shown, new_message(self.turn.shown, origin, parts, **fields))
        if origin == "compaction":
            self._journal.record(EventType.SESSION_COMPACTED, self.turn.shown)

    # What the provider's client reports.

    def on_delta(self, kind: Literal["text", "reasoning"], text: str) -> None:
        if self._streaming:
            self._journal.events.add_delta(self._streaming, kind, text)

    async def on_retry(self, attempt: int, seconds: float, cause: str) -> None:
        self.allowance.check()
        data: dict[str, object] = {"attempt": attempt, "seconds": round(seconds, 3), "reason": cause}
        if self._streaming:
            # The next attempt is another message, so that the text of this one is never taken for its start.
            data["messageId"] = self._end_message()
            self._begin_message()
        self._journal.record(EventType.TURN_RETRYING, self.turn.shown, data)
        await self._journal.events.flush()

    def on_usage(self, usage: Usage) -> None:
        self.allowance.spend(usage)
        self.turn.update(usage=self.turn.shown.usage + usage)
        self._journal.add_usage(self.turn.shown, self._model.id, usage)

    def _begin_message(self) -> None:
        self._streaming = OpenMessage({**labels_of(self.turn.shown), "messageId": str(uuid4())})

    def _end_message(self) -> str:
        assert self._streaming
        ended, self._streaming = self._streaming, None
        ended.has_ended = True
        return ended.labels["messageId"]
