import mmap
import os
import sys
import time
from pathlib import Path

import pytest

from narya.workspace.checkpoints import heartbeats, pruning
from narya.workspace.checkpoints.scanning import Scan
from narya.workspace.checkpoints.watching import Watch
from narya.workspace.inotify import Inotify
from tests.workspace.checkpoint_support import Agent, agent, folder, kinds, shell, snapshot

__all__ = ["agent", "folder"]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")


@pytest.fixture
def scans(monkeypatch):
    # Otherwise a command that is slow on a busy machine is scanned as it runs.
    monkeypatch.setattr(heartbeats, "_FIRST_SCAN_SECONDS", 3600)
    made, run = [], Scan.run
    monkeypatch.setattr(Scan, "run", lambda scan, deadline: (made.append(scan), run(scan, deadline)))
    return made


async def test_a_whole_scan_begins_and_ends_a_turn_and_follows_a_change_of_folders(agent, scans):
    for command in ("true", "echo new > build/new", "echo more >> src/deep/d; rm a; mv b src/b; ln -s b l"):
        await agent.run(command)
    assert len(scans) == 1
    await agent.run("mkdir src/new")
    await agent.run("echo new > src/new/file")
    assert len(scans) == 2
    assert kinds(await agent.diff()).keys() >= {"a", "b", "l", "src/b", "src/deep/d", "src/new/file"}
    await agent.turn.finish()
    assert len(scans) == 3
    agent.next_turn()
    await agent.run("true")
    assert len(scans) == 4


@pytest.mark.parametrize("scans_between", [False, True])
async def test_a_write_that_gives_no_notice_is_still_the_turns(agent, folder, scans_between):
    await agent.run("ln src/c build/c; echo more >> build/c; rm build/c")
    (folder / "a").write_text("theirs")
    if scans_between:
        (folder / "theirs").mkdir()
        await agent.run("true")
    await agent.turn.finish()
    assert kinds(await agent.undo()) == {"src/c": "changed"}
    assert ((folder / "src/c").read_text(), (folder / "a").read_text()) == ("c\n", "theirs")


async def test_a_write_that_gives_no_notice_outlasts_a_long_pause_in_its_turn(agent, monkeypatch):
    monkeypatch.setattr(pruning, "_IDLE_SECONDS", -1)
    await agent.run("ln src/c build/c; echo more >> build/c; rm build/c")
    await agent.checkpoints.prune()
    await agent.turn.finish()
    assert kinds(await agent.diff()) == {"src/c": "changed"}


async def test_a_persons_write_that_gives_no_notice_is_not_the_turns(agent, folder, scratch):
    with (folder / "b").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        await agent.run("echo more >> a")
        ended, clock = time.time_ns(), scratch / "clock"
        while not clock.exists() or clock.stat().st_ctime_ns <= ended:
            clock.touch()
        mapped[:1] = b"B"
        shell(folder, "ln src/c ../theirs; echo theirs > ../theirs")
        await agent.turn.finish()
    assert kinds(await agent.undo()) == {"a": "changed"}
    assert ((folder / "b").read_text(), (folder / "src/c").read_text()) == ("B\n", "theirs\n")


async def test_a_folder_that_was_written_during_a_command_is_deleted_with_its_files(agent, folder):
    async with agent.turn.around_command():
        await Agent(agent.checkpoints, folder, "other").write("new/file", "theirs")
        shell(folder, "rm -r new")
    assert kinds(await agent.diff()).get("new/file") == "deleted"


async def test_more_changes_than_are_counted_are_all_recorded(agent):
    await agent.run("cd empty; touch $(seq 1100)")
    assert len(kinds(await agent.diff())) == 1100


@pytest.mark.parametrize(
    "command",
    [
        "echo more >> src/deep/d",
        "chmod 600 src/c",
        "mv src/deep empty/",
        "rm -r src",
        "ln -sf b link",
        "echo more >> ../twin",
        "cd ..; mv work moved; cp -a moved work; echo more >> work/a",
        f"""{sys.executable} -c 'import mmap; f = open("a", "r+b"); mmap.mmap(f.fileno(), 0)[0] = 65'""",
    ],
)
async def test_a_change_after_a_quiet_command_is_undone(agent, folder, command):
    shell(folder, "ln twin ../twin")
    before = snapshot(folder)
    await agent.run("true")
    await agent.run(command)
    assert (await agent.undo()).files
    assert snapshot(folder) == before


async def test_a_persons_edit_between_quiet_commands_is_not_the_turns(agent, folder):
    await agent.run("true")
    (folder / "src/deep/d").write_text("theirs")
    await agent.run("echo more >> a")
    assert kinds(await agent.diff()) == {"a": "changed"}


async def test_a_folder_that_is_above_the_workspace_may_be_swapped(agent, folder):
    inner = Agent(agent.checkpoints, folder / "src/deep")
    await inner.run("true")
    await inner.run("cd ../..; mv src old; cp -a old src; echo more >> src/deep/d")
    assert kinds(await inner.diff()) == {"d": "changed"}


async def test_a_folder_that_became_a_virtualenv_is_left_out_from_the_next_command(agent):
    for command in ("mkdir env", "touch env/pyvenv.cfg", "touch env/package"):
        await agent.run(command)
    assert "env/package" not in kinds(await agent.diff())


async def test_a_folder_that_another_turn_left_out_is_still_covered_by_this_turns_rules(agent, folder):
    await agent.run("echo src/ >> .gitignore")
    await Agent(agent.checkpoints, folder, "other").run("true")
    await agent.run("echo more >> src/c")
    assert "src/c" in kinds(await agent.diff())


async def test_with_no_watch_every_command_is_scanned(agent, scans, monkeypatch):
    monkeypatch.setattr(Inotify, "_is_local", lambda *_: False)
    await agent.run("true")
    await agent.run("echo more >> a")
    assert len(scans) == 5
    assert kinds(await agent.diff()) == {"a": "changed"}


def test_reading_the_notices_ends_although_more_keep_coming(folder, monkeypatch):
    watch, mark, names = Watch(Inotify(), str(folder)), Inotify._mark, list("abcdef")
    watch.add(str(folder), folder.stat().st_dev)
    (folder / "first").mkdir()

    def mark_and_change(*notice):
        mark(*notice)
        if names:
            (folder / f"later-{names.pop()}").mkdir()

    monkeypatch.setattr(Inotify, "_mark", mark_and_change)
    assert watch.changed() == {f"{folder}/first"}
    assert watch.changed() == {f"{folder}/first", f"{folder}/later-f"}


async def test_a_change_whose_notice_did_not_fit_in_the_kernels_queue_is_recorded(agent, folder):
    most = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    async with agent.turn.around_command():
        # The kernel merges a notice with the one before it, if they are the same.
        for number in range(most + 1):
            os.utime(folder / "ab"[number % 2])
        (folder / "src/c").write_text("new")
    assert kinds(await agent.diff()) == {"src/c": "changed"}
