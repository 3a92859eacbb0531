"""Making and removing a worktree's folder, registration and branch."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import trio
from attrs import evolve

from narya.errors import NaryaError, Problem
from narya.workspace.blocking import in_thread
from narya.workspace.git import Git, GitError
from narya.workspace.worktrees.record import Record
from narya.workspace.worktrees.snapshots import Snapshots, run_in_worktree

_BRANCH_ID_LENGTH = 8


async def plan_worktree(git: Git, root: str, directory: str, setup: str | None) -> Record:
    """Finds the repository and a free name for the branch, and makes nothing."""
    real = Path(await in_thread(os.path.realpath, directory))
    repository = await _line(git, directory, "rev-parse", "--show-toplevel")
    if not real.is_relative_to(repository):
        raise GitError(f"{directory} is not among the files of its repository, which are in {repository}")
    session_id = Path(root).name
    record = Record(
        root=root,
        branch=f"narya/{session_id[:_BRANCH_ID_LENGTH]}",
        setup=setup,
        repository=repository,
        subfolder=str(real.relative_to(repository)),
        common_dir=await _line(git, directory, "rev-parse", "--path-format=absolute", "--git-common-dir"),
        start=await current_commit(git, repository),
    )
    return evolve(record, branch=f"narya/{session_id}") if await _tip(git, record) else record


async def current_commit(git: Git, repository: str) -> str:
    if commit := await _line(git, repository, "rev-list", "-1", "--ignore-missing", "HEAD", "--"):
        return commit
    raise NaryaError(
        Problem.WORKTREE_FAILED, f"{repository} has no commit for a worktree to start from. Commit first."
    )


async def check_out(git: Git, record: Record) -> Record:
    """Makes the worktree, on its branch if that exists. The record that it returns is not yet saved."""
    tip = await _tip(git, record)
    where = (
        ("--", record.root, record.branch) if tip else ("-b", record.branch, "--", record.root, record.start)
    )
    await _run(git, record, "worktree", "add", "--quiet", "--no-checkout", *where)
    record = evolve(record, git_dir=await _line(git, record.root, "rev-parse", "--absolute-git-dir"), base="")
    await run_in_worktree(git, record, "-c", "checkout.workers=0", "read-tree", "--reset", "-u", record.start)
    snapshots = Snapshots(git, record)
    await snapshots.create()
    record = evolve(record, base=(await snapshots.take()).tree)
    if tip:
        await run_in_worktree(git, record, "read-tree", "--reset", "-u", tip)
    # A model may have written what is on an existing branch, and setup would run it with no sandbox.
    return evolve(record, stage="needs-setup" if record.setup and not tip else "ready")


async def has_commits(git: Git, record: Record) -> bool:
    """Whether the branch, or whatever else the worktree has checked out, has gone beyond the start."""
    query = ("rev-list", "-1", "--ignore-missing", f"^{record.start}", f"refs/heads/{record.branch}")
    if await in_thread(record.is_present):
        return bool(await run_in_worktree(git, record, *query, "HEAD", "--"))
    return bool(await _run(git, record, *query, "--"))


async def has_ignored_files(git: Git, record: Record) -> bool:
    listing = ("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    return await in_thread(record.is_present) and bool(await run_in_worktree(git, record, *listing))


async def discard(git: Git, record: Record) -> None:
    """Removes whatever there is of a worktree, except for a branch with commits of its own."""
    record = evolve(record, stage="absent")
    await record.save()
    for folder in (Path(record.root), record.state / "snapshots"):
        await trio.to_thread.run_sync(remove_folder, folder)
    # Git refuses if there is no such worktree or branch, or if the user has the branch checked out.
    with suppress(GitError):
        await _run(git, record, "worktree", "remove", "--force", "--force", "--", record.root)
    if not await has_commits(git, record):
        with suppress(GitError):
            await _run(git, record, "branch", "-D", "--", record.branch)


def remove_folder(folder: Path) -> None:
    with suppress(FileNotFoundError):
        try:
            shutil.rmtree(folder)
        except PermissionError:
            # Some tools, such as Go, make their folders read-only.
            for parent, names, _ in os.walk(folder):
                for path in (Path(parent, name) for name in names):
                    if not path.is_symlink():
                        path.chmod(0o700)
            shutil.rmtree(folder)


async def _tip(git: Git, record: Record) -> str:
    found = await _run(git, record, "for-each-ref", "--format=%(objectname)", f"refs/heads/{record.branch}")
    return found.decode().strip()


async def _run(git: Git, record: Record, *arguments: str) -> bytes:
    return await evolve(git, variables={"GIT_DIR": record.common_dir}).run(record.common_dir, *arguments)


async def _line(git: Git, directory: str, *arguments: str) -> str:
    return os.fsdecode(await git.run(directory, *arguments)).removesuffix("\n")
