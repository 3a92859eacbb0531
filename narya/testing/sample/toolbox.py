"""Which tools a sample has, and how a call reaches one."""

import json

from .options import Settings
from .protocol import INVALID_PARAMS, Json, Request, RpcError
from .state import State
from .tools import DEFAULT_TOOLS, stand_in, structured, text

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


def initial_definitions(settings: Settings) -> dict[str, Json]:
    definitions = [tool.definition for tool in DEFAULT_TOOLS.values()] if settings.default_tools else []
    definitions += _extra_definitions(settings.tools)
    if "odd-schemas" in settings.faults:
        definitions += _ODD_SCHEMAS
    if "awkward-names" in settings.faults:
        definitions += map(stand_in, _AWKWARD_NAMES)
    return {definition["name"]: definition for definition in definitions}


def call_tool(server: State, request: Request) -> Json | None:
    """A tool that was added, even in place of a default one, answers with its name and its arguments."""
    name, arguments = request.params["name"], request.params.get("arguments", {})
    if name not in server.definitions:
        raise RpcError(INVALID_PARAMS, f"Unknown tool: {name}")
    tool = DEFAULT_TOOLS.get(name)
    if tool is None or tool.definition is not server.definitions[name]:
        return structured({"tool": name, "arguments": arguments})
    if problem := tool.find_problem(arguments):
        return text(problem) | {"isError": True}
    return tool.run(server, request, arguments)
