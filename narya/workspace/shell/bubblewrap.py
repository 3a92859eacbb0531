"""Running one program under bubblewrap."""

import json
import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

import trio
from attrs import frozen

from narya.processes.reaper import Reaper
from narya.processes.reaper_process import signal_all
from narya.processes.runner import run_process
from narya.workspace.shell.landlock import VARIABLE_PREFIX, Landlock
from narya.workspace.shell.loopback import Loopback
from narya.workspace.shell.mounts import Mounts
from narya.workspace.shell.seccomp import seccomp_filter

_OPTIONS = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"),
    *("--die-with-parent", "--new-session", "--cap-drop", "ALL", "--clearenv"),
)
_WAIT_AFTER_KILL = 2.0
# Bubblewrap's own limit, which counts the options in a file too.
_MOST_ARGUMENTS = 9000


@frozen
class Bubblewrap:
    """The programs, and the kernel's features, that were found to work together on this machine."""

    program: str
    bash: str
    reaper: Reaper | None
    # Without it, each command has a loopback of its own.
    nsenter: str | None = None
    perl: str | None = None
    landlock: Landlock | None = None

    async def run(
        self,
        arguments: Sequence[str],
        *,
        mounts: Mounts,
        directory: str,
        environment: Mapping[str, str],
        loopback: Loopback | None,
        seconds: float,
        on_output: Callable[[bytes], None],
        on_error: Callable[[bytes], None] | None = None,
        pass_fds: Sequence[int] = (),
    ) -> int | None:
        """Runs bash, as `run_process` would. With no `loopback`, it has the host's network."""
        options = [*_OPTIONS, *mounts.options, "--chdir", directory]
        before, after, prefix = list[str](), [self.bash, *arguments], ""
        if self.landlock and self.perl:
            after, prefix = self.landlock.launcher(self.perl, mounts.writable) + after, VARIABLE_PREFIX
        # As options, the command's variables do not act on the programs that run outside the sandbox.
        for name, value in environment.items():
            options += ("--setenv", prefix + name, value)
        rules = seccomp_filter(os.uname().machine, self.landlock is Landlock.WRITES_AND_SOCKETS)
        with ExitStack() as stack:
            if loopback and self.nsenter:
                await loopback.open(self.program, self.bash, self.reaper)
                before = [self.nsenter, *stack.enter_context(loopback.nsenter_options())]
            elif loopback:
                options.append("--unshare-net")
            # Options go in a file, since every user of the machine can read a command line.
            files = [stack.enter_context(_memory_file(content)) for content in (_joined(options), rules, b"")]
            own = ["--args", str(files[0]), "--seccomp", str(files[1]), "--info-fd", str(files[2])]
            argv = [self.program, *own, "--", *after]
            if len(argv) + len(options) > _MOST_ARGUMENTS:
                raise ValueError(
                    f"the sandbox takes at most {_MOST_ARGUMENTS:,} arguments, and needs three for each of "
                    f"{len(environment):,} environment variables and {len(mounts.options):,} for its mounts. "
                    "Tell the user, who can run Narya with fewer variables."
                )
            code = None
            try:
                code = await run_process(
                    [*before, *argv],
                    cwd="/",
                    environment={},
                    reaper=self.reaper,
                    on_output=on_output,
                    seconds=seconds,
                    on_error=on_error,
                    pass_fds=[*files, *pass_fds],
                    may_escape=False,
                    # TERM never reaches the command, and the sandbox's first process ignores it.
                    is_graceful=False,
                )
            finally:
                with suppress(ValueError), trio.CancelScope(shield=True):
                    init = json.loads(os.pread(files[2], 4096, 0))["child-pid"]
                    if code is None or code < 0:
                        # While it starts, the sandbox's first process does not yet die with its parent.
                        signal_all([init], signal.SIGKILL)
                    if mounts.has_lasting_writes and _is_running(init):
                        await trio.to_thread.run_sync(_wait_for_end, init)
        return code


def _joined(options: Sequence[str]) -> bytes:
    joined = os.fsencode("\0".join(options)) + b"\0"
    if joined.count(0) != len(options):
        raise ValueError("a path or a variable has a NUL in it")
    return joined


@contextmanager
def _memory_file(content: bytes) -> Iterator[int]:
    file = os.memfd_create("sandbox")
    try:
        os.pwrite(file, content, 0)
        yield file
    finally:
        os.close(file)


def _wait_for_end(init: int) -> None:
    """Bubblewrap exits before its sandbox is empty. The first process in it is the last to end."""
    deadline, pause = time.monotonic() + _WAIT_AFTER_KILL, 0.0001
    while _is_running(init) and time.monotonic() < deadline:
        time.sleep(pause := pause * 1.2)


def _is_running(pid: int) -> bool:
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return not file.read(512).rpartition(b") ")[2].startswith((b"Z", b"X"))
    return False
