"""The host's end of `narya mcp`: a greeting each way, and then MCP, a message to a line."""

import socket
from collections.abc import Callable
from contextlib import closing, suppress

import trio

from narya.errors import NaryaError
from narya.gateway.client import McpClient
from narya.gateway.gateway import Gateway
from narya.gateway.router import receive
from narya.tools.caller import CallerContext
from narya.version import VERSION, other_version
from narya.wire import protocol
from narya.wire.codec import MalformedError, decode, decode_messages, encode
from narya.wire.lines import SOCKET_BUFFER, LineSplitter, LineTooLongError
from narya.wire.pipes import Writer, read_chunks

# An agent that has stopped reading is cut off, and its bridge then fails its calls.
_LONGEST_BACKLOG = 256 * 1024 * 1024


async def serve_bridge(gateway: Gateway, notes: Callable[[], list[str]], stream: trio.SocketStream) -> None:
    with suppress(OSError):  # macOS refuses this if the bridge has left already.
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER)
    connection = _Connection(gateway, notes, stream.socket)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(connection.writer.run)
        with closing(connection), suppress(LineTooLongError):
            await read_chunks(stream.socket.fileno(), connection.on_chunk)
        nursery.cancel_scope.cancel()


class _Connection:
    def __init__(self, gateway: Gateway, notes: Callable[[], list[str]], end: trio.socket.SocketType) -> None:
        self._gateway, self._host_notes, self._socket = gateway, notes, end
        self.writer, self._lines = Writer(end.fileno()), LineSplitter()
        self._client: McpClient | None = None

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _send(self, message: bytes) -> None:
        try:
            self.writer.write_line(message)
            if self.writer.backlog > _LONGEST_BACKLOG:
                self._socket.shutdown(socket.SHUT_RDWR)
        except OSError:
            return  # The reader sees the end of the connection.

    def on_chunk(self, chunk: bytes) -> None:
        for line in self._lines.feed(chunk):
            if self._client is None:
                self._greet(line)
                continue
            try:
                messages = decode_messages(line, allow_nan=False)
            except MalformedError as error:
                for refusal in protocol.refusals(error):
                    self._send(refusal)
            else:
                for message in messages:
                    receive(self._client, message, self._send)

    def _greet(self, line: bytes) -> None:
        greeting = decode(line)
        server, only, earlier = greeting["server"], greeting["only"], greeting["replay"]
        # A session that is under way outlives the removal of a server from the config.
        names = [] if greeting["resumed"] else [server] if server is not None else only or []
        try:
            named = [self._gateway.tool_servers.find(name) for name in names]
        except NaryaError as error:
            self._send(encode({"error": error.message}))
            return
        waiting = [each for each in self._gateway.tool_servers.representatives if each.snapshot.sign_in]
        # The bridge of an earlier release, which outlives an upgrade of its host, sends no environment.
        context = CallerContext(
            directory=greeting["directory"],
            environment=greeting.get("environment", {}),
            entry_environment=greeting.get("entryEnvironment", {}),
        )
        self._client = self._gateway.connect(self._send, server=server, only=only, context=context)
        notes = [*self._host_notes(), *(each.refusal().message for each in waiting)] + [
            f'Server "{each.name}" is not offered here, because of its only_in or not_in.'
            for each in named
            if not self._client.caller.may_use(each.config)
        ]
        if greeting["version"] != VERSION:
            notes.append(other_version(VERSION, greeting["version"]))
        self._send(encode({"notes": notes}))
        messages = [message for text in earlier for message in decode_messages(text.encode())]
        self._client.replayed = {message.id for message in messages}
        self._client.is_resumed = greeting["resumed"]
        for message in messages:
            # Replies to repeated requests are dropped, since the agent has had them. A stream goes on.
            is_stream = message.method == "subscriptions/listen"
            receive(self._client, message, self._send if is_stream else lambda _: None)
