"""Which folders a scan leaves out."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from narya.workspace.checkpoints.states import folders_above, read_state
from narya.workspace.git import Git, GitError, split_names

# Tools make these again by themselves.
CACHES = frozenset({"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"})
NEVER_SOURCE = CACHES | {"node_modules", ".tox", ".nox"}
# A file that marks its folder as a virtualenv or a cache.
MARKERS = frozenset({"pyvenv.cfg", "CACHEDIR.TAG"})

_IGNORE_FILE_BYTES = 100_000
# The time to match a pattern is exponential in its wildcards, and stalls every thread.
_MOST_WILDCARDS = 3
_GIT_SECONDS = 10.0


class IgnoreFile:
    def __init__(self, content: bytes) -> None:
        patterns: list[GitIgnoreSpecPattern] = []
        for line in os.fsdecode(content).removeprefix("\ufeff").splitlines():
            if len(re.findall(r"\*+", line)) <= _MOST_WILDCARDS:
                # Git too passes over a pattern that is not valid.
                with suppress(ValueError, re.error):
                    patterns.append(GitIgnoreSpecPattern(line))
        self._spec = GitIgnoreSpec(patterns, backend="simple")
        self._answers: dict[str, bool | None] = {}

    def ignores(self, relative: str) -> bool | None:
        """None if no pattern matches."""
        if relative not in self._answers:
            self._answers[relative] = self._spec.check_file(relative).include
        return self._answers[relative]


Rules: TypeAlias = Mapping[str, IgnoreFile]
"""The `.gitignore` of each folder that has one."""

_parse = lru_cache(maxsize=1024)(IgnoreFile)


def read_ignore_file(path: str) -> IgnoreFile:
    with suppress(OSError):
        return _parse(read_state(path, _IGNORE_FILE_BYTES)[1] or b"")
    return _parse(b"")


def is_ignored(rules: Rules, path: str, *, is_folder: bool) -> bool:
    for folder in folders_above(path):
        if file := rules.get(folder):
            answer = file.ignores(path[len(folder) + 1 :] + ("/" if is_folder else ""))
            if answer is not None:
                return answer
    return False


class Tracked(NamedTuple):
    """The files in git's index, with the folders above them."""

    version: tuple[int, ...] = ()
    paths: frozenset[str] = frozenset()


def index_version(root: str) -> tuple[int, ...]:
    """Changes whenever git's index does. Empty if there is none."""
    try:
        # In a worktree or a submodule, `.git` is a file that names the real folder.
        pointer = None if os.path.isdir(f"{root}/.git") else read_state(f"{root}/.git", 8192)[1]
        folder = os.fsdecode(pointer or b".git").removeprefix("gitdir: ").rstrip("\r\n")
        status = os.stat(os.path.join(root, folder, "index"))
    except (OSError, ValueError):
        return ()
    return status.st_ino, status.st_size, status.st_ctime_ns


async def list_tracked(git: Git, root: str) -> bytes:
    with suppress(GitError):
        return await git.run(root, "ls-files", "-z", "--recurse-submodules", seconds=_GIT_SECONDS)
    return b""


def tracked_paths(root: str, listing: bytes) -> frozenset[str]:
    files = [f"{root}/{name}" for name in split_names(listing)]
    folders = {path.rpartition("/")[0] for path in files}
    return frozenset().union(files, folders, *map(folders_above, folders))
