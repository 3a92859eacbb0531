import subprocess
import sys
import time

import pytest
import trio

from narya.errors import NaryaError, Problem
from narya.home import Home
from narya.workspace.checkpoints import Checkpoints, limits, restoring
from narya.workspace.checkpoints.store import Store
from tests.workspace.checkpoint_support import Agent, agent, folder, kinds, problems, refusal, shell, snapshot

__all__ = ["agent", "folder"]


@pytest.fixture
def other(agent):
    return Agent(agent.checkpoints, agent.folder, "other")


@pytest.mark.parametrize(
    "command",
    [
        "echo A > a; echo KEY=2 > .env; echo new > new.log; echo y > odd*",
        "rm -r src empty a link odd* .gitignore",
        "chmod 600 a; chmod 755 b; chmod 500 src/deep; chmod 700 empty",
        "rm a; mkdir -p a/x; echo y > a/x/y; rm -r src; echo src > src",
        "ln -sfn b link; rm a; ln -s b a; ln -s nowhere dangling",
        "mv src moved; mv b a",
        "ln -f b a",
        "echo a > b; ln -f b a",
        "rm a; sed -i s/b/B/ b; ln b a",
        "echo more >> twin",
        "mkdir -p made/empty; echo x > made/x; chmod 500 made",
        "chmod 500 src; chmod 400 a; cp -p a stamp; chmod 600 a; echo z > a; touch -r stamp a",
        "mkdir gen; echo x > gen/x; echo changed > src/c; printf 'gen/\\nsrc/\\n' >> .gitignore",
        "touch src/CACHEDIR.TAG; rm src/c",
        ": > .gitignore",
    ],
)
async def test_undo_restores_every_byte_and_can_be_undone(agent, folder, command):
    before = snapshot(folder)
    await agent.run(command)
    after = snapshot(folder)
    undone = await agent.undo()
    assert (snapshot(folder), problems(undone)) == (before, {})
    redone = await agent.undo(undone.id)
    assert snapshot(folder) == after != before
    await agent.undo(redone.id)
    assert snapshot(folder) == before
    assert (await refusal(agent.undo())).problem is Problem.NO_CHECKPOINT


async def test_diff_and_a_dry_run_list_the_files_and_touch_none(agent, folder):
    await agent.run("echo A > a; rm b odd*; mkdir -p n/m void; echo x > n/m/x")
    after = snapshot(folder)
    changes, planned = await agent.diff("t1"), await agent.undo(dry_run=True)
    assert kinds(changes) == {
        "a": "changed",
        "b": "deleted",
        "n/m/x": "added",
        "odd\\xff\nname": "deleted",
        "void/": "added",
    }
    assert changes.files[0].diff.endswith("-a\n+A\n")
    assert planned.files[0].diff.endswith("-A\n+a\n")
    assert (planned.id, kinds(planned)["b"], snapshot(folder)) == ("t1", "added", after)


async def test_repeating_undo_walks_back_through_the_turns(agent, folder):
    states = [snapshot(folder)]
    for command in ("echo 1 > a; echo n > n", "echo 2 > a; rm n"):
        await agent.run(command)
        states.append(snapshot(folder))
        agent.next_turn()
    await agent.run("echo same > b; echo b > b")
    assert kinds(await agent.diff()) == {"a": "changed"}
    for state in reversed(states[:-1]):
        await agent.undo()
        assert snapshot(folder) == state
    assert (await agent.diff()).files == []


async def test_a_write_is_covered_outside_the_workspace_and_in_an_ignored_folder(agent, scratch, folder):
    await agent.write("build/old", "new")
    await agent.write(scratch / "far/away/file", "new")
    assert kinds(await agent.undo()) == {f"{scratch}/far/away/file": "deleted", "build/old": "changed"}
    assert (folder / "build/old").read_text() == "old\n"
    assert not (scratch / "far").exists()


async def test_what_the_person_did_between_and_after_calls_is_left_alone(agent, folder):
    await agent.run("echo A > a; mkdir made; echo x > made/x")
    shell(folder, "echo mine > b; echo mine > made/mine")
    await agent.run("echo C > src/c")
    shell(folder, "echo mine > later; echo c > src/c")
    assert kinds(await agent.undo()) == {"a": "changed", "made/x": "deleted"}
    assert {(folder / name).read_text() for name in ("b", "made/mine", "later")} == {"mine\n"}


@pytest.mark.parametrize("second", ["echo again >> made/x", "rm -r made"])
async def test_the_persons_edit_between_two_calls_to_the_same_file_comes_back(agent, folder, second):
    await agent.write("made/x", "first\n")
    shell(folder, "echo mine >> made/x")
    await agent.run(second)
    assert "Somebody else" in problems(await agent.undo())["made/x"]
    assert (folder / "made/x").read_text() == "first\nmine\n"


@pytest.mark.parametrize(
    ("since", "named"),
    [
        ("echo mine > a", "a"),
        ("rm a", "a"),
        ("echo mine > src/c", "src/c"),
        ("echo mine > b/mine", "b"),
        ("mv src ../outside; ln -s ../outside src", "src"),
    ],
)
async def test_a_file_that_changed_since_stops_the_whole_undo(agent, scratch, folder, since, named):
    await agent.run("echo A > a; rm src/c b; mkdir b; echo n > n")
    shell(folder, since)
    before = snapshot(folder), snapshot(scratch / "outside")
    error = await refusal(agent.undo())
    assert (error.problem, error.message.rpartition(": ")[2]) == (Problem.FILES_CHANGED, f"{named}.")
    assert (snapshot(folder), snapshot(scratch / "outside")) == before


async def test_undo_writes_nothing_through_a_link_that_replaced_a_folder(agent, scratch, folder):
    before = snapshot(folder)
    await agent.run("cp -r src ../outside; rm -r src; ln -s ../outside src; echo theirs > src/c")
    outside = snapshot(scratch / "outside")
    await agent.undo()
    assert (snapshot(folder), snapshot(scratch / "outside")) == (before, outside)


async def test_another_sessions_write_or_undo_during_a_command_is_not_the_commands(agent, other, folder):
    await other.write("src/c", "theirs")
    other.next_turn()
    async with agent.turn.around_command():
        shell(folder, "echo A > a")
        await other.undo()
        await other.write("b", "theirs")
        await other.write("new/file", "theirs")
    assert kinds(await agent.undo()) == {"a": "changed"}
    assert kinds(await other.undo()) == {"b": "changed", "new/file": "deleted"}


async def test_a_change_while_two_sessions_ran_commands_is_reported_and_left(agent, other, folder):
    async with agent.turn.around_command():
        shell(folder, "echo A > a")
        await other.run("echo B > b")
        shell(folder, "echo C > src/c")
    assert list(problems(await agent.undo())) == ["b"]
    assert [(folder / name).read_text() for name in ("a", "b", "src/c")] == ["a\n", "B\n", "c\n"]


async def test_calls_of_one_turn_may_overlap(agent, folder):
    before = snapshot(folder)
    async with agent.turn.around_command():
        shell(folder, "echo 1 > a")
        await agent.write("a", "2")
        await agent.run("echo 3 > a; rm b")
        async with trio.open_nursery() as nursery:
            for name in "xyz":
                nursery.start_soon(agent.write, f"new/{name}", name)
        shell(folder, "echo 4 > a")
    assert (problems(await agent.undo()), snapshot(folder)) == ({}, before)


async def test_a_cancelled_command_is_recorded(agent, folder):
    with trio.CancelScope() as scope:
        async with agent.turn.around_command():
            shell(folder, "rm a")
            scope.cancel()
            await trio.sleep_forever()
    assert kinds(await agent.undo()) == {"a": "added"}


async def test_ignored_folders_are_not_covered_but_tracked_files_in_them_are(agent, folder):
    shell(
        folder, "git init -q; echo t > build/tracked; git add -f build/tracked; mkdir v; touch v/pyvenv.cfg"
    )
    git = snapshot(folder / ".git"), (folder / ".git/index").stat().st_mtime_ns
    await agent.run(
        "echo x | tee build/tracked build/old build/new v/x; mkdir node_modules; touch node_modules/x"
    )
    assert kinds(await agent.undo()) == {"build/tracked": "changed"}
    assert (snapshot(folder / ".git"), (folder / ".git/index").stat().st_mtime_ns) == git


@pytest.mark.parametrize(("deleted", "lost"), [("build", "build"), ("src", "src/.git")])
async def test_what_was_deleted_and_never_kept_is_listed_for_its_turn(agent, folder, deleted, lost):
    shell(folder, "git init -q src")
    await agent.run("echo earlier > a")
    agent.next_turn()
    await agent.run(f"rm -rf {deleted}")
    assert list(problems(await agent.undo())) == [lost]
    assert ((folder / "a").read_text(), (folder / "src/c").exists()) == ("earlier\n", True)
    assert kinds(await agent.undo()) == {"a": "changed"}


async def test_a_cache_or_what_the_turn_made_or_the_person_deleted_is_no_loss(agent, folder):
    shell(folder, "mkdir __pycache__")
    await agent.run("mkdir node_modules")
    shell(folder, "rm -r build")
    await agent.run("rmdir node_modules __pycache__")
    assert (await agent.diff()).files == []


async def test_tracked_files_are_known_where_git_is_a_file_as_in_a_worktree(agent, folder):
    shell(folder, "git init -q --separate-git-dir ../git; git add a")
    await agent.run("true")
    shell(folder, "git add -f build/old")
    await agent.run("rm -r build")
    assert kinds(await agent.undo()) == {"build/old": "added"}


async def test_a_folder_that_an_earlier_call_ignored_is_still_covered(agent, folder):
    before = snapshot(folder)
    await agent.run("printf 'gen/\\nsrc/\\n' > .gitignore")
    await agent.run("mkdir gen; echo x > gen/x; rm src/c")
    await agent.undo()
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("command", "reported", "left"),
    [
        ("echo x >> big", ["big"], ["big"]),
        ("mv big big2", ["big", "big2"], ["big2"]),
        ("truncate -s 1G big2; rm big", ["big", "big2"], ["big2"]),
        ("mv build/big big2", ["big2"], ["big", "big2"]),
        ("truncate -s 2G big2; mkfifo big3; chmod 600 big", [], ["big"]),
    ],
)
async def test_a_file_too_large_to_keep_is_reported_and_never_lost(agent, folder, command, reported, left):
    shell(folder, "truncate -s 2G big build/big; touch -d 2001-01-01 big build/big; mkfifo fifo")
    assert "over 20 MB" in await agent.turn.problem(str(folder / "big"))
    await agent.run(command)
    assert list(problems(await agent.diff("t1"))) == list(problems(await agent.undo())) == reported
    assert sorted(path.name for path in folder.glob("big*")) == left


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyError("killed")])
async def test_an_undo_that_is_cut_short_can_be_run_again(agent, folder, monkeypatch, failure):
    before = snapshot(folder)
    await agent.run("echo A > a; rm -r src b; echo s > src; mkdir b; echo n > n")
    after, save_file = snapshot(folder), restoring.save_file

    def failing(path, *arguments, **options):
        if path.endswith("src/deep/d"):
            raise failure
        save_file(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(restoring, "save_file", failing)
        with pytest.raises((NaryaError, KeyError), match=r"d: No space left on device. Nothing was|killed"):
            await agent.undo()
    assert (snapshot(folder) == after) == isinstance(failure, OSError)
    undone = await agent.undo()
    assert snapshot(folder) == before
    await agent.undo(undone.id)
    assert snapshot(folder) == after


KILLED_HOST = """
import os, subprocess, sys, time, trio
from narya.home import Home
from narya.workspace.checkpoints import Checkpoints

async def main(home, folder):
    async with Checkpoints(Home(home), None).for_turn("s", "t1", folder, {}).around_command():
        subprocess.run("echo A > a; rm src/c; echo n > n", shell=True, cwd=folder)
        (beat,) = Home(home).checkpoints.glob("*.running")
        while beat.stat().st_mtime_ns <= os.stat(f"{folder}/n").st_ctime_ns:
            time.sleep(0.01)
        os.kill(os.getpid(), 9)

trio.run(main, *sys.argv[1:])
"""


async def test_a_turn_whose_host_was_killed_is_undone_without_the_persons_later_work(agent, home, folder):
    expected = snapshot(folder)
    assert subprocess.run([sys.executable, "-c", KILLED_HOST, home, folder]).returncode == -9
    shell(folder, "echo mine > b; echo mine > mine; rm src/deep/d")
    expected |= {name: snapshot(folder)[name] for name in ("b", "mine")}
    del expected["src/deep/d"]
    await agent.undo()
    assert snapshot(folder) == expected


async def test_a_damaged_store_gives_an_error_and_touches_nothing(agent, home, folder):
    await agent.run("echo A > a; echo B > b")
    after = snapshot(folder)
    with Store(Home(home)).transaction() as database:
        database.execute("UPDATE contents SET content = x'00' WHERE content = ?", [b"b\n"])
    assert ((await refusal(agent.undo())).problem, snapshot(folder)) == (Problem.BAD_STORE, after)


@pytest.mark.parametrize("limit", ["KEPT_SECONDS", "PRUNED_BYTES"])
async def test_pruning_frees_the_oldest_first(agent, home, folder, monkeypatch, limit):
    await agent.run("head -c 3000000 /dev/urandom > a")
    shell(folder, "echo mine > a")
    agent.next_turn()
    await agent.run("echo B > b")
    store = Store(Home(home))
    with store.transaction() as database:
        database.execute("UPDATE turns SET made = ? WHERE id = 't1'", [time.time() - 7200])
    await agent.checkpoints.prune()
    assert store.size() > 3_000_000
    monkeypatch.setattr(limits, limit, {"KEPT_SECONDS": 3600, "PRUNED_BYTES": 1_000_000}[limit])
    await agent.checkpoints.prune()
    assert sum(path.stat().st_size for path in (home / "checkpoints").iterdir()) < 1_000_000
    assert kinds(await agent.undo()) == {"b": "changed"}
    assert "pruned" in (await refusal(agent.undo())).message
    assert "pruned" in (await refusal(agent.diff("t1"))).message


async def test_what_a_turn_made_unreadable_or_changed_in_a_read_only_folder_comes_back(agent, folder):
    shell(folder, "chmod 400 src/c; chmod 500 src")
    before = snapshot(folder)
    await agent.run("chmod 0 a empty; chmod 700 src; rm -f src/c; echo n > src/n; chmod 500 src")
    assert (problems(await agent.undo()), snapshot(folder)) == ({}, before)


async def test_a_write_that_never_ended_is_reported_and_left(agent, home, folder):
    restarted = Agent(Checkpoints(Home(home), None), folder)
    async with agent.turn.around_write(str(folder / "a")):
        (folder / "a").write_text("whose?")
        assert "host stopped" in problems(await restarted.undo())["a"]
    assert (folder / "a").read_text() == "whose?"
