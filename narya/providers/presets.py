"""The providers that need no entry in the config."""

from attrs import Factory, frozen

from narya.model.choices import Api
from narya.providers.quirks import Quirks


@frozen
class Preset:
    api: Api
    url: str
    key_variables: tuple[str, ...] = ()
    url_variables: tuple[str, ...] = ()
    # Its id in genai-prices.
    price_list: str | None = None
    quirks: Quirks = Factory(Quirks)
    # The provider's own SDK adds this to an address from a variable.
    version_path: str = ""
    # Whether its list of models says anything of their limits.
    lists_limits: bool = True


def _chat(prefix: str, url: str, price_list: str, quirks: Quirks, lists_limits: bool = False) -> Preset:
    variables = (f"{prefix}_API_KEY",), (f"{prefix}_BASE_URL",)
    return Preset("openai-chat", url, *variables, price_list, quirks, lists_limits=lists_limits)


PRESETS = {
    "anthropic": Preset(
        "anthropic",
        "https://api.anthropic.com/v1",
        ("ANTHROPIC_API_KEY",),
        ("ANTHROPIC_BASE_URL",),
        "anthropic",
        version_path="/v1",
    ),
    "openai": Preset(
        "openai-responses",
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        ("OPENAI_BASE_URL",),
        "openai",
        Quirks(cache_key=True, limit_field="max_completion_tokens", store_field=True, most_tools=128),
        lists_limits=False,
    ),
    "gemini": Preset(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("GEMINI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"),
        "google",
        version_path="/v1beta",
    ),
    "openrouter": _chat(
        "OPENROUTER",
        "https://openrouter.ai/api/v1",
        "openrouter",
        Quirks(effort_field="reasoning", marked_models=("anthropic/", "~anthropic/")),
        lists_limits=True,
    ),
    "ollama": Preset(
        "openai-chat",
        "http://127.0.0.1:11434/v1",
        url_variables=("OLLAMA_BASE_URL",),
        version_path="/v1",
        lists_limits=False,
    ),
    "cerebras": _chat(
        "CEREBRAS", "https://api.cerebras.ai/v1", "cerebras", Quirks(limit_field="max_completion_tokens")
    ),
    "deepseek": _chat(
        "DEEPSEEK",
        "https://api.deepseek.com/v1",
        "deepseek",
        Quirks(effort_field="thinking", reasoning_with_calls=True),
    ),
    "groq": _chat(
        "GROQ", "https://api.groq.com/openai/v1", "groq", Quirks(most_tools=128), lists_limits=True
    ),
    "mistral": _chat(
        "MISTRAL",
        "https://api.mistral.ai/v1",
        "mistral",
        Quirks(call_ids=r"[A-Za-z0-9]{9}", no_user_after=("tool",), stream_options=False),
        lists_limits=True,
    ),
    "moonshot": _chat(
        "MOONSHOT",
        "https://api.moonshot.ai/v1",
        "moonshotai",
        Quirks(call_ids=r"[A-Za-z0-9_.:-]{1,80}", effort_field="thinking", reasoning_with_calls=True),
        lists_limits=True,
    ),
    "xai": _chat("XAI", "https://api.x.ai/v1", "x-ai", Quirks()),
    "zai": _chat(
        "ZAI", "https://api.z.ai/api/paas/v4", "zai", Quirks(effort_field="thinking", accepts_overflow=True)
    ),
}
