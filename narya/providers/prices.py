"""What a model costs, and what genai-prices knows of it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import trio
from attrs import Factory, frozen

from narya._util.late_imports import load
from narya.config.providers import PRICES
from narya.model.messages import Usage
from narya.model.providers import ModelInfo
from narya.providers.endpoint import Endpoint

_MILLION = 1_000_000
_CATALOGUE_NAMES = dict(
    zip(PRICES, ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok"), strict=True)
)


@frozen
class Facts:
    """What is known of a model: some fields of `ModelInfo`, and the prices that apply past so much input."""

    values: Mapping[str, Any] = Factory(dict)
    tiers: Mapping[str, list[tuple[int, float]]] = Factory(dict)

    @property
    def has_prices(self) -> bool:
        return "input_price" in self.values and "output_price" in self.values

    def over(self, others: "Facts") -> "Facts":
        """These, with their gaps filled. Another source's cache prices do not suit prices that differ."""
        own, theirs = self.values, others.values
        differs = self.has_prices and any(own[name] != theirs.get(name) for name in PRICES[:2])
        kept = {name: value for name, value in theirs.items() if not (differs and name in PRICES)}
        tiers = {
            name: each for name, each in others.tiers.items() if own.get(name, kept.get(name)) == theirs[name]
        }
        return Facts({**kept, **own}, {**({} if differs else tiers), **self.tiers})

    def info(self, model_id: str) -> ModelInfo:
        return ModelInfo(id=model_id, **self.values)

    def cost(self, usage: Usage) -> float | None:
        if not self.has_prices:
            return None
        uncached = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
        counts = uncached, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens
        prices = (self._price(name, usage.input_tokens) for name in PRICES)
        return round(sum(count * price for count, price in zip(counts, prices, strict=True)) / _MILLION, 12)

    def worst_prices(self, input_tokens: int) -> tuple[float, float] | None:
        if not self.has_prices:
            return None
        plain, output, read, write = (self._price(name, input_tokens) / _MILLION for name in PRICES)
        return max(plain, read, write), output

    def _price(self, name: str, input_tokens: int) -> float:
        """Cached tokens with no price of their own cost as much as other input."""
        name = name if name in self.values else "input_price"
        passed = [price for start, price in self.tiers.get(name, ()) if input_tokens > start]
        return passed[-1] if passed else float(self.values[name])


async def catalogued(endpoint: Endpoint, models: list[str]) -> dict[str, Facts]:
    """Of the models that genai-prices has. It is imported only here, and in a thread."""
    if endpoint.is_self_hosted:
        return {}
    snapshots = await load("genai_prices.data_snapshot")

    def look_up() -> dict[str, Facts]:
        snapshot, found = snapshots.get_snapshot(), {}
        price_list = endpoint.preset.price_list
        for name in models:
            try:
                _, model = snapshot.find_provider_model(
                    name, None, price_list, None if price_list else endpoint.url
                )
            except LookupError:
                continue
            found[name] = _facts_of(model)
        return found

    return await trio.to_thread.run_sync(look_up, abandon_on_cancel=True)


def _facts_of(model: Any) -> Facts:
    values: dict[str, Any] = {"context_window": model.context_window} if model.context_window else {}
    tiers = {}
    prices = model.get_prices(datetime.now(UTC))
    for name, theirs in _CATALOGUE_NAMES.items():
        if (price := getattr(prices, theirs, None)) is not None:
            values[name] = float(getattr(price, "base", price))
            tiers[name] = [(tier.start, float(tier.price)) for tier in getattr(price, "tiers", ())]
    return Facts(values, tiers)
