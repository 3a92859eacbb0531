"""A host that no terminal started.

As a program, this is what `narya start` runs. It holds stderr open until it is ready, and writes there only
why it cannot be.
"""

import ctypes
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from narya._util.startup import loading_code
from narya.errors import NaryaError
from narya.home import Home
from narya.home.lock import lock_home
from narya.host.login_shell import login_environment

# From <malloc.h>.
_M_ARENA_MAX = -8


def run_host(
    home: Home,
    find_environment: Callable[[Mapping[str, str], Callable[[], bool]], tuple[dict[str, str], list[str]]],
    *,
    stderr_level: int,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    """Be the home's host until signalled, in the environment that `find_environment` makes of ours."""
    was_stopped = _note_signals()
    _use_one_heap()
    # The lock is taken first, so that a second host is refused at once.
    with lock_home(home) as lock:
        with ThreadPoolExecutor(1) as pool, loading_code():
            asked = pool.submit(find_environment, dict(os.environ), was_stopped)
            # This import overlaps the login shell, since each takes a good part of a second.
            from narya.host.process import run_until_signalled

            # attrs makes each class twice. Unless the first is freed now, it is kept for good.
            gc.collect()
        environment, diagnostics = asked.result()
        os.environ.clear()
        os.environ.update(environment)
        run_until_signalled(lock, stderr_level, diagnostics, on_ready, was_stopped)


def _use_one_heap() -> None:
    """glibc gives threads heaps of their own, which it trims poorly. Python's threads take turns anyway."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_ARENA_MAX, 1)


def _note_signals() -> Callable[[], bool]:
    """Record signals outside the event loop. A handler must not raise, since an import may swallow that."""
    received: set[int] = set()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: received.add(number))
    return lambda: bool(received - {signal.SIGHUP})


def _close_stderr() -> None:
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())


if __name__ == "__main__":
    home = Home(sys.argv[-1])
    if "--detached" not in sys.argv:
        # A `narya mcp` that has run since before an upgrade starts this program itself, and awaits its exit.
        from narya.daemon.lifecycle import background_command

        os.execv("/bin/sh", background_command(home))
    os.setsid()
    # A shell has its background jobs ignore this signal, and the servers would inherit that.
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    try:
        run_host(home, login_environment, stderr_level=logging.CRITICAL, on_ready=_close_stderr)
    except NaryaError as error:
        sys.exit(error.message)
