"""What a built-in tool gives back."""

from typing import TypeAlias

Block: TypeAlias = dict[str, str]
"""A block of MCP's `content`."""

# Characters kept free for the notes that end a result.
ROOM_FOR_NOTES = 200


class ToolError(Exception):
    """A call failed. The message is its result, and tells the model what to do."""


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}
