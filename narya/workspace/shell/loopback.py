"""The network namespace that a session's commands share, kept alive by descriptors and by no process."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import trio

from narya.processes.reaper import Reaper
from narya.processes.runner import run_process

_SECONDS = 10.0
# The user namespace owns the other, which can be entered only from there.
_KINDS = ("user", "net")


class Loopback:
    def __init__(self) -> None:
        self._namespaces: dict[str, int] = {}
        self._lock = trio.Lock()

    async def open(self, bubblewrap: str, bash: str, reaper: Reaper | None) -> None:
        """Does nothing if it is open. Raises `OSError`."""
        if not self._namespaces:
            async with self._lock:
                if not self._namespaces:
                    await self._create(bubblewrap, bash, reaper)

    async def _create(self, bubblewrap: str, bash: str, reaper: Reaper | None) -> None:
        output = bytearray()
        wait, release = os.pipe()

        def take_namespaces(chunk: bytes) -> None:
            output.extend(chunk)
            if output.endswith(b"\n"):
                with suppress(OSError, ValueError), ExitStack() as on_failure:
                    on_failure.callback(self.close)
                    for kind in _KINDS:
                        self._namespaces[kind] = os.open(f"/proc/{int(output)}/ns/{kind}", os.O_RDONLY)
                    on_failure.pop_all()
                os.write(release, b"\n")

        options = ("--unshare-user", "--unshare-net", "--die-with-parent", "--ro-bind", "/", "/")
        try:
            await run_process(
                [bubblewrap, *options, bash, "--norc", "-c", f"echo $$; read -u {wait}"],
                cwd="/",
                environment={},
                reaper=reaper,
                on_output=take_namespaces,
                seconds=_SECONDS,
                pass_fds=[wait],
                may_escape=False,
                # After TERM, the wait would last until init had reaped bubblewrap's orphan.
                is_graceful=False,
            )
        finally:
            os.close(wait)
            os.close(release)
        if not self._namespaces:
            raise OSError(f"no loopback could be made: {output.decode(errors='replace').strip()}")

    @contextmanager
    def nsenter_options(self) -> Iterator[list[str]]:
        """They hold until the block ends, even if the loopback is closed meanwhile."""
        with ExitStack() as stack:
            options = ["--preserve-credentials"]
            for kind in _KINDS:
                stack.callback(os.close, copy := os.dup(self._namespaces[kind]))
                # A descriptor that nsenter inherited would reach the command.
                options.append(f"--{kind}=/proc/{os.getpid()}/fd/{copy}")
            yield options

    def close(self) -> None:
        while self._namespaces:
            os.close(self._namespaces.popitem()[1])
