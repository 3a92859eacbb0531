"""Snapshots of a worktree's files, byte for byte, as git trees.

They live in a git folder of Narya's own, which borrows the repository's objects. So a file that the
repository has already is not stored again, and nothing is added to the repository or staged in the worktree.
"""

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Literal

import trio
from attrs import evolve, frozen

from narya.workspace.blocking import in_thread
from narya.workspace.git import Git, split_names
from narya.workspace.worktrees.record import Record

_NO_CONVERSION = "* -text -filter -ident -working-tree-encoding\n"


@frozen
class Version:
    """A file's content, or a link's target."""

    content: bytes
    is_link: bool
    is_executable: bool

    @property
    def git_mode(self) -> str:
        return "120000" if self.is_link else "100755" if self.is_executable else "100644"


@frozen
class Difference:
    path: str
    old: Version | None
    new: Version | None

    @property
    def kind(self) -> Literal["added", "changed", "deleted"]:
        return "added" if not self.old else "changed" if self.new else "deleted"


@frozen
class Snapshot:
    tree: str
    # Nested repositories and submodules that have files. The tree leaves them out.
    repositories: list[str]


class Snapshots:
    def __init__(self, git: Git, record: Record) -> None:
        self._record = record
        self._folder = record.state / "snapshots"
        self._git = git
        variables = {"GIT_DIR": str(self._folder), "GIT_WORK_TREE": record.root, "GIT_CONFIG_NOSYSTEM": "1"}
        # With no HOME, git reads no setting of the user's. One such as core.ignoreStat could hide a change.
        self._own = evolve(git, environment={}, variables=variables)

    async def create(self) -> None:
        kind = (await run_in_worktree(self._git, self._record, "rev-parse", "--show-object-format")).decode()
        options = ("--bare", "--template=", f"--object-format={kind.strip()}")
        await self._git.run(str(self._record.state), "init", *options, "--", str(self._folder))
        folder = trio.Path(self._folder)
        await (folder / "objects/info/alternates").write_bytes(
            os.fsencode(f"{self._record.common_dir}/objects")
        )
        await (folder / "info").mkdir()
        await (folder / "info/attributes").write_text(_NO_CONVERSION)

    async def take(self) -> Snapshot:
        """Every file that is tracked, not ignored, or in the base, so that ignoring one deletes nothing."""
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        names = set(split_names(await run_in_worktree(self._git, self._record, *listing)))
        if base := self._record.base:
            names.update(split_names(await self._run("ls-tree", "-rz", "--name-only", base)))
        files, repositories = await in_thread(_sort_out, self._record.root, names)
        if gone := set(split_names(await self._run("ls-files", "-z"))).difference(files):
            await self._run("update-index", "--force-remove", "-z", "--stdin", stdin=_joined(gone))
        await self._run("update-index", "--add", "-z", "--stdin", stdin=_joined(files))
        return Snapshot((await self._run("write-tree")).decode().strip(), repositories)

    async def restore(self, tree: str, source: "Snapshots") -> None:
        """Make the files, which must be as last taken, those of another worktree's snapshot."""
        await trio.to_thread.run_sync(
            lambda: shutil.copytree(
                source._folder / "objects", self._folder / "objects", copy_function=_link, dirs_exist_ok=True
            )
        )
        await self._run("read-tree", "--reset", "-u", tree)

    async def differences(self, old: str, new: str) -> list[Difference]:
        fields = split_names(await self._run("diff-tree", "-r", "-z", "--no-renames", old, new, "--"))
        entries = [field.removeprefix(":").split() for field in fields[::2]]
        wanted = "".join(f"{blob}\n" for entry in entries for blob in entry[2:4] if blob.strip("0"))
        blobs = BytesIO(
            await self._run("cat-file", "--batch=%(objectsize)", "--buffer", stdin=wanted.encode())
        )

        def version(mode: int) -> Version | None:
            if not mode:
                return None
            if not (size := blobs.readline().strip()).isdigit():
                raise OSError("the repository has lost a file that the worktree began with")
            content, _ = blobs.read(int(size)), blobs.read(1)
            return Version(content, stat.S_ISLNK(mode), bool(mode & stat.S_IXUSR))

        return await in_thread(
            lambda: [
                Difference(path, version(int(entry[0], 8)), version(int(entry[1], 8)))
                for entry, path in zip(entries, fields[1::2], strict=True)
            ]
        )

    async def _run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return await self._own.run(self._record.root, *arguments, stdin=stdin)


async def run_in_worktree(git: Git, record: Record, *arguments: str) -> bytes:
    variables = {"GIT_DIR": record.git_dir, "GIT_WORK_TREE": record.root}
    return await evolve(git, variables=variables).run(record.root, *arguments)


def _sort_out(root: str, names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The files and links that exist, and the nested repositories. What is behind a link does not exist."""

    @cache
    def is_real(folder: str) -> bool:
        return os.path.realpath(folder) == folder

    files, folders = [], []
    for name in sorted({name.rstrip("/") for name in names}):
        path = f"{root}/{name}"
        with suppress(FileNotFoundError, NotADirectoryError):
            mode = os.lstat(path).st_mode if is_real(os.path.dirname(path)) else 0
            if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                files.append(name)
            elif stat.S_ISDIR(mode) and os.listdir(path):
                folders.append(name)
    # A folder that took a file's place has its own files listed.
    listed = {str(up) for folder in set(map(os.path.dirname, files)) for up in Path(folder, "file").parents}
    return files, [folder for folder in folders if folder not in listed]


def _joined(names: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{name}\0" for name in names))


def _link(source: str, target: str) -> None:
    with suppress(FileExistsError):
        os.link(source, target)
