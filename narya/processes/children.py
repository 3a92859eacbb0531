"""Starting a child process in a group of its own, and ending that whole group."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from narya.processes.reaper import Reaper
from narya.processes.reaper_process import MARK_VARIABLE, signal_all

_WAIT_AFTER_END_OF_INPUT = 1.0
_WAIT_AFTER_TERM = 1.0
_WAIT_AFTER_KILL = 0.5
_FIRST_LINE_BYTES = 512
# The name in `#!/usr/bin/env node`, or in `#!/usr/bin/env -S NAME=value node --flag`.
_ENV_INTERPRETER = re.compile(rb"#![ \t]*\S*/env(?:[ \t]+(?:-\S+|\w+=\S*))*[ \t]+([\w.+-]+)\s")


class NotStartedError(Exception):
    """Its message says why, in words for a user."""


@asynccontextmanager
async def open_child(
    program: str, args: Sequence[str], cwd: Path, environment: Mapping[str, str], reaper: Reaper
) -> AsyncIterator[trio.Process]:
    """Raises `NotStartedError`. On the way out: close stdin, TERM the group, KILL the group."""
    mark = reaper.new_mark()
    try:
        process = await trio.lowlevel.open_process(
            [program, *args],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=cwd,
            env={**environment, MARK_VARIABLE: mark},
            start_new_session=True,
        )
    except OSError as error:
        raise NotStartedError(_why_not_started(error, program, cwd, environment.get("PATH"))) from None
    except ValueError as error:
        raise NotStartedError(
            f"its command, args, env or cwd cannot be passed to a program: {error}"
        ) from None
    reaper.watch(process.pid)
    try:
        yield process
    finally:
        with trio.CancelScope(shield=True):
            await _stop(process)
        reaper.release(process.pid, mark)


def interpreter_folder(program: str, cwd: Path, folders: list[str]) -> str | None:
    """The folder, if PATH lacks it, that has a script's interpreter beside the script or a link to it."""
    # Whatever is wrong with the program, starting it will say so.
    with suppress(OSError, ValueError):
        found = shutil.which(cwd / program if "/" in program else program, path=os.pathsep.join(folders))
        if not found or not (script := Path(found)).is_file():
            return None
        with script.open("rb") as file:
            named = _ENV_INTERPRETER.match(file.readline(_FIRST_LINE_BYTES))
        if not named:
            return None
        while not shutil.which(script.parent / named[1].decode()):
            if not script.is_symlink():
                return None
            script = script.parent / script.readlink()
        folder = os.path.realpath(script.parent)
        if os.pathsep not in folder and folder not in map(os.path.realpath, folders):
            return folder
    return None


def _why_not_started(error: OSError, program: str, cwd: Path, search_path: str | None) -> str:
    if error.filename is not None and Path(error.filename) == cwd:
        problem = (
            "does not exist" if isinstance(error, FileNotFoundError) else f"is unusable: {error.strerror}"
        )
        return f'cwd "{cwd}" {problem}'
    if isinstance(error, PermissionError):
        return f'"{program}" is not executable'
    if not isinstance(error, FileNotFoundError):
        return f'"{program}" cannot be run: {error.strerror}'
    if shutil.which(cwd / program if "/" in program else program, path=search_path):
        return f'the interpreter on the first line of "{program}" was not found'
    hint = "; its arguments belong in args" if " " in program else ""
    return f'executable "{program}" not found{"" if "/" in program else " in PATH"}{hint}'


async def _stop(process: trio.Process) -> None:
    async def discard(stream: trio.abc.ReceiveStream) -> None:
        async for _ in stream:
            pass

    assert process.stdin
    assert process.stdout
    assert process.stderr
    await process.stdin.aclose()
    # Its output is drained, so that a last write neither blocks nor meets a closed pipe.
    async with process.stdout, process.stderr, trio.open_nursery() as nursery:
        nursery.start_soon(discard, process.stdout)
        nursery.start_soon(discard, process.stderr)
        with trio.move_on_after(_WAIT_AFTER_END_OF_INPUT):
            await process.wait()
        await end_group(process.pid, process.wait)
        nursery.cancel_scope.cancel()


async def end_group(
    leader: int, wait_for_leader: Callable[[], Awaitable[object]], *, is_graceful: bool = True
) -> None:
    """TERM if it `is_graceful`, and then KILL for whatever is left."""
    group, term, kill = [-leader], (signal.SIGTERM, _WAIT_AFTER_TERM), (signal.SIGKILL, _WAIT_AFTER_KILL)
    for number, wait in (term, kill) if is_graceful else (kill,):
        # A stopped process acts on TERM only once it runs again.
        if signal_all(group, number) and signal_all(group, signal.SIGCONT):
            with trio.move_on_after(wait):
                await wait_for_leader()
                while number != signal.SIGKILL and signal_all(group, 0):  # noqa: ASYNC110
                    await trio.sleep(0.02)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    with suppress(ValueError):
        return f"killed by {signal.Signals(-code).name}"
    return f"killed by signal {-code}"


def resident_bytes(pid: int) -> int | None:
    """The memory of a process and its descendants, since a launcher such as npx holds little itself."""
    import psutil

    try:
        process = psutil.Process(pid)
        return sum(member.memory_info().rss for member in (process, *process.children(recursive=True)))
    except psutil.Error:
        return None
