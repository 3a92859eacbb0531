"""Running one session's commands."""

import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from math import inf

import trio
from attrs import evolve, frozen

from narya.permissions.locations import is_within
from narya.permissions.outside_links import OutsideLinks
from narya.permissions.protected import writable_folders
from narya.processes.children import describe_exit
from narya.processes.reaper import Reaper
from narya.processes.reaper_process import WITH_MARK_AS_LIMIT
from narya.processes.runner import run_process
from narya.workspace.blocking import in_thread
from narya.workspace.results import ToolError
from narya.workspace.shell.access import Access
from narya.workspace.shell.bubblewrap import Bubblewrap
from narya.workspace.shell.caches import cache_variables
from narya.workspace.shell.guard import Guard
from narya.workspace.shell.loopback import Loopback
from narya.workspace.shell.mounts import Mounts, plan_mounts
from narya.workspace.shell.notes import sandbox_notes
from narya.workspace.shell.output import Output
from narya.workspace.shell.programs import find_bash
from narya.workspace.shell.storage import Storage

# Linux's limit on one argument.
_MOST_BYTES = 128 * 1024 - 1
# Debian's bash reads ~/.bashrc when it seems to have been started by ssh.
_BASH_OPTIONS = ("--norc", "-c", "--")


@frozen
class CommandResult:
    text: str
    is_error: bool


@frozen
class Lasting:
    """What a monitor has that another command has not."""

    # A pipe for its output. The caller reads that at its own pace, which holds back a flood.
    pipe: int
    # Ends it, with a reason.
    end: Callable[[str], None]
    # What was moved aside when it ended.
    notes: list[str]


class Shell:
    def __init__(
        self,
        session_id: str,
        storage: Storage,
        guard: Guard,
        reaper: Reaper | None,
        find_sandbox: Callable[[], Awaitable[Bubblewrap | str]],
        outside_links: Callable[[str], OutsideLinks],
    ) -> None:
        self.outside_links, self.before_write = outside_links, guard.before_write
        self._session_id = session_id
        self._storage = storage
        self._guard = guard
        self._reaper = reaper
        self._find_sandbox = find_sandbox
        self._loopback = Loopback()
        self._bash: str | None = None
        # Those of a command that was interrupted go with the next result.
        self._notes: list[str] = []

    async def run(
        self, command: str, access: Access, *, seconds: float, on_output: Callable[[str], None]
    ) -> CommandResult:
        """A command that cannot start gives an error result. Nothing that it starts outlives this call."""
        output, hidden = Output(on_output), list[str]()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(output.show_live)
            try:
                _check(command)
                if access.is_sandboxed:
                    code = await self._run_sandboxed(command, access, seconds, output, hidden)
                else:
                    if access.may_write:
                        await self._guard.before_unsandboxed(access)
                    code = await self._run_unsandboxed(command, access, seconds, output)
            except (OSError, ValueError, ToolError) as error:
                return CommandResult(f"The command did not run: {error}", is_error=True)
            finally:
                nursery.cancel_scope.cancel()
        text = output.text()
        notes = self._notes.copy()
        self._notes.clear()
        is_error = code != 0 or bool(notes)
        if access.is_sandboxed:
            notes += sandbox_notes(command, text, code != 0, access, hidden)
        if code is None:
            notes.insert(0, f"The command timed out after {seconds:g} s, and all that it started was ended.")
        elif code:
            notes.insert(0, f"The command {'was ' if code < 0 else ''}{describe_exit(code)}.")
        if notes and text and not text.endswith("\n"):
            text += "\n"
        return CommandResult(text + "\n".join(f"[{note}]" for note in notes) or "[No output.]", is_error)

    async def run_lasting(self, command: str, access: Access, lasting: Lasting) -> tuple[int | None, str]:
        """With no time limit. Gives the exit code, and what was printed before the command began.

        Raises `OSError`, `ValueError` or `ToolError` if it cannot start.
        """
        output, access = Output(lambda _: None), evolve(access, descriptors=[lasting.pipe])
        _check(command := f"exec >&{lasting.pipe} 2>&1 {lasting.pipe}>&-; {command}")
        if access.is_sandboxed:
            code = await self._run_sandboxed(command, access, inf, output, [], lasting)
        else:
            code = await self._run_unsandboxed(command, access, inf, output)
        return code, output.text()

    def close(self) -> None:
        """Frees the session's loopback. A later command makes a new one."""
        self._loopback.close()

    async def _run_unsandboxed(
        self, command: str, access: Access, seconds: float, output: Output
    ) -> int | None:
        self._bash = self._bash or await in_thread(find_bash)
        if not (bash := self._bash):
            raise ToolError("bash is not installed.")
        return await run_process(
            [bash, *WITH_MARK_AS_LIMIT, bash, *_BASH_OPTIONS, command],
            cwd=access.directory,
            environment={**access.environment, "PWD": access.directory},
            reaper=self._reaper,
            on_output=access.on_stdout or output.add,
            on_error=output.add if access.on_stdout else None,
            pass_fds=access.descriptors,
            seconds=seconds,
        )

    async def _run_sandboxed(
        self,
        command: str,
        access: Access,
        seconds: float,
        output: Output,
        hidden: list[str],
        lasting: Lasting | None = None,
    ) -> int | None:
        if isinstance(bubblewrap := await self._find_sandbox(), str):
            raise ToolError(bubblewrap)
        access = evolve(access, hidden=[*access.hidden, self._storage.home])
        notes, end = (lasting.notes, lasting.end) if lasting else (self._notes, None)
        async with self._guard.protect(access, seconds, notes, end) as protected:
            directory, mounts, variables = await in_thread(self._prepare, access, protected, bubblewrap)
            hidden += mounts.hidden
            return await bubblewrap.run(
                [*_BASH_OPTIONS, command],
                mounts=mounts,
                directory=directory,
                environment={**access.environment, **variables},
                loopback=None if access.network else self._loopback,
                seconds=seconds,
                on_output=access.on_stdout or output.add,
                on_error=output.add if access.on_stdout else None,
                pass_fds=access.descriptors,
            )

    def _prepare(
        self, access: Access, protected: Sequence[str], bubblewrap: Bubblewrap
    ) -> tuple[str, Mounts, dict[str, str]]:
        directory = os.path.realpath(access.directory, strict=True)
        folders = writable_folders(access.workspace, access.writable)
        for program in (bubblewrap.program, bubblewrap.bash, bubblewrap.nsenter, bubblewrap.perl):
            if program and any(is_within(program, folder) for folder in folders):
                raise ToolError(f"the sandbox relies on {program}, which lies where a command can write.")
        self._storage.create()
        caches = self._storage.caches(access.workspace or directory, access.environment)
        own_tmp = self._storage.tmp(self._session_id, create=access.may_write)
        mounts = plan_mounts(
            evolve(access, directory=directory),
            folders=[*folders, caches, *filter(_make_real_folder, access.linked.caches)],
            protected=[*protected, *access.linked.read_only],
            own_tmp=own_tmp,
            empty_file=self._storage.empty_file,
        )
        # A command that only reads sees what earlier ones left in /tmp, so it needs another place to write.
        scratch = "/dev/shm" if own_tmp and not access.may_write else "/tmp"
        variables = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), scratch) | {"PWD": directory}
        return directory, mounts, variables | cache_variables(access, caches, f"{scratch}/caches")


def _make_real_folder(path: str) -> bool:
    """False if a link or a file is in the way."""
    if os.path.realpath(path) != path:
        return False
    with suppress(OSError):
        os.mkdir(path)
    return os.path.isdir(path)


def _check(command: str) -> None:
    if "\0" in command:
        raise ToolError("it has a NUL character in it.")
    if len(os.fsencode(command)) > _MOST_BYTES:
        raise ToolError("it is over 128 KiB long. Write it to a file, and run that.")
