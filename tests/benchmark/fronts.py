"""The client's transports. Each has `send(bytes)`, and `receive()` for the next message.

They are written on bare descriptors, since an HTTP library would add its own time to the peers that need one.
"""

import os
import select
import socket
from collections import deque
from contextlib import ExitStack

PATIENCE = 60
# Below the size at which malloc maps fresh pages for each read.
_READ = 65536


class ContenderError(Exception):
    """What the table shows in place of a figure, and the detail for its footnote."""

    def __init__(self, verdict, detail):
        super().__init__(f"{verdict}: {detail}")
        self.verdict, self.detail = verdict, " ".join(str(detail).split())[:200]

    def __reduce__(self):
        return ContenderError, (self.verdict, self.detail)


def _readable(poller):
    if ready := poller.poll(PATIENCE * 1000):
        return [descriptor for descriptor, _ in ready]
    raise ContenderError("no answer", f"nothing for {PATIENCE} s")


class _Lines:
    def __init__(self):
        self._parts = []

    def feed(self, data):
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._parts, lines[0]])
            self._parts = []
        if rest:
            self._parts.append(rest)
        return lines


class Stdio:
    def __init__(self, process):
        self._process, self._lines, self._inbox = process, _Lines(), deque()
        self._poller = select.poll()
        self._poller.register(process.stdout, select.POLLIN)

    def send(self, message):
        self._process.stdin.write(message + b"\n")
        self._process.stdin.flush()

    def receive(self):
        while not self._inbox:
            (descriptor,) = _readable(self._poller)
            if not (data := os.read(descriptor, _READ)):
                raise ContenderError("failed", "it closed its output")
            self._inbox.extend(self._lines.feed(data))
        return self._inbox.popleft()


class Http(ExitStack):
    """Streamable HTTP, to a loopback port or a Unix socket, with a kept connection for each open request."""

    def __init__(self, address, path):
        super().__init__()
        self.headers = {
            "Host": f"127.0.0.1:{address}" if isinstance(address, int) else "localhost",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
        }
        self._address, self._path = address, path
        self._idle, self._open, self._inbox, self._poller = [], {}, deque(), select.poll()

    def send(self, message):
        self.request("POST", self._path, message)

    def request(self, method, target, body=b""):
        # A server may have closed a connection that was idle.
        while self._idle and (ready := self._poller.poll(0)):
            self._read(descriptor for descriptor, _ in ready)
        connection = self._idle.pop() if self._idle else self._connect()
        headers = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        head = f"{method} {target} HTTP/1.1\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
        connection.sendall(head.encode() + body)

    def receive(self):
        while not self._inbox:
            self._read(_readable(self._poller))
        return self._inbox.popleft()

    def _connect(self):
        if isinstance(self._address, int):
            connection = self.enter_context(socket.create_connection(("127.0.0.1", self._address), PATIENCE))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        else:
            connection = self.enter_context(socket.socket(socket.AF_UNIX))
            connection.connect(str(self._address))
        buffer = bytearray()
        self._open[connection.fileno()] = connection, buffer, self._responses(connection, buffer)
        self._poller.register(connection, select.POLLIN)
        return connection

    def _read(self, descriptors):
        for descriptor in descriptors:
            connection, buffer, responses = self._open[descriptor]
            data = connection.recv(_READ)
            buffer += data
            if not data or next(responses, "closed") == "closed":
                self._poller.unregister(descriptor)
                self._idle = [each for each in self._idle if each is not connection]
                connection.close()

    def _responses(self, connection, buffer):
        """Consumes `buffer`, and yields whenever it needs more."""
        headers = {}
        while headers.get("connection") != "close":
            status, *lines = (yield from _until(buffer, b"\r\n\r\n")).decode().split("\r\n")
            headers = {name.lower(): value.strip() for name, _, value in (e.partition(":") for e in lines)}
            if "mcp-session-id" in headers:
                self.headers["Mcp-Session-Id"] = headers["mcp-session-id"]
            parts, is_stream = [], "event-stream" in headers.get("content-type", "")
            take = self._event_reader() if is_stream else parts.append
            if headers.get("transfer-encoding") == "chunked":
                while size := int((yield from _until(buffer, b"\r\n")), 16):
                    take((yield from _exactly(buffer, size)))
                    yield from _exactly(buffer, 2)
                yield from _exactly(buffer, 2)
            elif is_stream and "content-length" not in headers:
                while True:
                    take((yield from _exactly(buffer, len(buffer) or 1)))
            else:
                take((yield from _exactly(buffer, int(headers.get("content-length", 0)))))
            if (code := int(status.split()[1])) >= 300:
                raise ContenderError("refused", f"HTTP {code} {b''.join(parts).decode()}")
            if any(parts) and "json" in headers.get("content-type", ""):
                self._inbox.append(b"".join(parts))
            self._idle.append(connection)

    def _event_reader(self):
        lines = _Lines()

        def take(data):
            events = (line[5:].strip() for line in lines.feed(data) if line.startswith(b"data:"))
            self._inbox.extend(filter(None, events))

        return take


class Sse(Http):
    """HTTP+SSE: replies come on one stream, whose first event says where to post."""

    def __init__(self, address, path):
        super().__init__(address, path)
        self.request("GET", path)
        self._path = self.receive().decode()


def _until(buffer, end):
    while (index := buffer.find(end)) < 0:
        yield
    return (yield from _exactly(buffer, index + len(end)))[:index]


def _exactly(buffer, size):
    while len(buffer) < size:
        yield
    data = bytes(buffer[:size])
    del buffer[:size]
    return data
