"""A call of a built-in tool: first judged, and then run by the tool path if it is permitted."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeAlias

from attrs import frozen

from narya.config.types import ToolSettings
from narya.permissions.verdicts import Verdict
from narya.tools.source import Call, Tool
from narya.wire.codec import Fields, Raw, encode
from narya.workspace.results import Block, ToolError, text_block

_CONFIG = ToolSettings(name="narya")

OpenOutput: TypeAlias = Callable[[], AbstractAsyncContextManager[Callable[[str], None]]]
"""Opens the stream of a call's live output."""


@frozen
class Request:
    tool: Tool
    arguments: Mapping[str, Any]
    call_id: str
    open_output: OpenOutput


@frozen
class Judged:
    """One call, as a source for the tool path. It holds what was judged, so exactly that is what runs."""

    tool: Tool
    verdict: Verdict
    # It raises `ToolError` for a result that is an error.
    run: Callable[[], Awaitable[Block]]
    # What a person who is asked is shown.
    command: str | None = None
    diff: str | None = None

    @property
    def config(self) -> ToolSettings:
        return _CONFIG

    @property
    def tools(self) -> Mapping[str, Tool]:
        return {self.tool.name: self.tool}

    @property
    def identity(self) -> object:
        return self.run

    async def call(self, call: Call) -> Fields:
        call.check_before_sending(self.tools)
        call.on_sent()
        try:
            block, is_error = await self.run(), False
        except ToolError as error:
            block, is_error = text_block(str(error)), True
        return {"content": Raw(encode([block])), "isError": Raw(encode(is_error))}


Judge: TypeAlias = Callable[[Request], Awaitable[Judged]]
"""Raises `ToolError` for a call that cannot work."""


def failing(tool: Tool, verdict: Verdict, message: str = "") -> Judged:
    """A call that does nothing: it is denied, or its result names its mistake."""

    async def fail() -> Block:
        raise ToolError(message)

    return Judged(tool, verdict, fail)
