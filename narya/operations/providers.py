"""Providers and their models."""

from typing import TYPE_CHECKING

from narya.errors import Problem
from narya.model.common import optional
from narya.operations.common import Paged, route
from narya.operations.sessions import CLIENTS_VARIABLES, Name

if TYPE_CHECKING:
    from narya.model.providers import ModelInfo, Provider

_ASKS_A_PROVIDER = (Problem.NO_MODEL, Problem.PROVIDER_FAILED)
_PROVIDER = "Only this provider's. By default, those of every provider that is ready and answers."


@route("GET /v1/providers", kw_only=True)
class ListProviders(Paged["Provider"]):
    """List the providers by name, with whether each has a key. This contacts none of them."""


@route("POST /v1/providers/query", kw_only=True)
class QueryProviders(Paged["Provider"]):
    """List the providers as they are for a client with these variables, which do not belong in a URL."""

    environment: dict[str, str] | None = optional(CLIENTS_VARIABLES)


@route("GET /v1/models", *_ASKS_A_PROVIDER, kw_only=True)
class ListModels(Paged["ModelInfo"]):
    """Ask providers for their models, and add the limits and prices that are known."""

    provider: Name | None = optional(_PROVIDER)


@route("POST /v1/models/query", *_ASKS_A_PROVIDER, kw_only=True)
class QueryModels(Paged["ModelInfo"]):
    """List models with the keys in a client's variables."""

    provider: Name | None = optional(_PROVIDER)
    environment: dict[str, str] | None = optional(CLIENTS_VARIABLES)
