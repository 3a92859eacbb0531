"""Who uses tools."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from attrs import define, field, frozen

from narya._util import limits
from narya.config.types import ToolSettings
from narya.errors import NaryaError, Problem

Roots: TypeAlias = tuple[Mapping[str, Any], ...]


@frozen(kw_only=True)
class CallerContext:
    """What a caller would have given a server of its own. An agent over HTTP gives nothing."""

    directory: str | None = None
    # For a session in a worktree, the directory that it stands for. Rules about places go by this.
    project: str | None = None
    environment: Mapping[str, str] = field(factory=dict, repr=False)
    # The MCP roots, if the caller has named any.
    roots: Roots | None = None
    # The `env` of the agent's own entry for the server. None unsets a variable.
    entry_environment: Mapping[str, str | None] = field(factory=dict, repr=False)


@define(eq=False)
class Caller:
    name: str
    is_agent: bool = False
    # A script, or an agent with no session, is a new caller with each request.
    is_transient: bool = False
    # An agent names its roots only after its first request, which may already need an instance.
    will_name_roots: bool = False
    # False for `narya mcp NAME`, where the agent still applies its own rules.
    obeys_imported_rules: bool = True
    context: CallerContext = field(factory=CallerContext)
    # Callers that count as one client for the limit share this.
    in_flight: set[object] = field(factory=set)

    def may_use(self, source: ToolSettings) -> bool:
        if not (self.is_agent and source.has_rules):
            return True
        directory = self.context.project or self.context.directory
        return all(each.offers_in(directory) for each in source.rules_for(self.obeys_imported_rules))

    def begin(self, request: object) -> None:
        """Count a request until it is taken out of `in_flight`. Raises NRY-1005 at the limit."""
        if len(self.in_flight) >= limits.CALLS_IN_FLIGHT:
            message = f"This client is at the limit of {limits.CALLS_IN_FLIGHT:,} calls in flight."
            raise NaryaError(Problem.TOO_MANY_CALLS, message)
        self.in_flight.add(request)
