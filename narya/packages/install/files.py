"""Copying a package, so that what is shown, built and installed can no longer change."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from narya.packages.install.sources import refusal

MOST_FILES = 50_000
MOST_BYTES = 512 * 1024 * 1024
_DEEPEST = 64


def check_size(files: int, size: int) -> None:
    if files > MOST_FILES or size > MOST_BYTES:
        raise refusal(
            f"The source is too large: the limit is {MOST_FILES:,} files and {MOST_BYTES >> 20} MiB."
        )


def copy_package(root: Path, repository: Path, target: Path, home: Path) -> list[str]:
    """Returns what was left out. A link to elsewhere in `repository` is replaced by what it leads to.

    All paths are real. Narya's `home` is left out, since it holds secrets and `target`.
    """
    left_out: list[str] = []
    files = size = 0

    def copy(path: Path, to: Path, parents: tuple[Path, ...]) -> None:
        nonlocal files, size
        is_link = path.is_symlink()
        real = Path(os.path.realpath(path)) if is_link else path
        if is_link and (not real.is_relative_to(repository) or is_git_data(real.relative_to(repository))):
            left_out.append(f"{to.relative_to(target)}, a link that leads outside the package")
            return
        if real.is_relative_to(home) and not root.is_relative_to(home):
            return
        files += 1
        check_size(files, size)
        if is_link and real.is_relative_to(root):
            to.symlink_to(os.path.relpath(target / real.relative_to(root), to.parent))
        elif real.is_dir() and real not in parents:
            if len(parents) > _DEEPEST:
                raise refusal(f"The package's folders are more than {_DEEPEST} deep.")
            to.mkdir()
            for child in real.iterdir():
                if child.name.lower() != ".git":
                    copy(child, to / child.name, (*parents, real))
        elif real.is_file():
            status = real.stat()
            size += status.st_size
            check_size(files, size)
            shutil.copyfile(real, to)
            to.chmod(0o755 if status.st_mode & stat.S_IXUSR else 0o644)
        else:
            left_out.append(f"{to.relative_to(target)}, which is not a plain file or folder")

    copy(root, target, ())
    return sorted(left_out)


def is_git_data(relative: Path) -> bool:
    return any(part.lower() == ".git" for part in relative.parts)


def walk(root: Path) -> Iterator[Path]:
    """Everything under `root`. A folder comes before it is listed, and no link is followed."""
    for folder, folders, names in os.walk(root):
        yield from (Path(folder, name) for name in folders + names)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def delete_tree(root: Path) -> None:
    if root.is_symlink():
        root.unlink()
        return
    # Build tools such as Go's leave read-only folders.
    for path in walk(root):
        with suppress(OSError):
            if stat.S_ISDIR(path.lstat().st_mode):
                path.chmod(0o700)
    shutil.rmtree(root)
