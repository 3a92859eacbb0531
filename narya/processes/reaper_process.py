"""The program that ends a host's servers when the host cannot, run as a script.

It reads `+ GROUP` and `- GROUP MARK` from a pipe that only the host holds. The end of that pipe means that
the host is gone, however it went. A process that left its server's group, as a browser does, is known by the
mark that it inherited in its environment. A daemon may clear or overwrite that, so on Linux a shell command
also has the mark as its limit on file locks, which is inherited, and which the kernel does not enforce.
"""

import os
import select
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

MARK_VARIABLE = "NARYA_SERVER_MARK"

# The arguments with which bash takes the mark as its limit, and then becomes the program that follows.
WITH_MARK_AS_LIMIT = ("--norc", "-p", "-c", f'ulimit -Sx "${MARK_VARIABLE}" 2>/dev/null; exec "$0" "$@"')

_GRACE = 1.0


def _marked(must_end: Callable[[str], bool]) -> list[int]:
    import psutil

    pids = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if must_end(psutil.Process(pid).environ().get(MARK_VARIABLE, "")):
                pids.append(pid)
                continue
        # A process may hide its environment even from its own user.
        with suppress(psutil.Error, OSError):
            if sys.platform == "linux" and must_end(str(psutil.Process(pid).rlimit(psutil.RLIMIT_LOCKS)[0])):
                pids.append(pid)
    return pids


def signal_all(targets: list[int], number: int) -> list[int]:
    """Returns the targets that still exist. A negative one is a process group."""
    alive = []
    for target in targets:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)
            alive.append(target)
    return alive


def _host_is_gone() -> bool:
    watch = select.poll()
    watch.register(0, select.POLLIN)
    return any(events & select.POLLHUP for _, events in watch.poll(0))


def _end(
    groups: set[int], must_end: Callable[[str], bool], should_abort: Callable[[], bool] = lambda: False
) -> None:
    targets = signal_all([-group for group in groups], signal.SIGTERM)
    targets += signal_all(_marked(must_end), signal.SIGTERM)
    if not signal_all(targets, signal.SIGCONT):
        return
    deadline = time.monotonic() + _GRACE
    while (targets := signal_all(targets, 0)) and time.monotonic() < deadline:
        if should_abort():
            return
        time.sleep(0.02)
    signal_all([target for target in targets if target < 0] + _marked(must_end), signal.SIGKILL)


def main(host_mark: str) -> None:
    # A daemon manager signals every process at once, and this one has to be the last to go.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    groups: set[int] = set()
    unfinished = ""
    while chunk := os.read(0, 65536):
        *lines, unfinished = (unfinished + chunk.decode()).split("\n")
        ended: set[str] = set()
        for sign, group, *mark in map(str.split, lines):
            (groups.add if sign == "+" else groups.discard)(int(group))
            ended.update(mark)
        # Once the host is gone, the final `_end` covers these too, with one grace period for all.
        if ended and not _host_is_gone():
            _end(set(), ended.__contains__, should_abort=_host_is_gone)
    _end(groups, lambda mark: mark.startswith(host_mark))


if __name__ == "__main__":
    main(sys.argv[1])
