"""A file for each running command, whose time says when the host was last alive.

After a crash, what changed before that time is the command's work, and what changed later is not.
"""

import json
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import trio

from narya.home import Home, open_private
from narya.workspace.checkpoints.commands import Command
from narya.workspace.checkpoints.store import Turn

_INTERVAL = 0.05
_FIRST_SCAN_SECONDS = 0.5


class Heartbeat:
    def __init__(self, home: Home) -> None:
        self._path = home.checkpoints / f"{secrets.token_hex(8)}.running"
        self._stopped = threading.Event()

    def start(self, command: Command, scan: Callable[[], object], scan_seconds: float) -> None:
        """Also calls `scan` at doubling intervals, since a deleted file leaves no time to judge it by."""
        with open(self._path, "w", opener=open_private) as file:
            json.dump([command.started_ns, *command.turn], file)
        first_scan = max(_FIRST_SCAN_SECONDS, 10 * scan_seconds)
        trio.lowlevel.start_thread_soon(lambda: self._beat(scan, first_scan), lambda _: None)

    def stop(self) -> None:
        """Does not block."""
        self._stopped.set()

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def _beat(self, scan: Callable[[], object], next_scan: float) -> None:
        began = time.monotonic()
        while not self._stopped.wait(_INTERVAL):
            with suppress(OSError):
                os.utime(self._path)
            if (elapsed := time.monotonic() - began) > next_scan:
                scan()
                next_scan = 2 * elapsed
        self.remove()


def left_running(home: Home) -> Iterator[tuple[Path, Command]]:
    """The commands of an earlier host, each with its file."""
    for path in home.checkpoints.glob("*.running"):
        try:
            started_ns, *turn = json.loads(path.read_bytes())
            command = Command(Turn(*turn), None, started_ns, True, path.stat().st_mtime_ns)
        except (ValueError, TypeError):
            # The host was killed as it wrote this, so the command never ran.
            path.unlink()
        else:
            yield path, command
