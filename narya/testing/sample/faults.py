"""The faults that concern the process, not the protocol."""

import os
import signal
import sys
import threading
from typing import NoReturn

# Long enough to outlast any test, without leaving processes for ever when one fails.
STUBBORN_SECONDS = 600


def write_stderr(text: str) -> None:
    sys.stderr.write(text + "\n")
    sys.stderr.flush()


def die(message: str, code: int) -> NoReturn:
    write_stderr(message)
    os._exit(code)


def die_soon() -> None:
    threading.Timer(1, die, ("fatal: lost the connection to the backend", 1)).start()


def flood_stderr() -> None:
    """Write one MiB, in lines of 128 bytes."""
    write_stderr("\n".join(["flood ".ljust(127, ".")] * 8192))


def become_stubborn() -> list[int]:
    """Ignore SIGTERM, and return the pids of two children that do too: one in this group, one detached."""
    import subprocess  # Most samples never need it, and it would slow their start.

    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    command = [sys.executable, "-I", "-S", "-c", f"import time; time.sleep({STUBBORN_SECONDS})"]
    return [subprocess.Popen(command, start_new_session=detached).pid for detached in (False, True)]
