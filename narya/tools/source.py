"""What a source of tools, such as an MCP server, has to provide."""

from collections.abc import Mapping
from typing import Any, Protocol

from attrs import frozen

from narya.config.types import ToolSettings
from narya.errors import NaryaError, Problem
from narya.tools.caller import Caller
from narya.wire.codec import Fields, Raw
from narya.wire.protocol import describe_error


@frozen
class Tool:
    name: str
    # The definition is in MCP's form, whatever the source.
    definition: Mapping[str, Any]

    @property
    def is_read_only(self) -> bool:
        return bool(self.definition.get("annotations", {}).get("readOnlyHint"))


class SourceError(NaryaError):
    """A source's own JSON-RPC error, kept whole as `error`."""

    def __init__(self, source: str, error: Mapping[str, Any]) -> None:
        super().__init__(Problem.SERVER_ERROR, f'Server "{source}" answered: {describe_error(error)}')
        self.error = error


class Call(Protocol):
    """A permitted call, as its source sees it."""

    caller: Caller
    tool: str
    arguments: Raw

    def check_before_sending(self, tools: Mapping[str, Tool]) -> None:
        """The rules may have changed while the call waited for its source. Raises `NaryaError`."""

    def on_sent(self) -> None: ...

    def on_progress(self, params: Fields) -> None: ...


class ToolSource(Protocol):
    @property
    def config(self) -> ToolSettings: ...

    @property
    def tools(self) -> Mapping[str, Tool] | None:
        """None while it is unavailable. It stays the same object until a tool changes."""

    @property
    def identity(self) -> object:
        """What would run a call. An approval holds only while this stays equal."""

    async def call(self, call: Call) -> Fields:
        """Run a tool at most once, and return MCP's result. Raises `NaryaError`. It may be cancelled."""


class ToolSources(Protocol):
    def resolve(self, caller: Caller, name: str) -> ToolSource:
        """The source that serves this caller under that name. Raises NRY-1010."""

    def release(self, caller: Caller) -> None:
        """The caller has left."""
