"""A config, once it has been checked and its variables have been filled in."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from attrs import field, frozen

from narya.config.oauth import OAuth
from narya.config.sessions import SessionSettings
from narya.model.choices import Api

DEFAULT_BUDGET = 20_000
SMALLEST_BUDGET = 3_000
SMALLEST_LOG_BYTES = 10_000
REMOTE_PING_INTERVAL = 30.0


@frozen(kw_only=True)
class Timing:
    """In seconds. These are the keys of `[host]`, and a server may override each."""

    ping_timeout: float = 2
    ping_interval: float = 5
    connect_timeout: float = 120
    call_timeout: float = 600
    sign_in_window: float = 300


@frozen(kw_only=True)
class StdioTarget:
    """A server that the host starts, and speaks to over stdio."""

    command: str
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(factory=dict, repr=False)
    inherit_env: tuple[str, ...] = ()
    # None for the user's home folder, or for the directory that an instance serves.
    cwd: str | None = None


@frozen(kw_only=True)
class HttpTarget:
    """A server at a URL. With no `transport`, streamable HTTP is tried and then HTTP+SSE."""

    url: str
    transport: Literal["http", "sse"] | None = None
    headers: Mapping[str, str] = field(factory=dict, repr=False)
    # None for a server that sends credentials of its own.
    oauth: OAuth | None = None


@frozen
class Unusable:
    """An entry with a mistake in it. Its server is never started, so that a typo lifts no restriction."""

    reason: str


Target: TypeAlias = StdioTarget | HttpTarget | Unusable


class Template(Protocol):
    """An entry's command or address, before its variables are filled in."""

    def fill_in(self, environment: Mapping[str, str], entry_environment: Mapping[str, str | None]) -> Target:
        """The target for a caller with this environment, whose own entry has this `env`."""


@frozen(kw_only=True)
class Rules:
    """Who is offered a source's tools, and which of them they may call."""

    only_in: tuple[Path, ...] | None = None
    not_in: tuple[Path, ...] = ()
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()

    def offers_in(self, directory: str | None) -> bool:
        if self.only_in is None and not self.not_in:
            return True
        if directory is None:
            return False
        is_in = Path(directory).is_relative_to
        return (self.only_in is None or any(map(is_in, self.only_in))) and not any(map(is_in, self.not_in))


NO_RULES = Rules()


@frozen(kw_only=True)
class ToolSettings:
    """What the user says about any source of tools."""

    name: str
    pin: tuple[str, ...] = ()
    rules: Rules = NO_RULES
    # Copies of agents' own rules, which do not bind `narya mcp NAME`.
    imported: Rules = NO_RULES
    # Most servers have none, which spares each of their calls the checks.
    has_rules: bool = field(init=False, repr=False)

    @has_rules.default
    def _has_rules(self) -> bool:
        return bool(self.rules_for(with_imported=True))

    def rules_for(self, with_imported: bool) -> tuple[Rules, ...]:
        if with_imported and self.imported is not NO_RULES:
            return self.rules, self.imported
        return () if self.rules is NO_RULES else (self.rules,)


@frozen(kw_only=True)
class ServerConfig(ToolSettings):
    # With the host's own variables.
    target: Target
    template: Template | None = field(default=None, repr=False)
    timing: Timing = Timing()
    scope: Literal["host", "directory", "client"] = "host"
    # The package that declares it, if one does.
    package: str | None = None


@frozen(kw_only=True)
class ProviderConfig:
    """One `[providers.NAME]` entry. What it leaves out comes from the preset of the same name."""

    api: Api | None = None
    url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(factory=dict, repr=False)
    # For each model, some fields of `ModelInfo`.
    models: Mapping[str, Mapping[str, Any]] = field(factory=dict)
    timeout: float | None = None
    retries: int = 6
    # An entry with a mistake is never used, so that a typo cannot send a key to the wrong place.
    mistake: str | None = None


@frozen(kw_only=True)
class Retention:
    """The keys of `[records]`."""

    max_age: float = 30 * 24 * 3600
    max_bytes: int = 256 * 1024 * 1024


@frozen(kw_only=True)
class Config:
    servers: Mapping[str, ServerConfig]
    switched_off: frozenset[str]
    budget: int
    retention: Retention
    sessions: SessionSettings
    providers: Mapping[str, ProviderConfig]
    # For each slot, the package that gets it.
    extensions: Mapping[str, str]
    # Those of .env, which may hold providers' keys.
    saved_variables: Mapping[str, str] = field(repr=False)
    diagnostics: tuple[str, ...]
    # The text of each file that it was made from.
    sources: Mapping[Path, str] = field(eq=False, repr=False)
