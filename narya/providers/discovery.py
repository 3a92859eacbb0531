"""Asking a provider which models it has, and a self-hosted server which window it has loaded."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

from narya.config.providers import PRICES
from narya.providers.client import Client
from narya.providers.endpoint import Endpoint
from narya.providers.failures import AttemptError
from narya.providers.json_text import count_at, dig, encode
from narya.providers.prices import Facts

_MOST_PAGES = 50
_FIRST_PAGE: dict[str, dict[str, Any]] = {"anthropic": {"limit": 1000}, "gemini": {"pageSize": 1000}}
# Each provider has its own names for these.
_LIMITS = {
    "context_window": "max_input_tokens inputTokenLimit context_length context_window max_context_length "
    "max_model_len",
    "max_output": "max_tokens outputTokenLimit max_completion_tokens top_provider.max_completion_tokens",
}
_OPENROUTER_PRICES = dict(
    zip(PRICES, ("prompt", "completion", "input_cache_read", "input_cache_write"), strict=True)
)
# What Ollama loads a model with on a small machine, unless it is told otherwise.
_OLLAMA_WINDOW = 4096


async def listed_models(client: Client, endpoint: Endpoint) -> dict[str, Facts]:
    models: dict[str, Facts] = {}
    first = query = _FIRST_PAGE.get(endpoint.api, {})
    for _ in range(_MOST_PAGES):
        page = await client.fetch(endpoint, endpoint.url_of(f"/models?{urlencode(query)}".rstrip("?")))
        if not isinstance(page, list | dict):
            raise AttemptError("its answer is no list of models")
        for entry in _objects(page if isinstance(page, list) else page.get("data") or page.get("models")):
            name = entry.get("id") or entry.get("name")
            if isinstance(name, str) and "generateContent" in str(
                entry.get("supportedGenerationMethods", "generateContent")
            ):
                models[name.removeprefix("models/") if endpoint.api == "gemini" else name] = _facts_of(entry)
        if token := dig(page, "nextPageToken"):
            following = {**first, "pageToken": token}
        elif dig(page, "has_more") and (last := dig(page, "last_id")):
            following = {**first, "after_id": last}
        else:
            break
        if following == query:
            break
        query = following
    return models


def find(models: dict[str, Facts], name: str) -> Facts:
    """Anthropic lists a model under its name with a date."""
    dated = re.compile(re.escape(name) + r"-\d{8}")
    return models.get(name) or next((models[each] for each in models if dated.fullmatch(each)), Facts())


async def loaded_window(client: Client, endpoint: Endpoint, model: str) -> tuple[int, bool]:
    """The window or 0, and whether it is only a guess because the model is not loaded yet."""

    async def fetch(path: str, body: bytes | None = None) -> Any:
        with suppress(AttemptError):
            return await client.fetch(endpoint, endpoint.url_of(path, from_root=True), body)

    if endpoint.name != "ollama":
        llama_cpp = await fetch("/props")
        if dig(llama_cpp, "role") == "router":
            llama_cpp = await fetch(f"/props?model={quote(model, safe='')}")
        if window := count_at(llama_cpp, "default_generation_settings", "n_ctx") or count_at(
            llama_cpp, "n_ctx"
        ):
            return window, False
    if isinstance(running := dig(await fetch("/api/ps"), "models"), list):
        for entry in _objects(running):
            if entry.get("name") in (model, f"{model}:latest") and count_at(entry, "context_length"):
                return count_at(entry, "context_length"), False
        parameters = dig(await fetch("/api/show", encode({"model": model})), "parameters")
        chosen = re.search(r"num_ctx\s+(\d{1,9})", str(parameters))
        return int(chosen[1]) if chosen else _OLLAMA_WINDOW, True
    for entry in _objects(dig(await fetch("/api/v0/models"), "data")):  # LM Studio.
        if entry.get("id") == model:
            return count_at(entry, "loaded_context_length"), "loaded_context_length" not in entry
    return 0, False


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _facts_of(entry: dict[str, Any]) -> Facts:
    values: dict[str, Any] = {}
    for name, paths in _LIMITS.items():
        if limit := next(filter(None, (count_at(entry, *path.split(".")) for path in paths.split())), None):
            values[name] = limit
    for name, theirs in _OPENROUTER_PRICES.items():
        # In USD a token. A price that varies is given as -1.
        if re.fullmatch(r"\d{1,3}(\.\d+)?", price := str(dig(entry, "pricing", theirs))):
            values[name] = round(float(price) * 1_000_000, 9)
    return Facts(values)
