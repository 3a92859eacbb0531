"""What ends a turn as `limited`: its allowance, and a model that goes in circles."""

from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from math import inf
from typing import NamedTuple

import trio

from narya.errors import NaryaError, Problem
from narya.model import Limits, ToolCallPart, ToolResultPart, Usage
from narya.model.common import TurnError
from narya.providers.model import Model
from narya.wire.codec import encode

GO_ON = " Send a message to go on."
DEFAULT_STEPS = 1000
DEFAULT_COST = 20
# This takes the place of the default cost for a model with no price.
DEFAULT_TOKENS = 20_000_000
# A reply with less room than this is not worth its request.
_FEWEST_OUTPUT_TOKENS = 16
# Parallel requests take turns, sooner than each have less room than this.
_SMALLEST_SHARE = 8192
_REPEATS = 5
_LONGEST_CYCLE = 8


def limit_reached(cause: str, *, by_tokens: bool = False) -> NaryaError:
    message = f"The turn was stopped, because {cause}.{GO_ON}"
    return TurnError(Problem.LIMIT_REACHED, message, "tokens" if by_tokens else None)


def check_cost_limit(model: Model, limits: Limits) -> None:
    """Raises NRY-1030 for a limit that could not be kept. The model must have been described."""
    if limits.cost and not model.is_local and model.worst_prices(0) is None:
        provider, _, name = model.id.partition("/")
        message = (
            f"The price of {model.id} is unknown, so a limit on cost cannot be kept. Limit its tokens, "
            f'or give input_price and output_price under [providers.{provider}.models."{name}"]'
            " in config.toml."
        )
        raise NaryaError(Problem.NO_MODEL, message)


class Reservation(NamedTuple):
    most_output: int
    # The limit that lowered it, if one did.
    binding_limit: str | None
    # Whether it would have had more room alone.
    is_shared: bool


class Allowance:
    """Each request reserves its worst case first, so that even parallel ones cannot pass a limit."""

    def __init__(self, limits: Limits, steps: int = 0, usage: Usage | None = None) -> None:
        """`steps` and `usage` are what earlier turns have spent of the same limits."""
        self._limits = limits
        self._most_steps, self._most_cost = limits.steps or DEFAULT_STEPS, limits.cost or DEFAULT_COST
        self._most_tokens = limits.tokens or inf
        # What is spent, and what the requests in flight have reserved.
        self.steps, self._tokens, self._cost = steps, 0, 0.0
        self._earlier_steps = steps
        self.spend(usage or Usage())
        self._in_flight, self._released = 0, trio.Event()

    @property
    def own_steps(self) -> int:
        return self.steps - self._earlier_steps

    @asynccontextmanager
    async def reserve(
        self, input_tokens: int, most_output: int, prices: tuple[float, float] | None, shares: int
    ) -> AsyncIterator[Reservation]:
        """Yields the output limit that fits one of `shares` of what is left. Raises NRY-1032.

        What others have only reserved may come back, so it waits for them before it gives up. With one
        share, it waits until all of `most_output` fits or it is alone.
        """
        if prices is None:
            self._most_tokens = self._limits.tokens or DEFAULT_TOKENS
        input_price, output_price = prices or (0, 0)
        while True:
            by_tokens = self._most_tokens - self._tokens - input_tokens
            money_left = self._most_cost - self._cost - input_tokens * input_price
            by_cost = money_left / output_price if output_price else inf if money_left >= 0 else 0
            room = min(by_tokens, by_cost)
            if not self._in_flight or room >= min(_SMALLEST_SHARE if shares > 1 else inf, most_output):
                break
            await self._released.wait()
        if self.steps >= self._most_steps:
            raise limit_reached(f"it reached its limit of {self._most_steps:,} steps")
        if room < min(_FEWEST_OUTPUT_TOKENS, most_output):
            raise self._exhausted(by_tokens <= by_cost)
        output = int(min(most_output, room, max(room / max(shares - self._in_flight, 1), _SMALLEST_SHARE)))
        tokens, cost = input_tokens + output, input_tokens * input_price + output * output_price
        self.steps += 1
        self._tokens += tokens
        self._cost += cost
        is_shared = output < most_output and (self._in_flight > 0 or output < int(room))
        self._in_flight += 1
        try:
            yield Reservation(
                output, self._limit(by_tokens <= by_cost) if output < most_output else None, is_shared
            )
        finally:
            self._tokens -= tokens
            self._cost -= cost
            self._in_flight -= 1
            self._released.set()
            self._released = trio.Event()

    def spend(self, usage: Usage) -> None:
        self._tokens += usage.input_tokens + usage.output_tokens
        self._cost += usage.cost or 0

    def check(self) -> None:
        """Raises NRY-1032 if a failed attempt has used up what the next one had reserved."""
        # Rounding must not make an exact fit look like an excess.
        if self._tokens > self._most_tokens or self._cost > self._most_cost + 1e-9:
            raise self._exhausted(self._tokens > self._most_tokens)

    def _exhausted(self, by_tokens: bool) -> NaryaError:
        cause = f"its next request could pass its limit of {self._limit(by_tokens)}"
        return limit_reached(cause, by_tokens=by_tokens)

    def _limit(self, by_tokens: bool) -> str:
        return f"{self._most_tokens:,.0f} tokens" if by_tokens else f"${self._most_cost:g}"


class Cycles:
    def __init__(self) -> None:
        self.steps: deque[int] = deque(maxlen=_REPEATS * _LONGEST_CYCLE)

    def check(self, calls: Sequence[ToolCallPart], results: Sequence[ToolResultPart]) -> None:
        """Raises NRY-1032 once the latest steps have repeated, with the same results each time."""
        made = tuple((call.name, encode(call.arguments)) for call in calls)
        got = frozenset((result.text, *(image.data for image in result.images or ())) for result in results)
        self.steps.append(hash((made, got)))
        steps = list(self.steps)
        for length in range(1, len(steps) // _REPEATS + 1):
            if steps[-length * _REPEATS :] == steps[-length:] * _REPEATS:
                raise limit_reached(f"the model made the same calls {_REPEATS} times, with the same results")
