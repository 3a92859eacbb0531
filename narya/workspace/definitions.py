"""The built-in tools as a model sees them. Every request carries these, so they are short."""

from narya.tools.source import Tool

STRING = {"type": "string"}
INTEGER = {"type": "integer"}
BOOLEAN = {"type": "boolean"}


def define_tool(
    name: str, description: str, properties: dict[str, object], *required: str, only_reads: bool = False
) -> Tool:
    schema = {
        "type": "object",
        "properties": properties,
        **({"required": list(required)} if required else {}),
    }
    definition = {
        "name": name,
        "description": description,
        "inputSchema": schema,
        "annotations": {"readOnlyHint": only_reads},
    }
    return Tool(name, definition)


READ = define_tool(
    "read",
    "Read a text file as numbered lines, see an image, or list a folder. offset is the first line, from 1, "
    "and limit the number of lines. column continues a very long line.",
    {"path": STRING, "offset": INTEGER, "limit": INTEGER, "column": INTEGER},
    "path",
    only_reads=True,
)
SEARCH = define_tool(
    "search",
    "Find lines that match pattern, a ripgrep regex; start it with (?i) to ignore case. With no pattern, "
    "list files. path is a folder or file, by default the working directory. glob picks files, such as "
    "*.py or src/**/*.{js,ts}. Skips what git ignores.",
    {"pattern": STRING, "path": STRING, "glob": STRING},
    only_reads=True,
)
EDIT = define_tool(
    "edit",
    "Replace old_string in a file that you have read. It must match exactly, without the line numbers, "
    "and only once unless replace_all.",
    {"path": STRING, "old_string": STRING, "new_string": STRING, "replace_all": BOOLEAN},
    *("path", "old_string", "new_string"),
)
WRITE = define_tool(
    "write",
    "Create a file, with its folders, or replace one that you have read.",
    {"path": STRING, "content": STRING},
    *("path", "content"),
)
BASH = define_tool(
    "bash",
    "Run a command in the working directory, in a new shell with no terminal or input. What it starts ends "
    "with it. timeout is in seconds, 120 by default. Its sandbox writes only in the project (not .git) and "
    "in a /tmp that other tools do not see. Set network to download, or unsandboxed for more, such as "
    "git commit: the user is asked.",
    {"command": STRING, "timeout": INTEGER, "network": BOOLEAN, "unsandboxed": BOOLEAN},
    "command",
)
