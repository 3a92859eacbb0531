"""Which tools a sample has, and how a call reaches one."""

import json
from typing import TYPE_CHECKING

from .protocol import INVALID_PARAMS, Json, Request, RpcError
from .tools import DEFAULT_TOOLS, Tool, stand_in, structured, text

if TYPE_CHECKING:
    from .server import Server

_AWKWARD_NAMES = ("read-file", "read_file", "read.file", "read_a_file_with_a_very_long_name_".ljust(90, "x"))
_ODD_SCHEMAS: tuple[Json, ...] = (
    {"name": "missing_schema", "description": "Has no input schema."},
    {"name": "boolean_schema", "description": "Has a boolean as its input schema.", "inputSchema": True},
    {
        "name": "any_of_schema",
        "description": "Has anyOf at the top of its input schema.",
        "inputSchema": {
            "anyOf": [
                {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
                {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
            ]
        },
    },
)


def _extra_definitions(source: str) -> list[Json]:
    if source.isdecimal():
        return [stand_in(f"tool_{number}") for number in range(int(source))]
    from pathlib import Path  # Most samples never need it, and it would slow their start.

    try:
        found = json.loads(Path(source).read_bytes())
    except ValueError as error:
        raise ValueError(f"{source} is not JSON: {error}") from None
    listed = found.get("tools") if isinstance(found, dict) else found
    if not isinstance(listed, list) or not all(isinstance(each, dict) and "name" in each for each in listed):
        raise ValueError(f"{source} must hold a list of tool definitions, each with a name")
    return listed


class Toolbox:
    def __init__(self, server: "Server") -> None:
        self._server = server
        self._tools: dict[str, Tool] = dict(DEFAULT_TOOLS) if server.settings.default_tools else {}
        self.definitions = {name: tool.definition for name, tool in self._tools.items()}
        extras = _extra_definitions(server.settings.tools)
        if "odd-schemas" in server.faults:
            extras += _ODD_SCHEMAS
        if "awkward-names" in server.faults:
            extras += map(stand_in, _AWKWARD_NAMES)
        for definition in extras:
            self.add(definition)

    def add(self, definition: Json) -> None:
        """Add or replace a tool. It answers with its name and its arguments."""
        self._tools.pop(definition["name"], None)
        self.definitions[definition["name"]] = definition

    def call(self, request: Request) -> Json | None:
        name, arguments = request.params["name"], request.params.get("arguments", {})
        if tool := self._tools.get(name):
            if problem := tool.find_problem(arguments):
                return text(problem) | {"isError": True}
            return tool.run(self._server, request, arguments)
        if name in self.definitions:
            return structured({"tool": name, "arguments": arguments})
        raise RpcError(INVALID_PARAMS, f"Unknown tool: {name}")
