"""Starts sample servers, and steers the HTTP ones."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Unpack

from .sample.options import SampleOptions, to_arguments

# Loaded as a top-level package and without site-packages, a sample pays for none of Narya's imports.
_BOOTSTRAP = "import sys; sys.path.append(sys.argv.pop(1)); from sample.command import main; main()"
_PYTHON_ARGUMENTS = ("-I", "-S", "-c", _BOOTSTRAP, str(Path(__file__).resolve().parent))


def sample_server(**options: Unpack[SampleOptions]) -> dict[str, Any]:
    """Return a config entry for a stdio sample. It works in any directory and environment.

    Raises TypeError for an unknown option and ValueError for a bad value.
    """
    return {"command": sys.executable, "args": [*_PYTHON_ARGUMENTS, *to_arguments("stdio", options)]}


class HttpSampleServer:
    """A running HTTP sample, and its config `entry`. Each method has taken effect when it returns."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self._frozen = False
        self.pid = process.pid
        self.url = self._read_line()
        self.port = int(self.url.split("/")[2].rpartition(":")[2])
        self.entry: dict[str, Any] = {"url": self.url}

    def freeze(self) -> None:
        """Stop the process. The kernel still accepts its connections."""
        if not self._frozen:
            self._process.send_signal(signal.SIGSTOP)
            os.waitpid(self.pid, os.WUNTRACED)
            self._frozen = True

    def thaw(self) -> None:
        """Let a frozen process continue."""
        self._process.send_signal(signal.SIGCONT)
        self._frozen = False

    def forget_sessions(self) -> None:
        """End every session and its event stream, so that its next request gets 404."""
        self._command("forget_sessions")

    def answer_with(self, status: int | None, headers: Mapping[str, str] | None = None) -> None:
        """Answer every new request with this bare status, as a proxy would. None ends that."""
        self._command("answer_with", status, dict(headers or {}))

    def kill(self) -> None:
        """Kill the process, which frees its port."""
        self._process.kill()
        self._process.wait()

    def _command(self, *words: object) -> None:
        if self._frozen:
            raise RuntimeError("the sample server is frozen: call thaw() first")
        assert self._process.stdin is not None
        self._process.stdin.write(json.dumps(words).encode() + b"\n")
        self._read_line()

    def _read_line(self) -> str:
        assert self._process.stdout is not None
        if line := self._process.stdout.readline():
            return line.decode().strip()
        raise RuntimeError(f"the sample server exited with code {self._process.wait()}: see its stderr")


@contextmanager
def http_sample_server(
    transport: Literal["http", "sse"] = "http", port: int = 0, **options: Unpack[SampleOptions]
) -> Iterator[HttpSampleServer]:
    """Run a sample on 127.0.0.1 in a child process, which ends with the block or with this process.

    Raises TypeError for an unknown option, ValueError for a bad value, and RuntimeError if the
    sample cannot start.
    """
    if transport not in ("http", "sse"):
        raise ValueError(f'transport must be "http" or "sse", not {transport!r}')
    arguments = [*to_arguments(transport, options), f"--port={port}", "--controlled"]
    # A frozen child cannot see its stdin close, but the kernel hangs up on a stopped, orphaned group.
    with subprocess.Popen(
        [sys.executable, *_PYTHON_ARGUMENTS, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        process_group=0,
    ) as process:
        try:
            yield HttpSampleServer(process)
        finally:
            process.kill()
