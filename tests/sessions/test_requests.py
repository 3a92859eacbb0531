"""What a model is sent, and that each request starts with the one before."""

import json
from itertools import pairwise

import pytest

from narya.sessions import transcript
from narya.testing import Reply, sample_server
from tests.sessions.support import WIRES, calling, config_for, host_with, open_chat, starts_with
from tests.workspace.support import write


@pytest.mark.parametrize("api", WIRES)
async def test_over_200_steps_each_request_starts_with_the_one_before(project, api):
    async with open_chat(project, api=api, facts={"context_window": 10**6}) as chat:
        for turn in range(4):
            steps = [calling("read", path=f"{turn}-{step}") for step in range(50)]
            last = await chat.say(f"Turn {turn}.", *steps, Reply(reasoning="Enough.", text="Done."))
    assert len(chat.model.requests) == 204
    assert all(starts_with(later, earlier) for earlier, later in pairwise(chat.model.requests))
    assert last.usage.cache_read_tokens > 0.95 * last.usage.input_tokens


async def test_our_instructions_and_built_in_tools_are_short(chat):
    write(chat.client.home.path / "skills/one/SKILL.md")
    await chat.goes_on()
    (request,) = chat.model.requests
    assert " ".join(request.tools) == "bash edit intercom monitor read search skill task write"
    assert len(request.instructions) + len(json.dumps(list(request.tools.values()))) < 5000


async def test_the_date_is_in_a_message_so_a_new_day_keeps_the_cache(chat, monkeypatch):
    for day in ("Monday", "Monday", "Tuesday"):
        monkeypatch.setattr(transcript, "today", lambda day=day: f"Today is {day}.")
        await chat.goes_on()
    said = [each.text for each in chat.sent if each.role == "user"]
    assert said == ["Today is Monday.\n\nGo on.", "Go on.", "Today is Tuesday.\n\nGo on."]
    assert starts_with(chat.model.requests[2], chat.model.requests[0])


async def test_another_host_with_its_servers_in_another_order_sends_the_same_start(project, model, home):
    servers, session_id = [("b", sample_server()), ("a", sample_server())], None
    for order in (servers, servers[::-1]):
        config = config_for(model, "anthropic", servers=dict(order))
        async with host_with(model, project, config, home, session_id) as chat:
            await chat.say("Echo.", Reply(reasoning="So.", calls=calling("a__echo", text="x").calls), "Done.")
            session_id = chat.id
    assert {"a__echo", "b__echo"} <= model.requests[0].tools.keys()
    assert starts_with(model.requests[2], model.requests[1])
    assert model.requests[2].messages[1].reasoning


async def test_agents_md_is_read_from_the_root_down_and_an_edit_counts_from_the_next_turn(chat, project):
    (project / ".git").mkdir()
    (project / "part").mkdir()
    (project / "AGENTS.md").write_text("Root rule.")
    (project / "part/CLAUDE.md").write_text("Part rule.")
    part = chat.of(await chat.client.create_session(str(project / "part")))

    def edit(_):
        (project / "AGENTS.md").write_text("New rule.")
        return calling("read", path=".")

    await part.say("One.", edit, "Done.")
    await part.goes_on()
    first, second, third = (each.instructions for each in chat.model.requests)
    assert first.index("Root rule.") < first.index("Part rule.")
    assert second == first
    assert third == first.replace("Root rule.", "New rule.")


async def test_a_session_changes_provider_between_turns(project, model):
    config = {"providers": {api: model.provider(api) for api in WIRES[1:3]}}
    config["providers"] |= {"one": model.provider("anthropic"), "two": model.provider("gemini")}
    async with host_with(model, project, config) as chat:
        for name in [*config["providers"]] * 2:
            await chat.client.update_session(chat.id, model=f"{name}/sample")
            await chat.say("Read.", Reply(reasoning="So.", calls=calling("read", path=".").calls), "Read.")
    assert {each.api for each in model.requests} == set(WIRES)
    assert len(chat.sent) == 8 * 4 - 1
