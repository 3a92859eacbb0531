"""The host's own use of git, which runs no program that any config names.

Most such programs (aliases, pagers, editors, signers, diff and merge drivers) are out of reach, because only
the commands listed here can be run. The rest are turned off: hooks, the file system monitor, filters, and
the transports, which a partial clone would use to fetch a missing object.

The user's own filters, such as Git LFS, are off too. A filter runs in the work tree, outside the sandbox, and
obeys files there that a model may have written.
"""

import os
import shutil
from collections.abc import Mapping, Sequence

import trio
from attrs import field, frozen

from narya._util.text import one_line
from narya.permissions.locations import repository_root
from narya.processes.reaper import Reaper
from narya.processes.runner import run_process
from narya.workspace.blocking import in_thread
from narya.workspace.results import ToolError

SECONDS = 300.0
MOST_BYTES = 256 * 1024 * 1024
_COMPLAINT_BYTES = 2000

# `add`, `status` and `diff` must stay out: they run git inside a nested repository, under its own config.
_COMMANDS = frozenset(
    {
        *("init", "config", "rev-parse", "rev-list", "for-each-ref", "branch", "worktree"),
        *("ls-files", "check-ignore", "update-index", "checkout-index", "read-tree", "write-tree"),
        *("hash-object", "cat-file", "ls-tree", "diff-tree", "merge-file"),
    }
)
# These say where the user's own config is. Any other variable of the client's could redirect git.
_CLIENT_VARIABLES = (
    "HOME",
    "XDG_CONFIG_HOME",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
)
_VARIABLES = {"LC_ALL": "C", "GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}
# Before git 2.36, "false" would be the name of a monitor to run.
_SETTINGS = {"core.hooksPath": os.devnull, "core.fsmonitor": "", "submodule.recurse": "false"}
# What turns off one `[filter "NAME"]` or `[hook "NAME"]`.
_OFF = {
    "filter": {"clean": "", "smudge": "", "process": "", "required": "false"},
    "hook": {"event": "", "enabled": "false"},
}


class GitError(Exception):
    """Its text is the cause, in git's own words if git had any. `code` is None unless git exited."""

    def __init__(self, cause: str, code: int | None = None) -> None:
        super().__init__(cause)
        self.code = code


@frozen
class Git:
    # The client's.
    environment: Mapping[str, str] = field(repr=False)
    reaper: Reaper | None
    # Added as they are, such as GIT_DIR, GIT_WORK_TREE and GIT_INDEX_FILE.
    variables: Mapping[str, str] = field(factory=dict)
    # A further folder from which the program is never taken, besides the one in which it runs.
    workspace: str | None = None

    async def run(
        self,
        directory: str,
        *arguments: str,
        stdin: bytes = b"",
        seconds: float = SECONDS,
        most_bytes: int = MOST_BYTES,
    ) -> bytes:
        """What git printed. Raises `GitError`. Pass a name from elsewhere on stdin, or after `--`."""
        options = _options_before_command(arguments)
        try:
            program, path = await in_thread(_find_program, [directory, self.workspace or directory])
        except ToolError as error:
            raise GitError(str(error)) from error
        variables = {name: self.environment[name] for name in _CLIENT_VARIABLES if name in self.environment}
        variables |= {**self.variables, **_VARIABLES, "PATH": path}
        # Git before 2.31 refuses `--config-env`, and would ignore the overrides.
        listing = [program, *options, "--config-env=narya.locale=LC_ALL", "config", "-lz", "--name-only"]
        with trio.move_on_after(seconds):
            variables |= _overrides(split_names(await self._output(listing, directory, variables)))
            return await self._output([program, *arguments], directory, variables, stdin, most_bytes)
        raise GitError(f"git did not finish in {seconds:g} s")

    async def _output(
        self,
        argv: Sequence[str],
        directory: str,
        variables: Mapping[str, str],
        stdin: bytes = b"",
        most_bytes: int = MOST_BYTES,
    ) -> bytes:
        output, complaint = bytearray(), bytearray()

        def on_output(chunk: bytes) -> None:
            output.extend(chunk)
            if len(output) > most_bytes:
                scope.cancel()

        def on_error(chunk: bytes) -> None:
            complaint[:] = (complaint + chunk)[-_COMPLAINT_BYTES:]

        try:
            with trio.CancelScope() as scope:
                code = await run_process(
                    argv,
                    cwd=directory,
                    environment=variables,
                    reaper=self.reaper,
                    on_output=on_output,
                    on_error=on_error,
                    stdin=stdin,
                    may_escape=False,
                )
        except OSError as error:
            raise GitError(f"git cannot be run in {directory}: {error.strerror}") from error
        if scope.cancel_called:
            raise GitError(f"git printed more than {most_bytes:,} bytes")
        if code != 0:
            words = one_line(complaint.decode(errors="replace"), _COMPLAINT_BYTES).removeprefix("fatal: ")
            raise GitError(words.rstrip(".") or f"git exited with {code}", code)
        return bytes(output)


def split_names(output: bytes) -> list[str]:
    """The fields of a command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def _options_before_command(arguments: Sequence[str]) -> Sequence[str]:
    """Such as `--git-dir=PATH`, which decide what config is read."""
    position = 0
    while arguments[position].startswith("-"):
        position += 2 if arguments[position] in ("-c", "-C", "--git-dir", "--work-tree") else 1
    if arguments[position] not in _COMMANDS:
        raise ValueError(f"git {arguments[position]} is not among the commands that are known to be safe")
    return arguments[:position]


def _overrides(keys: Sequence[str]) -> dict[str, str]:
    """Settings as variables, since `-c` cannot express a filter with `=` in its name."""
    settings = dict(_SETTINGS)
    for key in keys:
        section, has_name, _ = key.rpartition(".")[0].partition(".")
        if has_name and section in _OFF:
            settings |= {f"{key.rpartition('.')[0]}.{name}": value for name, value in _OFF[section].items()}
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def _find_program(directories: Sequence[str]) -> tuple[str, str]:
    """The program, and the host's PATH less any folder that a model may write in, such as a virtualenv's."""
    roots = (repository_root(real) or real for real in map(os.path.realpath, directories))
    inside = tuple(f"{root}/" for root in roots)
    folders = filter(os.path.isabs, os.get_exec_path())
    path = os.pathsep.join(
        folder for folder in folders if not f"{os.path.realpath(folder)}/".startswith(inside)
    )
    if not (program := shutil.which("git", path=path)):
        raise GitError("git is not on the host's PATH. Install it, and restart the host")
    return program, path
