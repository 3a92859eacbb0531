"""What hosts leave outside their own process: other processes, scratch files and worktrees."""

from contextlib import suppress
from pathlib import Path

import psutil
import trio

from tests.sessions.support import git
from tests.support import PATIENCE, is_running

_SCRATCH = (
    "tmp/*",
    "home/**/.*.[0-9]*",
    "home/checkpoints/*.running",
    "home/sandboxes/running/*",
    "home/sandboxes/sessions/*",
    "home/worktrees/*.state/tmp*",
    "project-*/.git/**/*.lock",
)


def processes_in(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(f"{folder}/"):
                found.append(process)
    return found


async def check_that_processes_end(world, processes):
    with trio.move_on_after(PATIENCE / 2):
        while processes := [each for each in processes if each.is_running() and is_running(each.pid)]:
            await trio.sleep(0.2)
    world.ledger.check(not processes, f"processes outlived their host: {processes}")


def audit_files(world, sessions):
    """Every session is archived, so only a worktree with a change has a reason to be there."""
    check = world.ledger.check
    scratch = [str(path) for pattern in _SCRATCH for path in world.folder.glob(pattern)]
    check(not scratch, f"scratch files are left: {scratch}")
    kept = {path.parent.name for path in world.home.glob("worktrees/*/ran")}
    world.ledger.readings["worktrees with changes"] = len(kept)
    for path in world.home.glob("worktrees/*"):
        check(path.stem in sessions, f"{path} belongs to no session")
        check(path.suffix == ".state" or path.name in kept, f"the worktree {path} has no change, and is left")
    branches = git(Path(world.repository), "branch", "--list", "narya/*", "--format=%(refname:lstrip=3)")
    left = set(branches.split()) - {name[:8] for name in kept}
    check(not left, f"branches are left with no work: {left}")
