"""Narya's tools, results and messages, under the names and fields that existing hooks expect."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from attrs import field, frozen

from narya.model import Message, TextPart, ToolCallPart, ToolResultPart
from narya.permissions.policy import Policy
from narya.wire.codec import encode

PERMISSION_MODES = {"read-only": "plan", "workspace": "acceptEdits", "unrestricted": "bypassPermissions"}


@frozen
class HookTool:
    # A hook is told the first, and a matcher may name any.
    names: tuple[str, ...]
    # From Narya's name for an argument to the hooks'.
    renamed: Mapping[str, str] = field(factory=dict)

    def input_of(self, arguments: Mapping[str, Any], policy: Policy) -> dict[str, Any]:
        """Blocks."""
        given = dict(arguments)
        if "path" in self.renamed and isinstance(path := given.get("path"), str):
            with suppress(ValueError):
                location = policy.locate(path)
                # After a link, `..` does not lead where it seems to.
                given["path"] = location.real if ".." in path else location.written
        if self.names[0] == "Bash" and type(given.get("timeout")) is int:
            given["timeout"] *= 1000
        # An argument that is named like a renamed one must not stand in for it.
        kept = {name: value for name, value in given.items() if name not in self.renamed}
        return kept | {new: given[old] for old, new in self.renamed.items() if old in given}

    def arguments_of(self, tool_input: Mapping[str, Any]) -> dict[str, Any]:
        original = {new: old for old, new in self.renamed.items()}
        given = {original.get(name, name): value for name, value in tool_input.items()}
        if self.names[0] == "Bash" and type(given.get("timeout")) is int:
            given["timeout"] = -(-given["timeout"] // 1000)
        return given

    def response_of(self, tool_input: Mapping[str, Any], text: str) -> object:
        if self.names[0].startswith("mcp__"):
            return [{"type": "text", "text": text}]
        if self.names[0] == "Bash":
            return {"stdout": text, "stderr": "", "interrupted": False}
        path = {"filePath": tool_input["file_path"]} if "file_path" in tool_input else {}
        return {**path, "success": True, "content": text}


_FILE = {"path": "file_path"}
_GLOB = HookTool(("Glob",), {"path": "path", "glob": "pattern"})
_BUILT_IN = {
    "bash": HookTool(("Bash",)),
    "read": HookTool(("Read",), _FILE),
    "edit": HookTool(("Edit",), _FILE),
    "write": HookTool(("Write",), _FILE),
    "search": HookTool(("Grep",), {"path": "path"}),
    "task": HookTool(("Task", "Agent"), {"agent": "subagent_type"}),
    "skill": HookTool(("Skill",), {"name": "skill", "arguments": "args"}),
}


def built_in_tool(name: str, arguments: Mapping[str, Any]) -> HookTool:
    if name == "search" and arguments.get("pattern") in (None, ""):
        return _GLOB
    if name == "monitor" and "command" in arguments:
        return HookTool(("Bash", "Monitor"))
    return _BUILT_IN.get(name) or HookTool((name.title().replace("_", ""),))


def server_tool(server: str, tool: str) -> HookTool:
    return HookTool((f"mcp__{server}__{tool}",))


def as_transcript(messages: Sequence[Message]) -> bytes:
    """JSON lines with no spaces, since hooks search them for `"role":"assistant"`."""
    lines = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        content = {"role": role, "content": list(_blocks_of(message))}
        about = {"type": role, "uuid": message.id, "timestamp": message.created_at.isoformat()}
        lines.append(encode({**about, "message": content}) + b"\n")
    return b"".join(lines)


def _blocks_of(message: Message) -> Iterator[dict[str, Any]]:
    for part in message.parts:
        if isinstance(part, TextPart):
            yield {"type": "text", "text": part.text}
        elif isinstance(part, ToolCallPart):
            tool = (
                built_in_tool(part.name, part.arguments) if part.name in _BUILT_IN else HookTool((part.name,))
            )
            given = {tool.renamed.get(name, name): value for name, value in part.arguments.items()}
            yield {"type": "tool_use", "id": part.id, "name": tool.names[0], "input": given}
        elif isinstance(part, ToolResultPart):
            yield {
                "type": "tool_result",
                "tool_use_id": part.call_id,
                "content": part.text,
                "is_error": part.is_error,
            }
