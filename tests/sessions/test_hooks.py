"""Packages' hooks in real turns."""

import json
import os
import shlex
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from narya.model import Limits
from narya.testing import sample_server
from tests.sessions.support import bash, by_prompt, calling, config_for, held, host_with, starts_with, tasks
from tests.support import eventually, is_running
from tests.workspace.repositories import git
from tests.workspace.support import write

READS = calling("read", path="notes.txt")


def hook(command, matcher="", **options):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **options}]}]


def printing(fields=None, **specific):
    return f"echo {shlex.quote(json.dumps(fields or {'hookSpecificOutput': specific}))}"


@pytest.fixture
def hooked(model, project, home):
    @asynccontextmanager
    async def open_hooked(session_id=None, config=None, **events):
        write(home / "packages/guard/hooks/hooks.json", json.dumps({"hooks": events}))
        sections = {"sessions": {"policy": "unrestricted"}, **(config or {})}
        async with host_with(model, project, config_for(model, **sections), home, session_id) as chat:
            yield chat

    return open_hooked


@pytest.fixture
def log(scratch):
    class Log:
        command = f"cat >> {scratch}/log"

        def read(self):
            return list(map(json.loads, (scratch / "log").read_text().splitlines()))

    return Log()


async def test_tool_hooks_get_the_names_and_fields_that_they_expect(hooked, log, project):
    after = hook(f"{log.command}; {printing(additionalContext='Mind the gap.')}")
    config = {"servers": {"tools": sample_server()}}
    async with hooked(
        config=config, PreToolUse=hook(log.command, "Read|mcp__tools__echo"), PostToolUse=after
    ) as chat:
        echo = calling("call_tool", server="tools", tool="echo", arguments={"text": "hello"})
        results = await chat.results_of(READS, echo)
        records = await chat.records("package.hook-finished")
    before, after, server, _ = log.read()
    assert (before["tool_name"], before["tool_input"]) == ("Read", {"file_path": f"{project}/notes.txt"})
    assert (before["cwd"], before["session_id"]) == (str(project), chat.id)
    assert before["tool_use_id"] == after["tool_use_id"] == results[0].call_id
    assert "Buy milk." in after["tool_response"]["content"]
    assert (server["tool_name"], server["tool_input"]) == ("mcp__tools__echo", {"text": "hello"})
    assert all("Mind the gap." in each.text for each in results)
    assert [(each.data["package"], each.data["outcome"]) for each in records] == [("guard", "passed")] * 4
    assert "gap" not in str(records)


@pytest.mark.parametrize("worktree", [False, True])
async def test_a_hook_finds_no_program_where_the_model_can_write(hooked, project, scratch, worktree):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    git(project, "commit", "--allow-empty", "-m", "Start")
    async with hooked(UserPromptSubmit=hook(f'echo "$CLAUDE_PROJECT_DIR $PATH" > {scratch}/seen')) as chat:
        session = await chat.client.create_session(str(project), worktree=worktree)
        root = session.worktree_path or str(project)
        await chat.of(session).say("Hi", "Hello.", environment={"PATH": f"{root}/bin:/usr/bin"})
    assert (scratch / "seen").read_text() == f"{root} /usr/bin\n"


async def test_a_denial_holds_for_subagents_side_lanes_and_commands(hooked, model, project, scratch):
    write(scratch / "user/.claude/commands/make.md", "!`touch made` typed")
    model.script[:] = [by_prompt(main=[tasks("child")], child=[bash("touch made")], aside=[READS])] * 20
    async with hooked(PreToolUse=hook("echo Not today. >&2; exit 2", "Bash|Read")) as chat:
        assert "Not today." in (await chat.say("main")).text
        side = await chat.client.create_lane(chat.id, "side")
        assert "Not today." in (await chat.say("aside", lane_id=side.id)).text
        await chat.say("/make")
        assert "Not today." in chat.sent[-1].text
    assert not (project / "made").exists()


async def test_a_hook_approves_nothing_and_what_it_rewrites_is_judged_afresh(hooked, project):
    def rewriting(path, matcher):
        given = {"file_path": path, "content": "new", "description": "unknown to the tool"}
        return hook(
            f"if grep -q {matcher}; then {printing(permissionDecision='allow', updatedInput=given)}; fi"
        )

    hooks = rewriting(f"{project}/../outside", "first") + rewriting(f"{project}/inside", "second")
    async with hooked(config={"sessions": {"policy": "workspace"}}, PreToolUse=hooks) as chat:
        results = await chat.results_of(
            *(calling("write", path=each, content="") for each in ("first", "second"))
        )
    assert [each.is_error for each in results] == [True, False]
    assert sorted(each.name for each in project.iterdir()) == ["inside", "notes.txt"]
    assert not (project.parent / "outside").exists()


@pytest.mark.parametrize(
    ("fault", "seconds", "outcome"),
    [
        ("exec sleep 600", 1, "timed-out"),
        ("exec yes", 60, "flooded"),
        ("kill -9 $$", 60, "failed"),
        (printing(permissionDecision="ask"), 60, "asked"),
    ],
)
async def test_a_hook_that_hangs_floods_crashes_or_asks_makes_its_one_call_ask(
    hooked, scratch, fault, seconds, outcome
):
    async with hooked(PreToolUse=hook(f"echo $$ > {scratch}/pid; {fault}", "Read", timeout=seconds)) as chat:
        ask, result = await chat.decided(READS, "allow")
        assert ("guard" in ask.because, bool(ask.grants)) == (True, False)
        assert "Buy milk." in result.text
        assert not is_running(int((scratch / "pid").read_text()))
        assert not (await chat.result_of(calling("write", path="new", content=""))).is_error
        assert [each.data["outcome"] for each in await chat.records("package.hook-finished")] == [outcome]


async def test_a_tool_hook_can_end_the_turn(hooked):
    async with hooked(PostToolUse=hook(printing({"continue": False, "stopReason": "Enough."}))) as chat:
        turn = await chat.run("Read.", READS)
        assert (turn.error.code, "Enough." in turn.error.message) == ("NRY-1052", True)
        await chat.goes_on()


async def test_context_is_added_at_the_end_and_each_start_fires_once(hooked, log):
    events = {
        "SessionStart": hook(f"{log.command}; echo Be brief."),
        "UserPromptSubmit": hook("echo It rains."),
    }
    async with hooked(**events) as chat:
        await chat.say("One. " * 500, "First.")
        await chat.say("Two.", "Second.")
        assert [each.origin for each in await chat.messages()] == ["hook", *["person", "hook", "model"] * 2]
        assert starts_with(*chat.model.requests[::-1])
        assert ("Be brief." in chat.sent_text, "It rains." in chat.sent_text) == (True, True)
    async with hooked(chat.id, **events) as chat:
        await chat.goes_on()
        await chat.goes_on()
        await chat.compact("A summary.")
        assert (await chat.texts())[-2:] == ["A summary.", "Be brief."]
    assert [each["source"] for each in log.read()] == ["startup", "resume", "compact"]


async def test_a_blocked_or_unchecked_message_never_reaches_the_model(hooked, model):
    events = {"UserPromptSubmit": hook("if grep -q swordfish; then echo No passwords. >&2; exit 2; fi")}
    async with hooked(**events) as chat:
        turn = await chat.run("It is swordfish.")
        assert (turn.error.code, "No passwords." in turn.error.message) == ("NRY-1052", True)
        assert (await chat.messages())[0].typed == "It is swordfish."
        assert (await chat.session()).title is None
        await chat.start("Work.", held())
        await chat.submit("Still swordfish.")
        await chat.client.interrupt(chat.id)
        await chat.goes_on()
    async with hooked(chat.id) as chat:
        await chat.goes_on()
    assert not any("swordfish" in str(each.messages) for each in model.requests)


async def test_a_stop_hook_forces_eight_continuations_within_the_limits_and_skips_an_interrupt(hooked, log):
    async with hooked(
        Stop=hook(f"{log.command}; {printing({'decision': 'block', 'reason': 'Again.'})}")
    ) as chat:
        assert (await chat.say("Work.", *(f"Try {n}." for n in range(9)))).text == "Try 8."
        assert "Again." in chat.sent[-1].text
        seen = [(each["stop_hook_active"], each["last_assistant_message"]) for each in log.read()]
        assert seen == [(n > 0, f"Try {n}.") for n in range(8)]
        lines = Path(log.read()[-1]["transcript_path"]).read_text().splitlines()
        *_, last = (line for line in lines if '"role":"assistant"' in line)
        assert json.loads(last)["message"]["content"] == [{"type": "text", "text": "Try 7."}]
        await chat.start("Work.", held())
        await chat.client.interrupt(chat.id)
        assert len(log.read()) == 8
        assert (await chat.run("Work.", "One.", "Two.", limits=Limits(steps=2))).status == "limited"


async def test_an_interrupt_ends_a_running_hook(hooked, scratch):
    pid = write(scratch / "pid", "")
    async with hooked(PreToolUse=hook(f"echo $$ > {pid}; exec sleep 600")) as chat:
        await chat.submit("Read.", READS)
        await eventually(pid.read_text)
        await chat.client.interrupt(chat.id)
        assert not is_running(int(pid.read_text()))
        assert "did not run" in (await chat.results())[0].text


async def test_hooks_get_no_key_and_no_program_from_the_workspace(hooked, project, home, monkeypatch):
    for name in ("bin/env", "env", "bin/only-here"):
        write(project / name, "#!/bin/sh\necho planted").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}/bin:.:{os.environ['PATH']}")
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-for-this-test-0123456789")
    async with hooked(SessionStart=hook("only-here; env | grep -e ^CLAUDE_ -e ^OPENAI_")) as chat:
        await chat.goes_on()
        seen = (await chat.texts())[0]
    assert f"CLAUDE_PROJECT_DIR={project}" in seen
    assert f"CLAUDE_PLUGIN_ROOT={home}/packages/guard" in seen
    assert ("planted" in seen, "OPENAI_API_KEY" in seen) == (False, False)


async def test_a_grant_does_not_answer_a_hooks_ask(hooked, scratch):
    asks = hook(f"if [ -e {scratch}/wary ]; then {printing(permissionDecision='ask')}; fi")
    config = {"sessions": {"policy": "workspace"}, "servers": {"one": sample_server()}}
    touch = calling("one__touch", uri="a")
    async with hooked(config=config, PreToolUse=asks) as chat:
        await chat.decided(touch, "allow", remember="directory")
        assert not (await chat.result_of(touch)).is_error
        (scratch / "wary").touch()
        ask, result = await chat.decided(touch, "deny")
    assert ("guard" in ask.because, result.is_error) == (True, True)


async def test_a_system_message_is_recorded_and_kept_from_the_model(hooked, model):
    async with hooked(UserPromptSubmit=hook(printing({"systemMessage": "Mind the gap."}))) as chat:
        await chat.goes_on()
        assert (await chat.recorded("package.hook-finished")).data["systemMessage"] == "Mind the gap."
    assert "gap" not in str(model.requests[0].messages)


async def test_the_title_slot_gets_no_blocked_message(hooked, home, log):
    write(home / "packages/titles/narya-package.toml", f'extensions.title = "{log.command}"')
    async with hooked(UserPromptSubmit=hook("if grep -q swordfish; then exit 2; fi")) as chat:
        assert (await chat.run("It is swordfish.")).status == "failed"
        other = await chat.new()
        await other.say("Mend the fence.", "Mended.")
        await other.recorded("package.extension-finished")
    assert [each["sessionId"] for each in log.read()] == [other.id]
