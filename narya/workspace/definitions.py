"""The built-in tools as a model sees them. Every request carries these, so they are short."""

from narya.tools.source import Tool

_STRING = {"type": "string"}
_INTEGER = {"type": "integer"}


def _reading_tool(name: str, description: str, **schema: object) -> Tool:
    definition = {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", **schema},
        "annotations": {"readOnlyHint": True},
    }
    return Tool(name, definition)


READ = _reading_tool(
    "read",
    "Read a text file as numbered lines, see an image, or list a folder. offset is the first line, from 1, "
    "and limit the number of lines. column continues a very long line.",
    properties={"path": _STRING, "offset": _INTEGER, "limit": _INTEGER, "column": _INTEGER},
    required=["path"],
)
SEARCH = _reading_tool(
    "search",
    "Find lines that match pattern, a ripgrep regex; start it with (?i) to ignore case. With no pattern, "
    "list files. path is a folder or file, by default the working directory. glob picks files, such as "
    "*.py or src/**/*.{js,ts}. Skips what git ignores.",
    properties={"pattern": _STRING, "path": _STRING, "glob": _STRING},
)
TOOLS = {tool.name: tool for tool in (READ, SEARCH)}
