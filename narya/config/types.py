"""A config, once it has been checked and its variables have been filled in."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from attrs import field, frozen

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
class Command:
    """A server that the host starts, and speaks to over stdio."""

    command: str
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(factory=dict, repr=False)
    inherit_env: tuple[str, ...] = ()
    # None for the user's home folder, or for the directory that an extra instance serves.
    cwd: str | None = None


@frozen(kw_only=True)
class OAuth:
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    client_metadata_url: str | None = None
    grant: Literal["client_credentials"] | None = None
    issuer: str | None = None
    redirect_uri: str | None = None
    scopes: tuple[str, ...] | None = None


@frozen(kw_only=True)
class Remote:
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


@frozen(kw_only=True)
class ServerConfig:
    name: str
    target: Command | Remote | Unusable
    timing: Timing = Timing()
    scope: Literal["host", "directory", "client"] = "host"
    only_in: tuple[Path, ...] | None = None
    not_in: tuple[Path, ...] = ()
    pin: tuple[str, ...] = ()
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()

    def denies(self, tool: str) -> bool:
        return matches(tool, self.deny) or (self.allow is not None and not matches(tool, self.allow))


def matches(tool: str, globs: tuple[str, ...]) -> bool:
    """A tool's own name matches it too, even if it has a character that is special in a glob."""
    return bool(globs) and any(tool == glob or fnmatchcase(tool, glob) for glob in globs)


@frozen(kw_only=True)
class Retention:
    """The keys of `[records]`."""

    max_age: float = 30 * 24 * 3600
    max_bytes: int = 256 * 1024 * 1024


@frozen(kw_only=True)
class Config:
    servers: Mapping[str, ServerConfig]
    budget: int
    retention: Retention
    diagnostics: tuple[str, ...]
    # The text of each file that it was made from.
    sources: Mapping[Path, str] = field(eq=False, repr=False)
