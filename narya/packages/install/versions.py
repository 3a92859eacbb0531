"""The folders of installed versions, and the one step that puts a version in force.

A version is made in its final folder, so the absolute paths of a build stay valid. Renaming a link over
`packages/NAME` is the only change that anyone else sees. Its maker holds a lock on a version, so one that
has neither a link nor a lock is left over.
"""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from narya.errors import NaryaError, Problem
from narya.home import Home
from narya.home.lock import is_locked, locked_folder
from narya.packages.install.files import delete_tree, flush, walk
from narya.packages.install.sources import refusal
from narya.packages.origin import VERSIONS, Origin, installed_version, write_origin

PACKAGE = "package"
_COMPLETE = "complete"
_RETIRED = "retired"
_FLUSHES_AT_ONCE = 32


def installed_names(home: Home) -> list[str]:
    found = home.packages.iterdir() if home.packages.is_dir() else ()
    return sorted(
        each.name for each in found if not each.name.startswith(".") and (each.is_symlink() or each.is_dir())
    )


def check_installed(home: Home, name: str) -> None:
    if name not in installed_names(home):
        raise NaryaError(Problem.UNKNOWN_PACKAGE, f'No package is named "{name}". See: narya packages')


def data_folder(home: Home, name: str) -> Path:
    return home.path / "package-data" / name


@contextmanager
def new_version(home: Home) -> Iterator[Path]:
    """An empty folder, which is deleted after the block unless it was activated."""
    home.create()
    (home.packages / VERSIONS).mkdir(parents=True, exist_ok=True)
    tidy(home)
    with ExitStack() as stack:
        stack.callback(tidy, home)
        with locked_folder(home.packages):
            version = Path(tempfile.mkdtemp(prefix="v", dir=home.packages / VERSIONS)).resolve()
            stack.enter_context(locked_folder(version))
        yield version


def activate(home: Home, name: str, version: Path, origin: Origin, replaces: Path | None) -> None:
    write_origin(version, origin)
    (version / _COMPLETE).touch()
    # Without this, a power cut could keep the new link and lose the files.
    paths = [each for each in walk(version) if not each.is_symlink() and (each.is_file() or each.is_dir())]
    with ThreadPoolExecutor(_FLUSHES_AT_ONCE) as threads:
        list(threads.map(flush, [*paths, version, version.parent]))
    link = version / "link"
    link.symlink_to(Path(VERSIONS, version.name, PACKAGE))
    with locked_folder(home.packages):
        if installed_version(home, name) != replaces or (not replaces and name in installed_names(home)):
            raise refusal(f"Another command changed {name} meanwhile, so this one did nothing.")
        link.replace(home.packages / name)
        flush(home.packages)


def remove_package(home: Home, name: str) -> None:
    with locked_folder(home.packages):
        check_installed(home, name)
        if is_link := (path := home.packages / name).is_symlink():
            path.unlink()
    if is_link:
        tidy(home)
    else:
        with new_version(home) as discarded:
            path.rename(discarded / PACKAGE)


def tidy(home: Home) -> None:
    """Deletes the versions that nothing uses. What cannot be deleted waits for the next time."""
    with locked_folder(home.packages):
        linked = {installed_version(home, name) for name in installed_names(home)}
        for version in set((home.packages / VERSIONS).glob("*")) - linked:
            with suppress(OSError):
                if not _is_being_made(version) and not _may_be_running(home, version):
                    delete_tree(version)


def _is_being_made(version: Path) -> bool:
    folder = os.open(version, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(folder)
    return False


def _may_be_running(home: Home, version: Path) -> bool:
    """A host may run a version's programs if it started before the version was retired."""
    if not ((version / _COMPLETE).exists() and is_locked(home)):
        return False
    if not (retired := version / _RETIRED).exists():
        retired.touch()
    return home.registration.stat().st_mtime_ns <= retired.stat().st_mtime_ns
