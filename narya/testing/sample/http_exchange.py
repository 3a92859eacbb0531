"""One HTTP request and its reply, which is a body or an event stream."""

import queue
import select
import socket
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Literal, NamedTuple


class Outgoing(NamedTuple):
    kind: Literal["more", "last", "endless"]
    message: bytes | None
    status: int = 200


class Outbox:
    """A channel that any thread may write to, and that a connection's own thread empties."""

    def __init__(self) -> None:
        self.queue: queue.SimpleQueue[Outgoing] = queue.SimpleQueue()

    def send(self, message: bytes) -> None:
        self.queue.put(Outgoing("more", message))

    def finish(self, message: bytes | None, status: int = 200) -> None:
        self.queue.put(Outgoing("last", message, status))

    def send_endlessly(self, start: bytes) -> None:
        self.queue.put(Outgoing("endless", start))


class SharedOutbox(Outbox):
    """The one stream of an HTTP+SSE session, which outlives each reply."""

    def finish(self, message: bytes | None, status: int = 200) -> None:
        if message is not None:
            self.send(message)


class Exchange(BaseHTTPRequestHandler):
    """Every method raises ConnectionError once the client has hung up."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *args: object, **kwargs: object) -> None:
        """Stay quiet: the journal is the record."""

    def respond(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        content_type = {"Content-Type": "application/json"} if body else {}
        self._send_head(status, {"Content-Length": str(len(body))} | content_type | (headers or {}))
        self.wfile.write(body)

    def begin_stream(self, headers: dict[str, str] | None = None) -> None:
        stream = {"Content-Type": "text/event-stream", "Cache-Control": "no-store"}
        self._send_head(200, stream | {"Transfer-Encoding": "chunked"} | (headers or {}))

    def send_event(self, name: bytes, data: bytes) -> None:
        self._send_chunk(b"event: %b\ndata: %b\n\n" % (name, data.replace(b"\n", b"\ndata: ")))

    def stream(self, outbox: Outbox, first: Outgoing | None = None) -> None:
        """Send what arrives in the outbox as events, up to its last message."""
        item = first or self.wait_for(outbox)
        while item.kind == "more":
            self.send_event(b"message", item.message or b"")
            item = self.wait_for(outbox)
        if item.kind == "endless":
            self._send_chunk(b"event: message\ndata: %b" % (item.message or b""))
            while True:
                self._send_chunk(b"x" * 65536)
        if item.message is not None:
            self.send_event(b"message", item.message)
        self._send_chunk(b"")

    def wait_for(self, outbox: Outbox) -> Outgoing:
        poller = select.poll()
        poller.register(self.connection, select.POLLIN)
        while True:
            with suppress(queue.Empty):
                return outbox.queue.get(timeout=0.1)
            if poller.poll(0) and not self.connection.recv(1, socket.MSG_PEEK):
                raise ConnectionAbortedError

    def _send_head(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
