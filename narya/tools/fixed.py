"""The three tools that are always listed, through which every other can be found and called."""

from typing import Any

FIND_TOOLS = "find_tools"
CALL_TOOL = "call_tool"
CALL_READ_ONLY_TOOL = "call_read_only_tool"

_CALL_SCHEMA = {
    "type": "object",
    "properties": {
        "server": {"type": "string"},
        "tool": {"type": "string"},
        "arguments": {"type": "object", "additionalProperties": True},
    },
    "required": ["server", "tool"],
}


def fixed_tools(index: str) -> list[dict[str, Any]]:
    """`index` has a line for each server whose tools are not all listed in full."""
    return [
        {
            "name": FIND_TOOLS,
            "description": (
                "Search the tools of all the user's MCP servers, including those that are not in your list. "
                "Describe the task in a few words, or give a tool's exact name for its whole definition. "
                "Also reports servers that are down. Any servers with unlisted tools follow." + index
            ),
            "inputSchema": {
                "type": "object",
                "properties": {
                    "query": {"type": "string"},
                    "server": {"type": "string", "description": "Search only this server."},
                    "limit": {"type": "integer", "minimum": 1, "maximum": 50},
                },
                "required": ["query"],
            },
            "annotations": {"readOnlyHint": True, "openWorldHint": False},
        },
        {
            "name": CALL_TOOL,
            "description": "Call a tool that find_tools showed and that is not in your list.",
            "inputSchema": _CALL_SCHEMA,
            "annotations": {"readOnlyHint": False, "destructiveHint": True},
        },
        {
            "name": CALL_READ_ONLY_TOOL,
            "description": "Like call_tool, for a tool that find_tools marks read-only. Prefer it for those.",
            "inputSchema": _CALL_SCHEMA,
            "annotations": {"readOnlyHint": True},
        },
    ]
