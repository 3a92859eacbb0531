"""The official client library, against the real command."""

import asyncio
import json
import os
import signal
import subprocess
from functools import wraps

import acp
import pytest
from acp import schema

from narya.errors import NoHostError
from narya.testing import Reply, http_sample_server, sample_server
from tests.acp.support import COMMAND, Thread, open_editor, selected, text_in, until
from tests.sessions.support import PNG, bash, calling, held, tasks
from tests.support import is_running
from tests.workspace.support import write


def on_asyncio(test):
    @wraps(test)
    def run(shared, **fixtures):
        shared.run(test(shared, **fixtures))

    return run


def write_outside(name="outside.txt"):
    return calling("write", path=f"../{name}", content="Out.\n")


@on_asyncio
async def test_a_reply_and_its_reasoning_stream_once_with_the_usage_and_the_title(shared, thread):
    reply = held("Half and the rest 🙂.")
    shared.model.script.append(Reply(text=reply.text, reasoning="Let me think.", hold=reply.hold))
    turn = thread.start("Hello there")
    await until(thread.text)
    assert thread.text().strip() == "Half"
    reply.hold.set()
    assert await turn == "end_turn"
    assert (thread.text(), thread.text("agent_thought_chunk")) == (reply.text, "Let me think.")
    assert thread.of("user_message_chunk") == []
    usage, session = thread.of("usage_update")[-1], shared.client.session(thread.id)
    assert (usage.used, usage.size, usage.cost.amount) == (
        session.context.tokens,
        200_000,
        session.usage.cost,
    )
    assert thread.of("session_info_update")[-1].title == "Hello there"


@on_asyncio
async def test_a_retry_says_that_the_text_before_it_is_void(shared, thread):
    shared.model.script += [Reply(text="First try fails", fault="cut"), "Second try."]
    assert await thread.say("Hello") == "end_turn"
    before, _, after = thread.text().partition("**Narya:** Trying again")
    assert ("is void" in after) == bool(before.strip())
    assert after.endswith("\n\nSecond try.")


@on_asyncio
async def test_a_prompt_carries_images_resources_and_links(shared, thread):
    shared.model.script.append("Seen.")
    embedded = schema.EmbeddedResourceContentBlock(
        resource=schema.TextResourceContents(uri="file:///a/unsaved.py", text="x = '```'")
    )
    link = schema.ResourceContentBlock(name="b c.py", uri="file:///a/b%20c.py")
    await thread.say(
        "Compare ", embedded, " with", link, schema.ImageContentBlock(data=PNG, mime_type="image/png")
    )
    sent = shared.model.requests[-1].messages[-1]
    assert sent.text.endswith("Compare /a/unsaved.py with /a/b c.py\n\n/a/unsaved.py:\n````\nx = '```'\n````")
    assert len(sent.images) == 1
    assert not shared.editor.greeting.agent_capabilities.prompt_capabilities.audio
    with pytest.raises(acp.RequestError, match="only text and images"):
        await thread.say(schema.AudioContentBlock(data="AAAA", mime_type="audio/wav"))


@on_asyncio
async def test_calls_have_kinds_locations_and_diffs_and_undo_puts_them_back(shared, thread, project):
    edit = calling("edit", path="notes.txt", old_string="milk", new_string="tea")
    shared.model.script += [calling("read", path="notes.txt"), edit, calling("read", path="no.txt"), "Done."]
    await thread.say("Work")
    read, edited, missing = thread.calls()
    assert (read.kind, read.title, read.status) == ("read", "read notes.txt", "completed")
    assert "Buy milk." in text_in(read.content)
    assert (edited.kind, edited.locations[0].path) == ("edit", str(project / "notes.txt")), edited
    assert [(each.old_text, each.new_text) for each in edited.content] == [("Buy milk.\n", "Buy tea.\n")]
    assert missing.status == "failed"
    await thread.say("/undo")
    assert (project / "notes.txt").read_text() == "Buy milk.\n"
    assert "Put back 1 file." in thread.text()


@on_asyncio
async def test_a_command_has_the_editors_variables_and_live_output_and_can_be_cancelled(shared, thread):
    await thread.agent.set_session_mode(session_id=thread.id, mode_id="unrestricted")
    shared.model.script.append(bash("echo got-$FROM_THE_EDITOR; sleep 60"))
    turn = thread.start("Run")
    await until(lambda: [each for each in thread.calls() if "got-yes" in text_in(each.content)])
    assert [(each.kind, each.status) for each in thread.calls()] == [("execute", "in_progress")]
    await thread.agent.cancel(session_id=thread.id)
    assert await turn == "cancelled"
    assert thread.calls()[0].status == "failed"


@on_asyncio
async def test_a_cancel_right_after_a_prompt_and_a_withdrawn_prompt_both_end_the_turn(shared, thread):
    shared.model.script += [held(), held()]
    turn = thread.start("One")
    await asyncio.sleep(0)
    await thread.agent.cancel(session_id=thread.id)
    assert await turn == "cancelled"
    turn = thread.start("Two")
    await until(lambda: shared.client.session(thread.id).status == "running")
    turn.cancel()
    await until(lambda: shared.client.session(thread.id).status == "idle")


@on_asyncio
async def test_a_subagents_calls_are_shown_and_its_words_are_the_tasks_result(shared, thread):
    shared.model.script += [tasks("Look", agent="code"), calling("read", path="notes.txt"), "Milk.", "Done."]
    await thread.say("Delegate")
    task, read = thread.calls()
    assert (read.title, read.status) == ("code: read notes.txt", "completed")
    assert "Milk." in text_in(task.content)
    assert thread.text() == "Done."


@pytest.mark.parametrize("option", ["once", "session", "directory"])
@on_asyncio
async def test_an_ask_shows_the_diff_and_is_remembered_as_chosen(shared, thread, project, option):
    shared.model.script += [write_outside(), "Done."]
    turn = thread.start("Write")
    ask = await thread.ask()
    assert ask.options == ["once", "session", "directory", "no"]
    assert (ask.call.content[0].old_text, ask.call.content[0].new_text) == (None, "Out.\n")
    ask.answer.set_result(selected(option))
    assert await turn == "end_turn"
    assert (project.parent / "outside.txt").read_text() == "Out.\n"
    grants = [each.remember for each in shared.client.all_grants() if each.directory == str(project)]
    assert grants == ([] if option == "once" else [option])


@pytest.mark.parametrize(
    "answer",
    [
        selected("no"),
        selected("never-offered"),
        schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled")),
        {"outcome": "allow"},
        acp.RequestError.internal_error(),
    ],
)
@on_asyncio
async def test_no_other_answer_approves_a_command(shared, thread, project, answer):
    command = "echo '```'\ntouch made.txt"
    shared.model.script += [bash(command, unsandboxed=True), "Done."]
    turn = thread.start("Run")
    ask = await thread.ask()
    assert f"````\n{command}\n````" in text_in(ask.call.content)
    (ask.answer.set_exception if isinstance(answer, Exception) else ask.answer.set_result)(answer)
    assert await turn == "end_turn"
    assert thread.calls()[0].status == "failed"
    assert not (project / "made.txt").exists()


@on_asyncio
async def test_an_ask_hides_nothing_and_is_withdrawn_when_decided_elsewhere(shared, thread):
    shared.model.script += [bash("echo \x1b[8m\u202e", unsandboxed=True), "Done."]
    turn = thread.start("Run")
    ask = await thread.ask()
    assert r"echo \u001b[8m\u202e" in text_in(ask.call.content)
    [waiting] = [each for each in shared.client.all_permissions() if each.session_id == thread.id]
    shared.client.decide(waiting.id, "deny")
    assert await turn == "end_turn"
    await until(ask.answer.cancelled)


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ([Reply(text="Cut", stop="length")], "max_tokens"),
        ([Reply(text="No.", stop="refusal")], "refusal"),
        ([calling("read", path="notes.txt")] * 8, "max_turn_requests"),
    ],
)
@on_asyncio
async def test_a_turn_says_why_it_stopped(shared, thread, script, reason):
    shared.model.script += script
    assert await thread.say("Go") == reason
    assert "**Narya:**" in thread.text()


@on_asyncio
async def test_a_limit_on_tokens_is_told_from_one_on_requests(shared, project):
    config = shared.client.home.config
    written = config.read_text()
    config.write_text(written.replace("[sessions]\n", "[sessions]\nlimits = { tokens = 10 }\n"))
    try:
        assert await (await shared.editor.new(project)).say("Go") == "max_tokens"
    finally:
        config.write_text(written)


@on_asyncio
async def test_a_prompt_that_fails_after_a_cancel_is_answered_as_cancelled(shared, thread):
    shared.client.archive_session(thread.id)
    with pytest.raises(acp.RequestError, match="archived"):
        await thread.say("Go")
    # The host is paused, so that the prompt cannot fail before the cancel has been read.
    os.kill(pid := shared.client.host().pid, signal.SIGSTOP)
    try:
        turn = thread.start("Go")
        await thread.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        await thread.agent.cancel(session_id=thread.id)
        await thread.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert await turn == "cancelled"


@on_asyncio
async def test_resuming_replays_nothing_and_still_puts_a_subagents_ask(shared, thread, project):
    shared.model.script += [tasks("Write", agent="code"), write_outside(), "Written.", "Done."]
    turn = thread.start("Delegate")
    await thread.ask()
    async with open_editor(shared.home) as second:
        resumed = second.threads[thread.id] = Thread(second.agent, thread.id)
        await second.agent.resume_session(session_id=thread.id, cwd=str(project))
        ask = await resumed.ask()
        assert resumed.of("tool_call") == []
        ask.answer.set_result(selected("once"))
        assert await turn == "end_turn"


@on_asyncio
async def test_planning_keeps_the_policy_and_a_wider_mode_is_announced(shared, thread):
    async def choose(mode):
        await thread.agent.set_config_option(config_id="mode", session_id=thread.id, value=mode)
        await until(
            lambda: [each.current_mode_id for each in thread.of("current_mode_update")][-1:] == [mode]
        )
        session = shared.client.session(thread.id)
        return session.agent, session.policy

    assert thread.opened.modes.current_mode_id == "workspace"
    assert await choose("read-only") == ("code", "read-only")
    assert await choose("plan") == ("plan", "read-only")
    assert thread.text() == ""
    assert await choose("workspace") == ("code", "workspace")
    assert "is `workspace`, and not `read-only`" in thread.text()
    with pytest.raises(acp.RequestError, match="expected one of"):
        await choose("anything")


@on_asyncio
async def test_a_model_can_be_chosen_and_a_missing_key_or_a_failure_is_explained(shared, thread):
    await until(lambda: thread.of("config_option_update"))
    await thread.agent.set_config_option(config_id="model", session_id=thread.id, value="anthropic/sample")
    with pytest.raises(acp.RequestError, match="narya providers key anthropic"):
        await thread.say("Hello")
    await until(lambda: len(thread.of("config_option_update")[-1].config_options[1].options) == 2)
    await thread.agent.set_config_option(config_id="model", session_id=thread.id, value="ollama/other")
    shared.model.script.append(Reply(fault=400, message="Not today"))
    with pytest.raises(acp.RequestError, match="Not today"):
        await thread.say("Hello")
    assert shared.model.requests[-1].model == "other"


@on_asyncio
async def test_commands_come_from_the_ladder_once_trusted_which_is_said_once(shared, thread, project):
    def names():
        return {
            each.name
            for update in thread.of("available_commands_update")[-1:]
            for each in update.available_commands
        }

    write(project / ".claude/commands/greet.md", "Greet $ARGUMENTS warmly.")
    shared.model.script += ["One. " * 2000, "Two.", "Three.", "Hello, Ann.", "A summary."]
    await thread.say("One")
    await thread.say("Two")
    assert thread.text().count(f"narya trust {project}") == 1
    assert {"compact", "undo", "greet"} & await until(names) == {"compact", "undo"}
    shared.client.set_trust(str(project), True)
    await thread.say("Three")
    await until(lambda: "greet" in names())
    await thread.say("/greet Ann")
    assert shared.model.requests[-1].messages[-1].text.endswith("Greet Ann warmly.")
    assert await thread.say("/compact") == "end_turn"
    assert "Compacted" in thread.text()
    assert "A summary." not in thread.text()
    assert (await shared.editor.load(project, thread.id)).text(
        "user_message_chunk"
    ) == "OneTwoThree/greet Ann"


@on_asyncio
async def test_the_editors_servers_are_the_models(shared, project):
    entry, env = sample_server(), [schema.EnvVariable(name="GIVEN", value="${as is}")]
    with http_sample_server() as remote:
        servers = [
            schema.McpServerStdio(name="local", command=entry["command"], args=entry["args"], env=env),
            schema.HttpMcpServer(name="remote", url=remote.url, headers=[], type="http"),
        ]
        thread = await shared.editor.new(project, servers)
        shared.model.script[:] = [calling("local__about"), calling("remote__about"), "Done."]
        await thread.say("Call them")
    local, other = (
        json.loads(each.text) for each in shared.model.requests[-1].messages if each.role == "tool"
    )
    assert (local["env"]["GIVEN"], other["pid"]) == ("${as is}", remote.pid)


@on_asyncio
async def test_a_turn_that_another_client_starts_is_shown(shared, thread):
    shared.model.script.append("From the model.")
    shared.client.run(thread.id, "From a terminal.")
    await until(lambda: thread.text() == "From the model.")
    assert thread.text("user_message_chunk") == "From a terminal."


@on_asyncio
async def test_a_turn_outlives_its_editor_and_is_listed_and_loaded_with_its_ask(shared, project):
    shared.model.script[:] = [calling("read", path="notes.txt"), "Milk.", write_outside(), "Written."]
    async with open_editor(shared.home) as first:
        left = await first.new(project)
        await left.say("Read.")
        turn = left.start("Write.")
        await left.ask()
    await asyncio.gather(turn, return_exceptions=True)
    assert first.process.returncode == 0

    [listed] = (await shared.editor.agent.list_sessions(cwd=str(project))).sessions
    with pytest.raises(acp.RequestError, match="open that folder"):
        await shared.editor.load(project.parent, listed.session_id)
    thread = await shared.editor.load(project, listed.session_id)
    assert (listed.title, thread.text("user_message_chunk"), thread.text()) == (
        "Read.",
        "Read.Write.",
        "Milk.",
    )
    assert [each.status for each in thread.calls()] == ["completed", "pending"]
    (await thread.ask()).answer.set_result(selected("once"))
    await until(lambda: thread.text() == "Milk.Written.")

    await thread.agent.close_session(session_id=thread.id)
    with pytest.raises(acp.RequestError, match="not open"):
        await thread.say("More.")
    await thread.agent.resume_session(session_id=thread.id, cwd=str(project))
    shared.model.script.append("More.")
    await thread.say("More.")
    assert thread.text() == "Milk.Written.More."


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@on_asyncio
async def test_a_stop_or_a_crash_of_the_host_is_outlived(shared, thread, number):
    shared.model.script += ["Before.", write_outside(), "After."]
    await thread.say("One")
    turn = thread.start("Two")
    ask = await thread.ask()
    os.kill(pid := shared.client.host().pid, number)
    assert await turn == "cancelled"
    await until(ask.answer.cancelled)
    await until(lambda: not is_running(pid))
    with pytest.raises(NoHostError):
        shared.client.host()
    shared.model.script[:] = ["After."]
    assert await thread.say("Three") == "end_turn"
    assert [thread.text().count(each) for each in ("Before.", "The host stopped", "After.")] == [1, 1, 1]
    assert [each.status for each in thread.calls()] == ["failed"]


@on_asyncio
async def test_with_no_model_a_prompt_says_how_to_choose_one(shared, project):
    config = shared.client.home.config
    written = config.read_text()
    config.write_text(written.replace('model = "ollama/sample"', ""))
    try:
        thread = await shared.editor.new(project)
        with pytest.raises(acp.RequestError, match="narya models --default"):
            await thread.say("Hello")
    finally:
        config.write_text(written)


def test_with_no_editor_it_says_what_to_use(home):
    result = subprocess.run(
        [*COMMAND, "--home", home], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert "narya chat" in result.stderr
