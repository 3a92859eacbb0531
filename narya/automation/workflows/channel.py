"""The host's end of the socket to a workflow's process. Each message is a line of JSON, and is untrusted."""

import json
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Annotated, Any, TypeAlias

import msgspec
import trio

from narya._util.text import one_line
from narya.errors import NaryaError, Problem
from narya.wire.codec import MalformedError, check_nesting

MESSAGE_BYTES = 8 * 1024 * 1024

_Key: TypeAlias = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{32}$")]


class Agent(msgspec.Struct, tag="agent"):
    key: _Key
    prompt: str
    agent: str | None
    schema: dict[str, Any] | bool | None


class Bash(msgspec.Struct, tag="bash"):
    key: _Key
    command: str
    options: dict[str, int | bool]


class Tool(msgspec.Struct, tag="tool"):
    key: _Key
    server: str
    tool: str
    arguments: dict[str, Any]


class Checked(msgspec.Struct, tag="checked"):
    """Whether a reply fits its schema."""

    key: _Key
    problem: str | None


class Returned(msgspec.Struct, tag="returned"):
    value: Any


class Raised(msgspec.Struct, tag="raised"):
    message: str
    # The steps whose failures the workflow did not handle.
    keys: list[_Key]


Step: TypeAlias = Agent | Bash | Tool
FromChild: TypeAlias = Step | Checked | Returned | Raised


def as_json(value: object) -> bytes:
    """For `json.loads`, which reads back the surrogates that stand for bytes that are not UTF-8."""
    return json.dumps(value, ensure_ascii=False).encode(errors="surrogatepass")


def misbehaved(what: str) -> NaryaError:
    return NaryaError(Problem.WORKFLOW_FAILED, f"The workflow's process sent {what}.")


class Channel:
    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream, self._sending = stream, trio.Lock()

    async def send(self, **message: Any) -> None:
        # The end of the process is reported by whoever waits for it.
        with suppress(trio.BrokenResourceError):
            async with self._sending:
                await self._stream.send_all(as_json(message) + b"\n")

    async def messages(self) -> AsyncGenerator[FromChild, None]:
        """Raises NRY-1081."""
        line = bytearray()
        with suppress(trio.BrokenResourceError):
            async for chunk in self._stream:
                for piece in chunk.splitlines(keepends=True):
                    line += piece
                    if len(line) > MESSAGE_BYTES:
                        raise misbehaved(f"a message over the limit of {MESSAGE_BYTES >> 20} MiB")
                    if line.endswith(b"\n"):
                        yield _parse(line)
                        line.clear()


def _parse(line: bytearray) -> FromChild:
    try:
        check_nesting(bytes(line))
        message: FromChild = msgspec.json.decode(line, type=FromChild)
    except (msgspec.DecodeError, MalformedError, UnicodeError) as error:
        raise misbehaved(f"a message that cannot be used: {one_line(str(error), 200)}") from None
    return message
