"""Ordinary work in a project, with the default settings."""

import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import aclosing
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.sessions.support import bash, calling, contents, git, held, make_repository, open_chat, refused
from tests.support import eventually
from tests.workspace.sandboxing import needs_sandbox
from tests.workspace.support import write

pytestmark = needs_sandbox


@pytest.fixture
def clone(scratch):
    """With a virtualenv that has pytest, and with work that is staged, unstaged, untracked and ignored."""
    origin = scratch / "origin"
    write(origin / ".gitignore", ".venv/\n.env\n__pycache__/\n")
    write(origin / "sums.py", "def add(a, b):\r\n    return a - b\r\n")
    write(origin / "test_sums.py", "from sums import add\n\n\ndef test_add():\n    assert add(2, 2) == 4\n")
    write(origin / "run.sh", "#!/bin/sh\n").chmod(0o755)
    write(origin / "old/notes.md")
    git(scratch / "user", "clone", "-q", str(make_repository(origin)), "clone")
    clone = scratch / "user/clone"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", clone / ".venv"], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": clone / ".venv"}))
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        shutil.copytree(Path(find_spec(name).origin).parent, packages / name)
    shutil.copy(find_spec("py").origin, packages)
    write(clone / "old/notes.md", "staged\n")
    git(clone, "add", "-A")
    write(clone / "old/notes.md", "staged, and then more\n")
    write(clone / "draft.txt", b"untracked \xff")
    write(clone / ".env", "MODE=local\n")
    return clone


async def test_a_session_mends_and_tests_a_clone_unasked_and_undo_restores_every_byte(clone):
    before = contents(clone)
    venv = {
        "PATH": f"{clone}/.venv/bin:{os.defpath}",
        "VIRTUAL_ENV": f"{clone}/.venv",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    tests = bash("python -m pytest -q -p no:cacheprovider && command -v python")
    async with open_chat(clone) as chat:
        found, _, failed, _, _, passed, _, diff = results = await chat.results_of(
            calling("search", pattern="def add"),
            calling("read", path="sums.py"),
            tests,
            calling("edit", path="sums.py", old_string="a - b\n", new_string="a + b\n"),
            calling("write", path="docs/new.md", content="# New\n"),
            tests,
            bash("rm -r old draft.txt && echo MODE=other > .env && chmod -x run.sh && ln -s sums.py link"),
            bash("git diff sums.py"),
            environment=venv,
        )
        assert [result for result in results if result.is_error] == [failed]
        assert "sums.py" in found.text
        assert "1 failed" in failed.text
        assert "1 passed" in passed.text
        assert f"{clone}/.venv/bin/python" in passed.text
        assert "+    return a + b\r" in diff.text
        assert await chat.records("permission") == []

        changed = {file.path: file.kind for file in (await chat.client.diff(chat.id)).files}
        assert changed == {
            **dict.fromkeys((".env", "run.sh", "sums.py"), "changed"),
            **dict.fromkeys(("docs/new.md", "link"), "added"),
            **dict.fromkeys(("draft.txt", "old/notes.md"), "deleted"),
        }
        after = contents(clone)
        undo = await chat.client.undo(chat.id)
        assert contents(clone) == before
        await chat.goes_on()
        assert "The user undid changes to: .env, docs/new.md" in chat.sent_text
        await chat.client.undo(chat.id, undo.id)
        assert contents(clone) == after


async def test_a_turn_that_only_reads_makes_no_checkpoint(chat, project):
    make_repository(project)
    results = await chat.results_of(calling("read", path="notes.txt"), bash("ls && git status -s | wc -l"))
    assert [result.is_error for result in results] == [False, False]
    assert not chat.client.home.checkpoints.exists()
    assert (await chat.client.diff(chat.id)).files == []
    with refused("NRY-1041"):
        await chat.client.undo(chat.id)


async def test_the_model_is_told_of_what_differs_from_a_terminal(chat, project):
    make_repository(project)
    name = f"/tmp/{project.parent.name}-own.txt"
    stash, log, job, waited, refusal, missing = await chat.results_of(
        bash("echo more >> notes.txt; git -C . stash"),
        bash("git log nothing"),
        bash("sleep 1000 >/dev/null 2>&1 &"),
        bash(f"echo 'a & b' > {name} & wait"),
        bash(": > /dev/tcp/127.0.0.1/8765; true"),
        calling("read", path=name),
    )
    assert (".git is read-only" in stash.text, ".git is read-only" in log.text) == (True, False)
    assert ("Background jobs end" in job.text, job.is_error, waited.text) == (True, False, "[No output.]")
    assert "A server ends with the call" in refusal.text
    assert "a /tmp of their own" in missing.text


async def test_undo_leaves_the_work_of_the_person_and_of_other_sessions(chat, project):
    other = await chat.new()
    await chat.results_of(bash("echo mine > mine.txt"))
    await other.results_of(bash("echo theirs > theirs.txt"))
    write(project / "by-hand.txt")
    await chat.client.undo(chat.id)
    assert sorted(contents(project)) == ["by-hand.txt", "notes.txt", "theirs.txt"]
    write(project / "theirs.txt", "edited by hand")
    with refused("NRY-1040", "theirs.txt"):
        await chat.client.undo(other.id)
    assert (project / "theirs.txt").read_text() == "edited by hand"


async def test_undo_waits_for_no_running_turn(chat, project):
    turn_id = await chat.start("Work.", bash("touch made"), reply := held())
    with refused("NRY-1043", "interrupt"):
        await chat.client.undo(chat.id)
    reply.hold.set()
    await chat.end_of(turn_id)
    assert [file.path for file in (await chat.client.undo(chat.id, turn_id, dry_run=True)).files] == ["made"]
    assert (project / "made").exists()


async def test_output_streams_after_the_start_and_an_interrupted_command_can_be_undone(chat, project):
    command = "echo begun > notes.txt; cat copied; sleep 1000"
    variables = {"OPENAI_API_KEY": "made-up-key-0123456789"}
    write(project / "copied", variables["OPENAI_API_KEY"])
    async with aclosing(chat.client.events(session=chat.id, type="tool", last_event_id="0")) as events:
        turn_id = await chat.submit("Work.", bash(command), environment=variables)
        started, output = await anext(events), await anext(events)
    assert (started.type, output.type) == ("tool.started", "tool.output")
    assert (output.data["callId"], output.data["turnId"]) == (started.data["callId"], turn_id)
    assert output.data["text"] == "***"
    await chat.client.interrupt(chat.id)
    assert await chat.records("tool.output") == []
    await chat.client.undo(chat.id)
    assert (project / "notes.txt").read_text() == "Buy milk.\n"


async def test_a_flood_and_files_that_never_end_stall_no_other_session(chat, project):
    other = await chat.new()
    os.mkfifo(project / "fifo")
    with write(project / "huge").open("r+") as huge:
        huge.truncate(2 * 1024**3)
    turn_id = await chat.start("Flood.", bash("touch begun; yes", timeout=600))
    await eventually((project / "begun").exists)
    paths = ("fifo", "huge", "/dev/zero")
    calls = [calling("read", path=path) for path in paths]
    calls += [calling("write", path=path, content="x") for path in paths]
    calls += [calling("edit", path=path, old_string="x", new_string="y") for path in paths]
    assert all(result.is_error for result in await other.results_of(*calls))
    await chat.client.interrupt(chat.id)
    assert (await chat.end_of(turn_id)).status == "interrupted"


async def test_where_no_checkpoint_can_be_made_a_turn_asks_once(chat, project):
    write(chat.client.home.checkpoints, "A file is in the way.")
    turn_id = await chat.submit("Work.", bash("cat notes.txt"), bash("touch a"), bash("touch b"), "Done.")
    ask = await chat.ask()
    assert (ask.command, "cannot be undone" in ask.because) == ("touch a", True)
    await chat.client.decide(ask.id, "allow")
    assert (await chat.end_of(turn_id)).status == "completed"
    [result] = await chat.results_of(calling("write", path="c", content=""))
    assert "cannot be undone" in result.text
    assert sorted(contents(project)) == ["a", "b", "notes.txt"]


async def test_the_config_widens_the_sandbox(project, scratch):
    (scratch / "data").mkdir()
    settings = {"writable": [str(scratch / "data")], "inherit_env": ["DEPLOY_*"]}
    async with open_chat(project, sessions=settings) as chat:
        await chat.results_of(
            bash(f"echo $DEPLOY_TOKEN/$OTHER_TOKEN > {scratch}/data/a"),
            calling("write", path="../data/b", content="b"),
            environment={"DEPLOY_TOKEN": "one", "OTHER_TOKEN": "two"},
        )
    assert [(scratch / "data" / name).read_text() for name in "ab"] == ["one/\n", "b"]


async def test_a_session_in_a_worktree_leaves_the_persons_files_until_it_is_applied(chat, project):
    make_repository(project)
    own = await chat.new(worktree=True, setup="echo ready > made-by-setup")
    session = await own.session()
    assert (session.directory, session.worktree) == (str(project), True)
    results = await own.results_of(
        calling("read", path="made-by-setup"),
        bash("echo Buy tea. > notes.txt && git branch --show-current && git status -s notes.txt"),
        calling("write", path="new.txt", content="new\n"),
    )
    assert not any(result.is_error for result in results)
    assert f"{session.branch}\n M notes.txt" in results[1].text
    assert git(project, "status", "-s") == ""
    fork = own.of(await chat.client.fork_session(own.id))
    [copied, foreign] = await fork.results_of(
        bash("cat new.txt"), calling("read", path=f"{session.worktree_path}/new.txt")
    )
    assert ("new" in copied.text, "is private" in foreign.text) == (True, True)
    await chat.client.apply(own.id)
    assert git(project, "status", "-s") == " M notes.txt\n?? new.txt\n"


async def test_an_unchanged_worktree_goes_with_its_session_and_comes_back(chat, project):
    with refused("NRY-1042", "repository"):
        await chat.new(worktree=True)
    with refused("NRY-1003", "setup"):
        await chat.new(setup="true")
    make_repository(project)
    own = await chat.new(worktree=True)
    session = await chat.client.archive_session(own.id)
    assert not Path(session.worktree_path).exists()
    assert git(project, "branch", "--format=%(refname:short)") == "main\n"
    await chat.client.unarchive_session(own.id)
    assert "milk" in (await own.result_of(calling("read", path="notes.txt"))).text
