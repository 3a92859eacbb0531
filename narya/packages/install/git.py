"""Fetching one commit, with no hook, filter, submodule or transport that could run a package's code."""

import os
from collections.abc import Callable
from pathlib import Path

import trio

from narya.config.environment import common_environment, matching
from narya.errors import NaryaError
from narya.packages.install.files import check_size
from narya.packages.install.sources import Source, refusal
from narya.processes.runner import run_process

_SECONDS = 600
_ERROR_BYTES = 2000
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=", "maintenance.auto=false", "gc.auto=0")
# These outrank the repository's own attributes, which could name a filter of the user's.
_ATTRIBUTES = "* -filter -text -ident -working-tree-encoding\n"
_SIGNING_IN = ("GIT_SSH*", "GIT_ASKPASS", "SSH_ASKPASS", "GH_TOKEN", "GITHUB_TOKEN")


def fetch_commit(source: Source, target: Path) -> str:
    """Makes the folder `target` with the commit's files, and returns the commit."""
    target.mkdir()

    def git(*arguments: str, on_output: Callable[[bytes], None] = lambda _: None) -> None:
        trio.run(_run_git, source, target, arguments, on_output)

    git("init", "--quiet", "--template=")
    (target / ".git/info").mkdir(exist_ok=True)
    (target / ".git/info/attributes").write_text(_ATTRIBUTES)
    options = "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules"
    git("fetch", *options, "--", source.location, source.ref or "HEAD")
    printed = bytearray()
    git("rev-parse", "--verify", "FETCH_HEAD^{commit}", on_output=printed.extend)
    commit = printed.decode().strip()
    # A small download can unpack to any size.
    git("ls-tree", "-r", "-t", "--long", commit, on_output=_SizeCheck().add)
    git("read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
    return commit


class _SizeCheck:
    def __init__(self) -> None:
        self._files, self._size, self._rest = 0, 0, b""

    def add(self, chunk: bytes) -> None:
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        self._files += len(lines)
        sizes = (line.split(maxsplit=4)[3] for line in lines)
        self._size += sum(int(size) for size in sizes if size.isdigit())
        check_size(self._files, self._size)


async def _run_git(
    source: Source, folder: Path, arguments: tuple[str, ...], on_output: Callable[[bytes], None]
) -> None:
    errors = bytearray()
    refused: NaryaError | None = None

    def receive(chunk: bytes) -> None:
        nonlocal refused
        try:
            on_output(chunk)
        except NaryaError as error:
            refused = error
            scope.cancel()

    def keep_end(chunk: bytes) -> None:
        errors[:] = (errors + chunk)[-_ERROR_BYTES:]

    with trio.CancelScope() as scope:
        try:
            code = await run_process(
                ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments],
                cwd=str(folder),
                environment=common_environment(os.environ)
                | matching(os.environ, *_SIGNING_IN)
                | {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "GIT_TERMINAL_PROMPT": "0"},
                reaper=None,
                on_output=receive,
                on_error=keep_end,
                seconds=_SECONDS,
            )
        except OSError as error:
            raise refusal(f"Cannot run git: {error.strerror}.") from None
    if refused:
        raise refused
    if code != 0:
        cause = f"It took over {_SECONDS} s." if code is None else errors.decode(errors="replace").strip()
        raise refusal(f"Cannot fetch {source.location}:\n{cause}")
