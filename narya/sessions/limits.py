"""What ends a turn as `limited`: its allowance, and a model that goes in circles."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import inf

from narya.errors import NaryaError, Problem
from narya.model import Limits, ToolCallPart, ToolResultPart, Usage
from narya.wire.codec import encode

DEFAULT_STEPS = 1000
DEFAULT_COST = 20
# This takes the place of the default cost for a model with no price.
DEFAULT_TOKENS = 20_000_000
# A reply with less room than this is not worth its request.
_FEWEST_OUTPUT_TOKENS = 16
_REPEATS = 5
_LONGEST_CYCLE = 8


def limit_reached(cause: str) -> NaryaError:
    return NaryaError(
        Problem.LIMIT_REACHED, f"The turn was stopped, because {cause}. Send a message to go on."
    )


class Allowance:
    """Each request reserves its worst case first, so that even parallel ones cannot pass a limit."""

    def __init__(self, limits: Limits, has_price: bool) -> None:
        self._most_steps = limits.steps or DEFAULT_STEPS
        self._most_cost = limits.cost or DEFAULT_COST
        self._most_tokens = limits.tokens or (inf if has_price else DEFAULT_TOKENS)
        # What is spent, and what the requests in flight have reserved.
        self._steps, self._tokens, self._cost = 0, 0, 0.0
        # The limit that lowered the latest request's output, if one did.
        self.binding_limit: str | None = None

    @contextmanager
    def reserve(
        self, input_tokens: int, most_output: int, prices: tuple[float, float] | None
    ) -> Iterator[int]:
        """Yields the output limit that fits what is left. Raises NRY-1032."""
        if self._steps >= self._most_steps:
            raise limit_reached(f"it reached its limit of {self._most_steps:,} steps")
        input_price, output_price = prices or (0, 0)
        by_tokens = self._most_tokens - self._tokens - input_tokens
        money_left = self._most_cost - self._cost - input_tokens * input_price
        by_cost = money_left / output_price if output_price else inf if money_left >= 0 else 0
        if min(by_tokens, by_cost) < min(_FEWEST_OUTPUT_TOKENS, most_output):
            raise self._exhausted(by_tokens <= by_cost)
        output = int(min(most_output, by_tokens, by_cost))
        self.binding_limit = self._limit(by_tokens <= by_cost) if output < most_output else None
        tokens, cost = input_tokens + output, input_tokens * input_price + output * output_price
        self._steps, self._tokens, self._cost = self._steps + 1, self._tokens + tokens, self._cost + cost
        try:
            yield output
        finally:
            self._tokens, self._cost = self._tokens - tokens, self._cost - cost

    def spend(self, usage: Usage) -> None:
        self._tokens += usage.input_tokens + usage.output_tokens
        self._cost += usage.cost or 0

    def check(self) -> None:
        """Raises NRY-1032 if a failed attempt has used up what the next one had reserved."""
        # Rounding must not make an exact fit look like an excess.
        if self._tokens > self._most_tokens or self._cost > self._most_cost + 1e-9:
            raise self._exhausted(self._tokens > self._most_tokens)

    def _exhausted(self, by_tokens: bool) -> NaryaError:
        return limit_reached(f"its next request could pass its limit of {self._limit(by_tokens)}")

    def _limit(self, by_tokens: bool) -> str:
        return f"{self._most_tokens:,.0f} tokens" if by_tokens else f"${self._most_cost:g}"


class Cycles:
    def __init__(self) -> None:
        self._steps: deque[int] = deque(maxlen=_REPEATS * _LONGEST_CYCLE)

    def check(self, calls: Sequence[ToolCallPart], results: Sequence[ToolResultPart]) -> None:
        """Raises NRY-1032 once the latest steps have repeated, with the same results each time."""
        made = tuple((call.name, encode(call.arguments)) for call in calls)
        got = frozenset((result.text, *(image.data for image in result.images or ())) for result in results)
        self._steps.append(hash((made, got)))
        steps = list(self._steps)
        for length in range(1, len(steps) // _REPEATS + 1):
            if steps[-length * _REPEATS :] == steps[-length:] * _REPEATS:
                raise limit_reached(f"the model made the same calls {_REPEATS} times, with the same results")
