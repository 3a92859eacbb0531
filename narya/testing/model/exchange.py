"""HTTP/1.1 on loopback, with a thread for each connection."""

import json
import select
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from .script import Json

_POLL_SECONDS = 0.005


class Exchange(BaseHTTPRequestHandler):
    """One request and its response. A method raises OSError once the connection is gone."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Listener"

    def handle(self) -> None:
        with suppress(OSError):
            super().handle()

    def do_POST(self) -> None:
        self.server.respond(self)

    def do_GET(self) -> None:
        self.server.respond(self)

    def log_message(self, *_: Any, **__: Any) -> None:
        """Keep the access log out of the caller's stderr."""

    def read_body(self) -> bytes:
        """Return the request's body."""
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self._read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline() or b"0", 16):
            chunks.append(self._read(size + 2)[:-2])
        self._read(2)
        return b"".join(chunks)

    def _read(self, size: int) -> bytes:
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionResetError
        return data

    def send(self, status: int, body: Json | str, headers: Mapping[str, str] | None = None) -> None:
        """Send a whole response: JSON, or HTML for a string."""
        kind, text = ("text/html", body) if isinstance(body, str) else ("application/json", json.dumps(body))
        self._start(status, {"Content-Type": kind, "Content-Length": str(len(text)), **(headers or {})})
        self.wfile.write(text.encode("ascii"))

    def start_stream(self) -> None:
        """Send the head of an event stream."""
        self._start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})

    def _start(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def send_chunks(self, chunks: Iterable[str]) -> None:
        """Send each ASCII text as a chunk, all in one write. An empty one ends the response."""
        self.wfile.write("".join([f"{len(chunk):x}\r\n{chunk}\r\n" for chunk in chunks]).encode("ascii"))

    def wait(self, event: threading.Event | None = None, seconds: float = float("inf")) -> None:
        """Wait for the event or the time, whichever is first, unless the connection ends."""
        event = event or threading.Event()
        deadline = time.monotonic() + seconds
        poller = select.poll()
        poller.register(self.connection, select.POLLIN)
        while (left := deadline - time.monotonic()) > 0 and not event.wait(min(left, _POLL_SECONDS)):
            if poller.poll(0) and not self.connection.recv(1, socket.MSG_PEEK):
                raise ConnectionResetError


class Listener(socketserver.ThreadingTCPServer):
    """Gives each request to `respond`."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, respond: Callable[[Exchange], None]) -> None:
        super().__init__(("127.0.0.1", 0), Exchange)
        self.respond = respond
        self.port = self.server_address[1]
        self.accepted = 0
        self._open: set[socket.socket] = set()

    def process_request(self, request: Any, client_address: Any) -> None:
        self.accepted += 1
        self._open.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self._open.discard(request)
        super().close_request(request)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Serve for the length of the block, and then end every connection."""
        closing = threading.Event()

        def accept() -> None:
            while True:
                connection, address = self.get_request()
                if closing.is_set():
                    return connection.close()
                self.process_request(connection, address)

        thread = threading.Thread(target=accept, name="sample model", daemon=True)
        thread.start()
        try:
            yield
        finally:
            closing.set()
            # A connection is the portable way to wake a thread that waits in accept().
            with suppress(OSError):
                socket.create_connection(("127.0.0.1", self.port)).close()
            thread.join()
            self.server_close()
            for connection in self._open.copy():
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
