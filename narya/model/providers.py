"""Model providers and their models."""

from typing import Literal, TypeAlias

from attrs import frozen

from narya.model.choices import Api
from narya.model.common import described, optional

KeySource: TypeAlias = Literal["config", ".env", "client", "host"]


@frozen(kw_only=True)
class Provider:
    """A service that runs models."""

    name: str = described("What comes before the slash in the ids of its models.")
    api: Api = described("The wire that it speaks.")
    url: str = described("Its address. Empty if its entry gives none that can be used.")
    auth: Literal["ready", "missing", "rejected"] = described(
        "`missing` if it lacks a key or its entry has a mistake; `rejected` if it last refused the key."
    )
    key_source: KeySource | None = optional("Where its key came from.")
    key_variable: str | None = optional("The variable that holds its key, or would.")
    last_error: str | None = optional("Why its last request failed, or what is wrong with its entry.")


@frozen(kw_only=True)
class ModelInfo:
    """What a model can take and what it costs. What is not known is absent."""

    id: str = described("`provider/model`.")
    context_window: int | None = optional("The most tokens in a request and its reply.")
    max_output: int | None = optional("The most tokens in a reply.")
    input_price: float | None = optional("USD for a million tokens of input.")
    output_price: float | None = optional("USD for a million tokens of output.")
    cache_read_price: float | None = optional("USD for a million tokens read from the provider's cache.")
    cache_write_price: float | None = optional("USD for a million tokens written to it.")
