"""A lane's next request, kept from step to step so that no message is encoded or measured twice."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import frozen

from narya._util.pacing import map_in_turns
from narya.model import ImagePart, Message, ToolCallPart, ToolResultPart
from narya.model.choices import Effort
from narya.providers.model import Model
from narya.wire.codec import encode

# Prose takes about four bytes a token and code about three, so this errs towards too many tokens.
BYTES_A_TOKEN = 3
_TOKENS_AN_IMAGE = 1600
_TOKENS_A_MESSAGE = 8


def estimate_tokens(message: Message) -> int:
    size, images = len(message.note or ""), 0
    for part in message.parts:
        if isinstance(part, ImagePart):
            images += 1
        elif isinstance(part, ToolCallPart):
            size += len(part.name) + len(encode(part.arguments))
        else:
            size += len(part.text) if part.text.isascii() else len(part.text.encode(errors="replace"))
            images += len(part.images or ()) if isinstance(part, ToolResultPart) else 0
    return size // BYTES_A_TOKEN + images * _TOKENS_AN_IMAGE + _TOKENS_A_MESSAGE


@frozen
class Setup:
    """What is fixed for a turn. A prompt serves the next turn too if this is equal."""

    model: Model
    effort: Effort | None
    instructions: str
    tools: Sequence[Mapping[str, Any]]


class LanePrompt:
    def __init__(self, setup: Setup, context: list[Message], cache_key: str) -> None:
        self.setup, self.context, self.cache_key = setup, context, cache_key
        self.encoded = setup.model.new_prompt(setup.instructions, setup.tools, cache_key, setup.effort)
        self.fixed_tokens = len(encode([setup.instructions, setup.tools])) // BYTES_A_TOKEN
        # The provider's last count and an estimate of what followed it; and an estimate of everything.
        self._counted = self._estimated = self.fixed_tokens
        self._length = 0

    @property
    def tokens(self) -> int:
        """The size of the next request. Some local servers count only what they had not cached or cut."""
        return max(self._counted, self._estimated // 2)

    async def catch_up(self) -> None:
        await map_in_turns(self._append, self.context[self._length :])

    def _append(self, message: Message) -> None:
        # The counts of the messages that a summary kept are those of the longer context before it.
        is_after_summary = self._length > len(self.context[0].kept or ())
        if message.usage and message.model == self.setup.model.id and is_after_summary:
            self._counted = message.usage.input_tokens
        tokens = estimate_tokens(message)
        self.encoded.append(message)
        self._counted += tokens
        self._estimated += tokens
        self._length += 1
