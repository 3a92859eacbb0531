"""`[providers.NAME]`. Variables are filled in later, since each client may bring its own."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, get_args

from narya._util.text import suggestion
from narya.config.remote import remote_readers
from narya.config.table import Reader, choice, read_table, seconds, subtable, text, whole_number
from narya.config.types import ProviderConfig
from narya.model.choices import Api

PRESET_NAMES = (
    *("anthropic", "cerebras", "deepseek", "gemini", "groq", "mistral"),
    *("moonshot", "ollama", "openai", "openrouter", "xai", "zai"),
)
PRICES = ("input_price", "output_price", "cache_read_price", "cache_write_price")
_AS_WRITTEN = remote_readers(text)
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


def read_providers(table: Mapping[str, Any]) -> tuple[dict[str, ProviderConfig], list[str]]:
    """The entries, and a diagnostic for each that has a mistake."""
    providers = {str(name): _read_provider(str(name), entry) for name, entry in table.items()}
    diagnostics = [
        f'config: provider "{name}" cannot be used: {provider.mistake}'
        for name, provider in providers.items()
        if provider.mistake
    ]
    return providers, diagnostics


def _read_provider(name: str, entry: Any) -> ProviderConfig:
    if not isinstance(entry, Mapping):
        return ProviderConfig(mistake="expected a table")
    values, mistakes = read_table(entry, _READERS)
    if not _NAME.fullmatch(name):
        mistakes.append("a name is up to 64 letters, digits, dots, dashes and underscores")
    if name not in PRESET_NAMES and (absent := [key for key in ("api", "url") if key not in entry]):
        mistakes.append(
            f"it is no preset{suggestion(name, PRESET_NAMES)}, so it needs {' and '.join(absent)}"
        )
    return ProviderConfig(**values, mistake="; ".join(mistakes) or None)


def _url(value: Any) -> str:
    return text(value if "${" in text(value) else _AS_WRITTEN["url"](value))


def _price(value: Any) -> float:
    if type(value) not in (int, float, Decimal) or not 0 <= float(Decimal(value)) <= 1e6:
        raise ValueError("expected a number, in USD for a million tokens")
    return float(value)


def _models(table: Any) -> dict[str, dict[str, Any]]:
    models = {}
    for name, entry in subtable(table).items():
        if not isinstance(entry, Mapping):
            raise ValueError(f"{name}: expected a table")
        if any(isinstance(value, Mapping) for value in entry.values()):
            raise ValueError(f'{name}: put quotes around a name with a dot in it, as in models."gpt-4.1"')
        models[str(name)], mistakes = read_table(entry, _MODEL_READERS, f"{name}.")
        if mistakes:
            raise ValueError("; ".join(mistakes))
    return models


_MODEL_READERS: dict[str, Reader] = {
    "context_window": whole_number(1),
    "max_output": whole_number(1),
    **dict.fromkeys(PRICES, _price),
}
_READERS: dict[str, Reader] = {
    "api": choice(*get_args(Api)),
    "url": _url,
    "api_key": text,
    "headers": _AS_WRITTEN["headers"],
    "models": _models,
    "timeout": seconds,
    "retries": whole_number(0),
}
