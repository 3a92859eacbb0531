"""Which tools a sample has, how a call reaches one, and what a tool may read and change."""

import json
import os
import sys
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from .options import Settings
from .protocol import (
    INVALID_PARAMS,
    META_SUBSCRIPTION,
    Json,
    McpSession,
    Request,
    RpcError,
    encode,
    notification,
)

Run = Callable[["Toolbox", Request, Json], Json | None]

_TYPES: dict[str, tuple[type, ...]] = {"string": (str,), "integer": (int,), "number": (int, float)}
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


class Tool(NamedTuple):
    definition: Json
    run: Run


class Toolbox:
    def __init__(self, settings: Settings, default_tools: dict[str, Tool]) -> None:
        self.settings, self._default_tools = settings, default_tools
        self.sessions: set[McpSession] = set()
        self.children: list[int] = []
        definitions = [tool.definition for tool in default_tools.values()] + _extra_definitions(
            settings.tools
        )
        if "odd-schemas" in settings.faults:
            definitions += _ODD_SCHEMAS
        if "awkward-names" in settings.faults:
            definitions += map(stand_in, _AWKWARD_NAMES)
        self.definitions = {definition["name"]: definition for definition in definitions}

    def call_tool(self, request: Request) -> Json | None:
        """A tool that was added, even in place of a default one, answers with its name and its arguments."""
        name, arguments = request.params["name"], request.params.get("arguments", {})
        if name not in self.definitions:
            raise RpcError(INVALID_PARAMS, f"Unknown tool: {name}")
        tool = self._default_tools.get(name)
        if tool is None or tool.definition is not self.definitions[name]:
            return structured({"tool": name, "arguments": arguments})
        schema = tool.definition["inputSchema"]
        for key, declared in schema["properties"].items():
            is_due = key in arguments or key in schema.get("required", ())
            if is_due and type(arguments.get(key)) not in _TYPES[declared["type"]]:
                return text(f'The argument "{key}" must be given as type {declared["type"]}.') | {
                    "isError": True
                }
        return tool.run(self, request, arguments)

    def announce(self, method: str, uri: str | None = None) -> None:
        """Tell each interested client that the tool list, or else the resource at `uri`, changed."""
        params: Json = {} if uri is None else {"uri": uri}
        for session in list(self.sessions):
            if session.revision and session.channel and (uri is None or uri in session.subscriptions):
                session.channel.send(notification(method, params))
            for request in list(session.open_requests.values()):
                wanted = request.params.get("notifications", {})
                if uri in wanted.get("resourceSubscriptions", ()) if uri else wanted.get("toolsListChanged"):
                    request.notify(method, params | {"_meta": {META_SUBSCRIPTION: request.id}})


def text(value: str) -> Json:
    return {"content": [{"type": "text", "text": value}]}


def structured(value: Json) -> Json:
    return text(encode(value).decode()) | {"structuredContent": value}


def write_stderr(text: str) -> None:
    sys.stderr.write(text + "\n")
    sys.stderr.flush()


def die(message: str, code: int) -> NoReturn:
    write_stderr(message)
    os._exit(code)


def define(name: str, description: str, types: dict[str, str], read_only: bool = True) -> Json:
    """`types` gives each argument's JSON type, with "?" if it is optional."""
    properties = {key: {"type": kind.removesuffix("?")} for key, kind in types.items()}
    required = [key for key, kind in types.items() if not kind.endswith("?")]
    schema = {"type": "object", "properties": properties, **({"required": required} if required else {})}
    hints = {"annotations": {"readOnlyHint": True}} if read_only else {}
    return {"name": name, "description": description, "inputSchema": schema, **hints}


def stand_in(name: str) -> Json:
    """The definition of a tool that only reports that it was reached."""
    return define(
        name, f"Answer with the name {name} and the arguments that were given.", {"text": "string?"}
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
