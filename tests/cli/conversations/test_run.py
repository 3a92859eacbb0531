import json
import os
import shlex
import signal
import subprocess
from base64 import b64decode
from pathlib import Path
from threading import Event

import pytest

import narya
from narya.testing import Call, Reply
from tests.cli.conversations.support import Shell
from tests.sessions.support import tasks
from tests.support import NARYA, PATIENCE, wait_until, write_config
from tests.workspace.support import write

READ = Call("read", {"path": "notes.txt"})
ASKED = Call("read", {"path": "notes.asked"})
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.fixture
def hold():
    yield (event := Event())
    event.set()


def last_said(model):
    return model.requests[-1].messages[-1]


def only_session(client, shell):
    [session] = client.sessions(directory=str(shell.directory)).items
    return session


def test_a_script_gets_only_the_final_answer(shell, model, client):
    model.script += [Reply("Let me look.", calls=[READ]), Reply("A void try", fault="cut"), "It is green."]
    (shell.directory / "dot").write_bytes(b64decode(PNG))
    done = shell("run", "Which colour?", "--image", "dot", piped="a piped line")
    assert done.stdout == "It is green.\n"
    call, retry, last = done.stderr.splitlines()
    assert call == '> read {"path": "notes.txt"}'
    assert retry.startswith("Trying again in")
    assert last.startswith(f"session {only_session(client, shell).id[:8]}: ")
    assert "$" in last
    first = model.requests[-1].messages[0]
    assert first.text.endswith("Which colour?\n\na piped line")
    assert len(first.images) == 1


@pytest.mark.parametrize(("options", "code"), [(["--max-steps", "1"], 1), ([], 0)])
def test_the_text_of_an_earlier_step_is_never_taken_for_the_answer(shell, model, options, code):
    model.script += [Reply("Let me look.", calls=[READ]), Reply()]
    assert shell("run", "Hi", *options, code=code).stdout == ""


@pytest.mark.parametrize(("closed", "out"), [(">&-", ""), ("2>&-", "Hello.\n"), ("<&-", "Hello.\n")])
def test_a_closed_stream_does_not_fail_the_command(shell, model, closed, out):
    model.script.append("Hello.")
    with shell.start("run", "Hi", program=["sh", "-c", f'exec "$@" {closed}', "sh", *NARYA]) as process:
        assert process.communicate(timeout=PATIENCE)[0] == out
    assert process.returncode == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs /dev/full")
def test_output_to_a_full_disk_is_an_error_of_one_line(shell, model):
    model.script.append("Hello.")
    with shell.start("run", "Hi", program=["sh", "-c", 'exec "$@" >/dev/full', "sh", *NARYA]) as process:
        assert process.communicate(timeout=PATIENCE)[1] == "narya: No space left on device.\n"
    assert process.returncode == 1


def test_an_open_pipe_that_stays_silent_is_left_out(shell, model):
    model.script.append("Hello.")
    with shell.start("run", "Hi", stdin=subprocess.PIPE) as process:
        assert process.wait(PATIENCE) == 0
        assert "--stdin" in process.stderr.read()


def test_a_pipeline_that_a_person_typed_is_waited_for(shell, model):
    model.script.append("Hello.")
    line = f"set -m; head -1 | {shlex.join(NARYA)} run Hi; exit $?"
    with shell.at_terminal("-c", line, program=["bash"]) as terminal:
        terminal.wait_for("Reading standard input")
        terminal.type("late input\n")
        terminal.ends()
    assert last_said(model).text.endswith("Hi\n\nlate input\n")


def test_a_refused_message_changes_nothing_that_a_later_run_would_meet(shell, model):
    model.script += ["One.", "Two."]
    assert "no session to continue" in shell("run", "-c", "Hi", code=1).stderr
    first = shell.json("run", "First")
    assert "narya providers key keyless" in shell("run", "--model", "keyless/x", "Hi", code=1).stderr
    shell("run", "-c", "--model", "keyless/x", "Hi", code=1)
    second = shell.json("run", "-c", "Second")
    assert (second["sessionId"], second["text"]) == (first["sessionId"], "Two.")


@pytest.mark.parametrize(
    ("args", "advice"), [([" "], "is empty"), (["Hi", "--image", "notes.txt"], "no PNG")]
)
def test_bad_input_starts_no_host(home, shell, args, advice):
    assert advice in Shell(home, shell.directory)("run", *args, code=2).stderr
    assert list(home.iterdir()) == []


def test_with_no_terminal_an_ask_is_denied_at_once(shell, model):
    model.script += [Reply(calls=[ASKED]), "I may not."]
    assert "nobody attends" in shell("run", "Hi").stderr


def test_asks_are_decided_at_the_terminal_or_elsewhere(shell, model, client, hold):
    model.script += [Reply("Wait here", calls=[ASKED], hold=hold), *[Reply(calls=[ASKED])] * 2, "Done."]
    with shell.at_terminal("run", "Hi") as terminal:
        terminal.wait_for("Wait")
        terminal.type("y\n")
        terminal.wait_for("y\n")
        hold.set()
        terminal.wait_for("Allow it?")
        assert '"path": "notes.asked"' in terminal.shown
        listed = shell("permissions").stdout
        assert f"session {only_session(client, shell).id[:8]}" in listed
        assert "It asks because" in listed
        terminal.type("\n")
        terminal.wait_for("Allow it?", times=2)
        client.decide(client.permissions().items[0].id, "allow")
        terminal.wait_for("Allow it?", times=3)
        terminal.type("y\n")
        assert "No longer asked: a person approved it" in terminal.ends()
    results = [each.text for each in model.requests[-1].messages if each.role == "tool"]
    assert ["green" in text for text in results] == [False, True, True]


def test_a_terminal_gets_the_reply_as_it_comes_and_made_safe_and_ctrl_c_interrupts(
    shell, model, client, hold
):
    model.script += [Reply("a\x1b]0;title\x07 b", calls=[READ]), Reply("Begun never", hold=hold)]
    with shell.at_terminal("run", "Hi") as terminal:
        terminal.wait_for("Begun")
        terminal.type("\x03")
        shown = terminal.ends(130)
    assert shown.count("a\\x1b]0;title\\x07 b\n") == 1
    assert "interrupted" in shown
    assert only_session(client, shell).status == "idle"


def test_a_closed_terminal_leaves_the_turn_and_its_ask(shell, model, client):
    model.script += [Reply(calls=[ASKED]), "Done."]
    with shell.at_terminal("run", "Hi") as terminal:
        terminal.wait_for("Allow it?")
        terminal.file.close()
        assert terminal.process.wait(PATIENCE) == 128 + signal.SIGHUP
    [ask] = client.permissions().items
    client.decide(ask.id, "allow")
    wait_until(lambda: only_session(client, shell).status == "idle")
    assert "green" in last_said(model).text


def test_a_detached_turn_runs_until_it_is_interrupted(shell, model, client, hold):
    model.script.append(Reply("Begun never", hold=hold))
    turn = json.loads(shell("run", "--detach", "--json", "Hi").stdout)
    wait_until(lambda: not model.script)
    assert "Interrupted" in shell("sessions", "interrupt", turn["sessionId"][:8]).stdout
    assert client.turn(turn["id"]).status == "interrupted"


def test_run_starts_a_host_and_ends_if_that_dies(home, shell, model, hold):
    write_config(home, {}, **model.config())
    model.script.append(Reply("Begun never", hold=hold))
    with Shell(home, shell.directory).start("run", "Hi") as process:
        wait_until(lambda: not model.script)
        os.kill(narya.Client(home).host().pid, signal.SIGKILL)
        out, err = process.communicate(timeout=PATIENCE)
    assert (process.returncode, out) == (3, "")
    assert "narya run --session" in err


def test_a_new_session_says_once_that_entries_are_withheld_and_a_subagents_words_are_not_the_answer(
    shell, model
):
    write(shell.directory / ".claude/commands/own.md")
    model.script += [
        tasks("Look", agent="explore"),
        Reply("Inner words.", calls=[READ]),
        "Found.",
        "Outer.",
        "More.",
    ]
    with shell.at_terminal("run", "Hi") as terminal:
        shown = terminal.ends()
    assert (shown.count("narya trust"), "explore> read" in shown, "Inner" in shown) == (1, True, False)
    assert "trust" not in shell("run", "-c", "More").stderr
