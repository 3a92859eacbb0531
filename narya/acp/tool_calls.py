"""How an editor is shown a model's call, and what came of it."""

import os
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from acp import schema

from narya._util.text import one_line, printable
from narya.cli.transcripts import call_in_words
from narya.cli.transcripts import fenced as fenced

_KINDS: dict[str, schema.ToolKind] = {
    "read": "read",
    "skill": "read",
    "search": "search",
    "find_tools": "search",
    "edit": "edit",
    "write": "edit",
    "bash": "execute",
    "task": "think",
}
_TITLE_LENGTH = 200
_HUNK_HEADER = re.compile(r"^@@ -\S+ \+.*\n", re.MULTILINE)


def started(call_id: str, call: Mapping[str, Any], directory: str, agent: str | None) -> schema.ToolCallStart:
    """`agent` is the subagent that makes the call, if one does."""
    name, arguments = call["name"], call["arguments"]
    path = arguments.get("path") if name in ("read", "search", "edit", "write") else None
    words = f"read {path}" if name == "read" and path else call_in_words(call)
    locations = None
    if isinstance(path, str):
        whole = PurePath(directory, os.environ.get("HOME", "~") + path[1:] if path[:2] == "~/" else path)
        line = arguments.get("offset")
        is_line = isinstance(line, int) and 0 < line < 2**31
        locations = [schema.ToolCallLocation(path=str(whole), line=line if is_line else None)]
    return schema.ToolCallStart(
        tool_call_id=call_id,
        title=one_line(f"{agent}: {words}" if agent else words, _TITLE_LENGTH),
        kind=_KINDS.get(name, "other"),
        status="pending",
        locations=locations,
        raw_input=arguments,
    )


def ended(call: schema.ToolCallStart, result: Mapping[str, Any]) -> schema.ToolCallProgress:
    content = as_edits(call, result.get("diff")) or [as_output(result["text"])]
    content += [
        schema.ContentToolCallContent(
            content=schema.ImageContentBlock(data=each["data"], mime_type=each["mediaType"])
        )
        for each in result.get("images", ())
    ]
    status: schema.ToolCallStatus = "failed" if result.get("isError") else "completed"
    return schema.ToolCallProgress(tool_call_id=call.tool_call_id, status=status, content=content)


def as_output(text: str) -> schema.ContentToolCallContent:
    """Editors read text as Markdown, in which a file or a command's output could hide or load something."""
    shown = fenced(printable(text.replace("\r\n", "\n"), keep="\n\t"))
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=shown))


def as_edits(call: schema.ToolCallStart, diff: str | None) -> list[Any]:
    """The old and the new text of each hunk of a unified diff."""
    if not (diff and call.locations):
        return []
    head, *hunks = _HUNK_HEADER.split(diff)
    return [
        schema.FileEditToolCallContent(
            path=call.locations[0].path,
            old_text=None if "\n--- /dev/null\n" in head else _side(hunk, "-"),
            new_text=_side(hunk, "+"),
        )
        for hunk in hunks
    ]


def _side(hunk: str, mark: str) -> str:
    lines = re.findall(rf"^[ {mark}](.*)\n(\\)?", hunk, re.MULTILINE)
    return "".join(line if lacks_newline else f"{line}\n" for line, lacks_newline in lines)
