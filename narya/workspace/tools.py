"""The built-in tools of one session, as a source for the tool path."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from narya._util.text import one_line, shorten
from narya.config.types import ToolSettings
from narya.permissions.locations import Location, normalised
from narya.permissions.policy import Policy, Verdict
from narya.processes.reaper import Reaper
from narya.tools.source import Call, Tool
from narya.wire.codec import Fields, Raw, encode
from narya.workspace.arguments import parse_arguments
from narya.workspace.blocking import in_thread
from narya.workspace.definitions import READ, TOOLS
from narya.workspace.pages import Page
from narya.workspace.reading import read, why_missing
from narya.workspace.results import Block, ToolError, text_block
from narya.workspace.ripgrep import Ripgrep
from narya.workspace.searching import Search

_CONFIG = ToolSettings(name="narya")


class BuiltinTools:
    """Get a call's `verdict` first, and make the call only if that allows it or a person then does."""

    def __init__(
        self, directory: Path, policy: Policy, most_characters: int, reaper: Reaper | None = None
    ) -> None:
        self._directory, self._policy, self._most_characters = directory, policy, most_characters
        self._ripgrep = Ripgrep(policy.environment, reaper)
        # Where each path led whenever it was judged.
        self._judged: dict[str, set[str]] = {}

    @property
    def config(self) -> ToolSettings:
        return _CONFIG

    @property
    def tools(self) -> Mapping[str, Tool]:
        return TOOLS

    @property
    def identity(self) -> object:
        return self._directory

    def verdict(self, tool: str, arguments: Raw) -> Verdict:
        """It looks at the disk, so the host calls it through `in_thread`."""
        try:
            path = parse_arguments(TOOLS[tool], arguments).get("path", ".")
            location = self._policy.locate(path, self._directory)
        except (KeyError, ToolError):
            # Such a call reads nothing, and its result will name the mistake.
            return self._policy.for_location(tool, None)
        self._judged.setdefault(path, set()).add(location.real)
        return self._policy.for_location(tool, location)

    async def call(self, call: Call) -> Fields:
        call.check_before_sending(TOOLS)
        call.on_sent()
        try:
            block, is_error = await self._run(TOOLS[call.tool], call.arguments), False
        except ToolError as error:
            block, is_error = text_block(shorten(str(error), self._most_characters)), True
        return {"content": Raw(encode([block])), "isError": Raw(encode(is_error))}

    async def _run(self, tool: Tool, raw_arguments: Raw) -> Block:
        arguments = parse_arguments(tool, raw_arguments)
        path = arguments.get("path", ".")
        try:
            if tool is READ:
                return await in_thread(self._read, path, arguments)
            return await self._search(path, arguments)
        except OSError as error:
            cause = await in_thread(self._explain, path, error)
            raise ToolError(f"Cannot {tool.name} {one_line(path, 200)}: {cause}.") from None

    def _read(self, path: str, arguments: Mapping[str, Any]) -> Block:
        offset, column = arguments.get("offset") or 1, arguments.get("column") or 1
        page = Page(offset, column, arguments.get("limit") or None, self._most_characters)
        return read(self._permitted("read", path), page)

    async def _search(self, path: str, arguments: Mapping[str, Any]) -> Block:
        root = await in_thread(self._permitted, "search", path)
        directory, pattern, glob = normalised(str(self._directory)), *map(arguments.get, ("pattern", "glob"))
        search = Search(self._ripgrep, self._policy, directory, root, pattern, glob, self._most_characters)
        return text_block(await search.run())

    def _permitted(self, tool: str, path: str) -> Location:
        """The path is judged again, since a link in it may have changed while the call waited."""
        location = self._policy.locate(path, self._directory)
        verdict = self._policy.for_location(tool, location)
        was_approved = verdict.decision == "ask" and self._judged.get(path) == {location.real}
        if verdict.decision != "allow" and not was_approved:
            raise ToolError(
                f"It was not read: the path leads to a file that was not approved, and {verdict.reason}."
            )
        return location

    def _explain(self, path: str, error: OSError) -> str:
        if isinstance(error, FileNotFoundError):
            return why_missing(self._policy.locate(path, self._directory), self._policy)
        return error.strerror or str(error)
