import stat

import pytest
import trio

from narya.errors import Problem
from narya.home import Home
from narya.workspace.checkpoints import Checkpoints, index, limits, scanning
from tests.workspace.checkpoint_support import Agent, agent, folder, kinds, problems, refusal, shell, snapshot

__all__ = ["agent", "folder"]


def stored(home):
    """Even a reader leaves marks in the shared memory of SQLite, which holds no data."""
    return {
        path.name: path.read_bytes() for path in (home / "checkpoints").iterdir() if "-shm" not in path.name
    }


async def test_a_turn_that_only_reads_leaves_nothing_on_disk(agent, home):
    await agent.checkpoints.prune()
    assert (await agent.diff("t1")).files == (await agent.diff()).files == []
    assert list(home.iterdir()) == []


async def test_a_command_that_changes_nothing_stores_nothing(agent, home):
    await agent.run("true")
    before = stored(home)
    agent.next_turn()
    await agent.run("cat a")
    assert stored(home) == before


async def test_the_store_is_the_owners_alone_and_shared_between_workspaces(agent, home, scratch, folder):
    shell(folder, "head -c 900000 /dev/urandom > noise; cp -r . ../copy")
    await agent.run("true")
    await Agent(agent.checkpoints, scratch / "copy", "other").run("true")
    paths = [home / "checkpoints", *(home / "checkpoints").iterdir()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o600}
    assert 900_000 < sum(path.stat().st_size for path in paths) < 1_800_000


async def test_naryas_home_is_not_scanned_when_it_is_in_the_workspace(folder):
    (folder / "home").mkdir()
    agent = Agent(Checkpoints(Home(folder / "home"), None), folder)
    await agent.run("echo x > home/x; echo A > a")
    assert kinds(await agent.diff()) == {"a": "changed"}


@pytest.mark.parametrize(
    ("limit", "value", "clause"),
    [
        ("FILES", 5, "the folder has over 5 files"),
        ("SCAN_BYTES", 5, "MB of files to copy"),
        ("SCAN_SECONDS", 0, "took over 0 s"),
        ("STORE_BYTES", 100_000, "is full"),
    ],
)
async def test_past_a_limit_there_is_a_reason_and_no_checkpoint(
    agent, folder, monkeypatch, limit, value, clause
):
    with monkeypatch.context() as patch:
        patch.setattr(limits, limit, value)
        assert clause in await agent.turn.problem(None)
    assert clause in await agent.turn.problem(None)
    async with agent.turn.around_command():
        shell(folder, "rm a")
    assert (await agent.diff()).files == []


async def test_with_no_workspace_only_writes_are_covered(agent, folder):
    agent.turn = agent.checkpoints.for_turn("s", "t1", None, {})
    assert await agent.turn.problem(None) == "the session has no workspace"
    assert await agent.turn.problem(str(folder / "a")) is None
    await agent.write("a", "new")
    assert kinds(await agent.undo()) == {str(folder / "a"): "changed"}


async def test_gits_own_files_are_not_covered(agent, folder):
    assert "git's own" in await agent.turn.problem(str(folder / ".git/config"))
    await agent.write(".git/config", "x")
    await agent.run("echo y > .git/config")
    assert (await agent.diff()).files == []


async def test_a_command_that_makes_too_many_files_keeps_what_it_overwrote(agent, folder, monkeypatch):
    monkeypatch.setattr(limits, "FILES", 30)
    await agent.run("rm a; mkdir many; cd many; touch $(seq 40)")
    assert await agent.turn.problem(None) == "the folder has over 30 files"
    assert "not all" in problems(await agent.undo())["."]
    assert (folder / "a").read_text() == "a\n"


async def test_an_edit_made_while_the_person_is_asked_is_not_the_commands(agent, folder):
    assert await agent.turn.problem(None) is None
    (folder / "b").write_text("mine")
    async with agent.turn.around_command():
        shell(folder, "echo A > a")
    assert kinds(await agent.diff()) == {"a": "changed"}


async def test_a_rewrite_that_leaves_size_and_times_the_same_is_noticed(agent, folder, monkeypatch):
    # A file system whose clock does not move during the test.
    monkeypatch.setattr(scanning, "TICK_NS", 10**12)
    for module in (scanning, index):
        monkeypatch.setattr(module, "stamp_of", lambda status: status.st_size + 1)
    await agent.run("echo A > a")
    assert kinds(await agent.diff()) == {"a": "changed"}


async def test_only_small_ignored_files_are_kept(agent, folder):
    shell(folder, "truncate -s 2M big.log big.txt; echo x > small.log")
    await agent.run("rm big.* small.log")
    assert list(problems(await agent.undo())) == ["big.log"]
    assert (folder / "big.txt").exists()
    assert (folder / "small.log").exists()


async def test_patterns_that_are_invalid_or_slow_are_passed_over(agent, folder):
    (folder / ".gitignore").write_bytes(b"[z-a]\nx\\\n!\n\xff\n" + b"*a" * 30 + b"b\nbuild/\r\n")
    (folder / ("a" * 200)).mkdir()
    await agent.run("echo x > build/old; echo A > a")
    assert kinds(await agent.diff()) == {"a": "changed"}


async def test_past_the_bound_on_diffs_files_are_only_listed(agent, monkeypatch):
    monkeypatch.setattr(limits, "DIFF_CHARACTERS", 100)
    await agent.run("echo A > a; echo B > b")
    assert [(file.path, bool(file.diff)) for file in (await agent.diff()).files] == [
        ("a", True),
        ("b", False),
    ]


async def test_a_long_command_is_recorded_as_it_runs(agent, folder):
    before = snapshot(folder)
    async with agent.turn.around_command():
        shell(folder, "rm a")
        while not (await agent.diff()).files:
            await trio.sleep(0.05)
        shell(folder, "echo again > a")
    assert (problems(await agent.undo()), snapshot(folder)) == ({}, before)


async def test_a_store_that_is_no_database_says_how_to_start_afresh(agent, home):
    (home / "checkpoints").mkdir()
    (home / "checkpoints/checkpoints.db").write_text("nonsense" * 1000)
    assert "start afresh" in await agent.turn.problem(None)
    await agent.write("a", "still works")
    assert (await refusal(agent.diff())).problem is Problem.BAD_STORE
