"""What to do after a failed attempt: change the request, wait and send it again, or give up."""

import random
import re
from datetime import UTC, datetime, timedelta

from narya._util.text import count
from narya.providers.account import KnownModel
from narya.providers.endpoint import Endpoint
from narya.providers.failures import AttemptError
from narya.providers.prompt import Prompt
from narya.providers.quirks import Quirks, learn, learn_effort
from narya.providers.reply import ContextOverflowError, ProviderError

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 60
_MOST_REPAIRS = 8
_REFUSALS = (400, 404, 413, 415, 422)
_SMALLEST_LIMIT = 256
_ABOUT_OPAQUE = re.compile(
    r"signature|encrypted|bound to a different|block_binding|redacted_thinking"
    r"|thinking.{0,3} block|\.thinking\b|reasoning_(content|details)"
    r"|reasoning.{0,3} (item|was provided)|following item|item with id|duplicate item"
    r"|extra_content|messages.{0,80}reasoning",
    re.IGNORECASE,
)
_ABOUT_IMAGES = re.compile(r"image|\bvision|multi-?modal|mmproj|inline_?data|mime.?type", re.IGNORECASE)
_ABOUT_OUTPUT_LIMIT = re.compile(r"max_?(output_?|completion_)?tokens", re.IGNORECASE)
# Input, output limit and window, as Anthropic and as OpenAI-compatible servers give them.
_SUMS = (
    re.compile(r"(?P<input>\d{1,9}) \+ \d+ > (?P<window>\d{1,9})"),
    re.compile(r"length is (?P<window>\d{1,9}).{0,80}?\((?P<input>\d{1,9}) in the messages"),
)


class Recovery:
    """For one call of `Model.ask`. Each kind of repair changes something, so none can repeat for ever."""

    def __init__(self, prompt: Prompt, known: KnownModel, endpoint: Endpoint) -> None:
        self._prompt, self._known, self._retries = prompt, known, endpoint.config.retries
        # OpenRouter answers 404 to what a model cannot take, and llama.cpp 500.
        self._refusals = (*_REFUSALS, 500) if endpoint.is_self_hosted else _REFUSALS
        self._retried = self._repaired = 0
        # The room for output that a refusal has told of.
        self.room: int | None = None

    def seconds_to_wait(self, failure: AttemptError, message: str, max_output: int | None) -> float:
        """Raises `ProviderError` if there is to be no other attempt."""
        if self._repaired < _MOST_REPAIRS and self._repair(failure, max_output):
            self._repaired += 1
            return 0
        if failure.is_overflow or failure.status == 413:
            raise ContextOverflowError(message, failure.window)
        if failure.wait and failure.wait > _LONGEST_WAIT:
            reset = datetime.now(UTC) + timedelta(seconds=failure.wait)
            raise ProviderError(f"{message} (It asks for no request until {reset:%Y-%m-%d %H:%M:%S} UTC.)")
        if not failure.is_passing:
            raise ProviderError(message)
        if self._retried >= self._retries:
            tally = f" (Gave up after {count(self._retried + 1, 'attempt')}.)" if self._retried else ""
            raise ProviderError(message + tally)
        self._retried += 1
        if failure.wait is not None:
            return failure.wait
        # The usual cause is a kept connection that the server had closed.
        if failure.kinds == "disconnected" and self._retried == 1:
            return 0
        longest = min(_FIRST_WAIT * 2.0 ** min(self._retried - 1, 16), _LONGEST_WAIT)
        return round(longest * random.uniform(0.75, 1), 3)

    def _repair(self, failure: AttemptError, max_output: int | None) -> bool:
        if failure.status not in self._refusals or failure.rejects_key:
            return False
        prompt, known, text = self._prompt, self._known, f"{failure.text} {failure.kinds}"
        if failure.status == 413:
            return prompt.drop_images()
        if failure.is_overflow:
            return self._make_room(text, max_output)
        if self._adopt(learn(known.quirks, text)):
            return True
        if _ABOUT_OPAQUE.search(text) and prompt.drop_opaque():
            return True
        if self._adopt(learn_effort(known.quirks, text, prompt.effort)):
            return True
        if _ABOUT_IMAGES.search(text) and prompt.drop_images():
            return True
        if max_output and _ABOUT_OUTPUT_LIMIT.search(text):
            numbers = map(
                int, re.findall(r"(?<![\w.-])\d{3,9}\b", text.removeprefix(f"HTTP {failure.status}"))
            )
            if lower := [number for number in numbers if _SMALLEST_LIMIT <= number < max_output]:
                # Gemini gives the first number that is too large.
                known.max_output = max(lower) - ("(exclusive)" in text)
                return True
        return False

    def _adopt(self, quirks: Quirks) -> bool:
        """Whether the next request will differ. Another conversation may have just learnt the same."""
        self._known.quirks = quirks
        return quirks != self._prompt.quirks

    def _make_room(self, text: str, max_output: int | None) -> bool:
        """Some providers refuse input that fits, if the output limit added to it does not."""
        told = next(filter(None, (pattern.search(text) for pattern in _SUMS)), None)
        room = int(told["window"]) - int(told["input"]) if told else 0
        if self.room or not max_output or not 4 * _SMALLEST_LIMIT <= room < max_output:
            return False
        self.room = room
        return True
