"""The sample as a process: its entry point, and its stdin and stdout."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from itertools import filterfalse
from typing import NoReturn

from .options import parse_arguments
from .protocol import Channel, McpSession, RpcError, decode
from .server import Server
from .toolbox import die

# Long enough to outlast any test, without leaving processes for ever when one fails.
_STUBBORN_SECONDS = 600


def main() -> NoReturn:
    try:
        with suppress(KeyboardInterrupt):
            server = Server(parse_arguments(sys.argv[1:]))
            if "missing-key" in server.faults:
                die("Error: SAMPLE_API_KEY is not set", 1)
            if server.settings.transport == "stdio":
                serve_stdio(server)
            else:
                from .http_server import serve_http  # It would double the start-up time of a stdio sample.

                serve_http(server)
    except (ValueError, OSError) as error:
        die(f"Cannot run the sample server: {error}. See `python -m narya.testing --help`.", 2)
    # An orderly exit would wait for timers, and for threads that are blocked on a full pipe.
    os._exit(0)


class _Stdout(Channel):
    def __init__(self, noisy: bool) -> None:
        self._noise = b"INFO sample: this log line is not JSON\n" if noisy else b""
        self._lock = threading.Lock()

    def send(self, message: bytes) -> None:
        self._write(b"%b%b\n" % (self._noise, message))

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
    if "stubborn" in server.faults:
        server.children = _become_stubborn()
    time.sleep(server.settings.start_delay)
    stdout = _Stdout(noisy="stdout-noise" in server.faults)
    session = McpSession(stdout)
    server.sessions.add(session)
    with suppress(BrokenPipeError):
        for line in filterfalse(bytes.isspace, sys.stdin.buffer):
            try:
                message = decode(line)
            except RpcError as error:
                stdout.send(error.reply_to(None))
            else:
                server.record(message)
                server.receive(message, session, stdout)
    if "stubborn" in server.faults:
        time.sleep(_STUBBORN_SECONDS)


def _become_stubborn() -> list[int]:
    """Ignore SIGTERM, and return the pids of two children that do too: one in this group, one detached."""
    import subprocess  # Most samples never need it, and it would slow their start.

    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    command = [sys.executable, "-I", "-S", "-c", f"import time; time.sleep({_STUBBORN_SECONDS})"]
    return [subprocess.Popen(command, start_new_session=detached).pid for detached in (False, True)]
