"""The built-in tools of one turn."""

from collections.abc import Callable, Mapping

from narya.permissions.policy import Policy
from narya.tools.source import Tool
from narya.wire.codec import Raw
from narya.workspace.arguments import parse_arguments
from narya.workspace.blocking import in_thread
from narya.workspace.calls import Judge, Judged, OpenOutput, Request, failing
from narya.workspace.results import ToolError


class BuiltinTools:
    def __init__(self, policy: Policy, is_offered: Callable[[str], bool] = lambda _: True) -> None:
        self._policy, self._is_offered = policy, is_offered
        self._tools: dict[str, Tool] = {}
        self._judges: dict[str, Judge] = {}

    @property
    def tools(self) -> Mapping[str, Tool]:
        return self._tools

    def add(self, judge: Judge, *tools: Tool) -> None:
        for tool in tools:
            if self._is_offered(tool.name):
                self._tools[tool.name], self._judges[tool.name] = tool, judge

    async def judge(self, name: str, arguments: Raw, call_id: str, open_output: OpenOutput) -> Judged:
        tool = self._tools[name]
        try:
            return await self._judges[name](
                Request(tool, parse_arguments(tool, arguments), call_id, open_output)
            )
        except ToolError as error:
            return failing(tool, await in_thread(self._policy.for_read, name, None), str(error))
