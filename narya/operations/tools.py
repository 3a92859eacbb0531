"""The registry and the catalogue."""

from typing import TYPE_CHECKING

from narya.errors import Problem
from narya.model.common import described, optional
from narya.operations.common import DIRECTORY, ENVIRONMENT, Directory, Operation, Paged, route

if TYPE_CHECKING:
    from narya.model.tools import CatalogueCost, Tool


@route("GET /v1/tools", Problem.UNKNOWN_SERVER, kw_only=True)
class ListTools(Paged["Tool"]):
    """List the registry by server and name, or search it, best match first."""

    server: str | None = optional("Only this server's tools.")
    name: str | None = optional("Only tools with exactly this name.")
    query: str | None = optional("Words to search for. Punctuation is only text.")
    directory: Directory | None = optional(DIRECTORY)


@route(
    "POST /v1/tools/query", Problem.UNKNOWN_SERVER, Problem.SERVER_DOWN, Problem.SIGN_IN_NEEDED, kw_only=True
)
class QueryTools(ListTools):
    """List or search tools as `GET /v1/tools` does, with an environment, which does not belong in a URL."""

    environment: dict[str, str] | None = optional(ENVIRONMENT)
    required: bool = described("Wait for `server` as a call would, and fail as a call would.", default=False)


@route("GET /v1/catalogue")
class GetCatalogue(Operation["CatalogueCost"]):
    """Report the context budget, and what each server and tool spends of it."""
