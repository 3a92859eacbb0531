"""Tokens and money, in words."""

from collections.abc import Mapping
from typing import Any


def dollars(usage: Mapping[str, Any]) -> str:
    """An unknown cost is a dash, and never $0."""
    if (cost := usage.get("cost")) is None:
        return "-"
    if 0 < cost < 0.0001:
        return "<$0.0001"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def usage_in_words(usage: Mapping[str, Any]) -> str:
    cached = f" ({usage['cacheReadTokens']:,} cached)" if usage["cacheReadTokens"] else ""
    cost = f", {dollars(usage)}" if "cost" in usage else ""
    return f"{usage['inputTokens']:,} tokens in{cached}, {usage['outputTokens']:,} out{cost}"
