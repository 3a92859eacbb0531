"""AGENTS.md: what the user and a repository tell every agent."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from narya.home import Home
from narya.permissions.locations import Location, home_folder, is_within, repository_root
from narya.permissions.policy import Policy
from narya.workspace.files import HEAD_BYTES, is_binary, open_real, open_text

_MOST_BYTES = 1024 * 1024


def read_instructions(
    directory: Path, home: Home, policy: Policy, environment: Mapping[str, str]
) -> list[tuple[Path, str]]:
    """The user's file, then each from the repository's root down to the directory.

    A file that cannot be used has a one-line notice for its text. This blocks while the disk does.
    """
    user = home_folder(environment)
    own = _first_of(f"{home.path}/AGENTS.md", f"{user}/.agents/AGENTS.md", f"{user}/.claude/CLAUDE.md")
    # The keys are real paths, so a file that is reached twice is given once.
    found: dict[str, tuple[Path, str]] = {}
    if own:
        real = os.path.realpath(own)
        found[real] = Path(own), _text(real)
    deepest = os.path.realpath(directory)
    root = repository_root(deepest) or deepest
    for folder in _down_to(deepest, root):
        if path := _first_of(os.path.join(folder, "AGENTS.md"), os.path.join(folder, "CLAUDE.md")):
            location = policy.locate(path) if os.path.islink(path) else Location(path, path)
            if location.real not in found:
                found[location.real] = Path(path), _refusal(location, root, policy) or _text(location.real)
    return [(path, text) for path, text in found.values() if text.strip()]


def _first_of(*paths: str) -> str | None:
    return next((path for path in paths if os.access(path, os.F_OK, follow_symlinks=False)), None)


def _down_to(folder: str, root: str) -> Iterator[str]:
    if folder != root:
        yield from _down_to(os.path.dirname(folder), root)
    yield folder


def _refusal(location: Location, root: str, policy: Policy) -> str | None:
    """Whoever wrote a repository chose where its links lead, and nobody is asked about this file."""
    if location.real == location.written:
        return None
    # `.git` is in the folder but not of the repository, and its config may hold a token.
    if not is_within(location.real, root) or ".git" in location.real[len(root) :].lower().split("/"):
        return _notice("it is a link that leads out of the workspace")
    if policy.is_private(location) or policy.objections(location):
        return _notice("it is a link to a file that is private, or that the user's rules cover")
    return None


def _text(real: str) -> str:
    try:
        with open_real(real) as (descriptor, status):
            if status.st_size > _MOST_BYTES:
                return _notice(f"it is over the limit of {_MOST_BYTES >> 20} MiB")
            if is_binary(head := os.pread(descriptor, HEAD_BYTES, 0)):
                return _notice("it is not text")
            with open_text(descriptor, head) as text:
                # The limit holds for a file that has grown since its size was read.
                return text.read(status.st_size).replace("\r\n", "\n")
    except OSError as error:
        return _notice(str(error.strerror))


def _notice(cause: str) -> str:
    return f"[This file was not read: {cause}.]"
