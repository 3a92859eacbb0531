"""The stdio transport."""

import sys
import threading
import time

from .protocol import McpSession, RpcError, decode
from .server import Server


class _Stdout:
    def __init__(self, noisy: bool) -> None:
        self._noise = b"INFO sample: this log line is not JSON\n" if noisy else b""
        self._lock = threading.Lock()

    def send(self, message: bytes) -> None:
        self._write(b"%b%b\n" % (self._noise, message))

    def finish(self, message: bytes | None, status: int = 200) -> None:
        if message is not None:
            self.send(message)

    def send_endlessly(self, start: bytes) -> None:
        self._write(start)
        while True:
            self._write(b"x" * 65536)

    def _write(self, data: bytes) -> None:
        with self._lock:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


def serve_stdio(server: Server) -> None:
    """Serve until stdin ends."""
    time.sleep(server.settings.start_delay)
    stdout = _Stdout(noisy="stdout-noise" in server.faults)
    session = McpSession(stdout)
    server.sessions.add(session)
    for line in sys.stdin.buffer:
        if line.isspace():
            continue
        try:
            message = decode(line)
        except RpcError as error:
            stdout.send(error.reply_to(None))
        else:
            server.record(message)
            server.receive(message, session, stdout)
