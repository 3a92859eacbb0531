"""Subagents: side by side, inside their parent's rights and limits, and visible on their session."""

import os
import signal
import threading

import pytest

from narya._util import limits
from narya.errors import NaryaError
from narya.model import Limits
from narya.testing import ModelUsage, Reply, sample_model, sample_server
from tests.sessions.support import PRICED, bash, by_prompt, calling, held, open_chat, refused, tasks
from tests.support import background_host, eventually, is_running, run_narya, wait_until
from tests.workspace.sandboxing import needs_sandbox
from tests.workspace.support import write

OUTSIDE = calling("write", path="../outside", content="")


def agent_file(scratch, name, keys):
    write(
        scratch / f"user/.claude/agents/{name}.md",
        f"---\nname: {name}\ndescription: For a test\n{keys}\n---\nBe {name}.",
    )


async def lanes_with(chat, *statuses):
    async def match():
        lanes = await chat.lanes()
        return [lane.status for lane in lanes] == list(statuses) and lanes

    return await eventually(match)


async def test_subagents_run_side_by_side_with_fresh_contexts_and_one_that_fails_costs_the_others_nothing(
    project,
):
    slow = held("Slow and sure.")
    script = by_prompt(
        go=[tasks("slow", "reader", "broken")],
        slow=[slow],
        reader=[calling("read", path="notes.txt")],
        broken=[Reply(fault=400, message="No.")],
    )
    async with open_chat(project, script) as chat:
        turn_id = await chat.submit("A secret, and go")
        main, *subagents = await lanes_with(chat, "running", "running", "completed", "failed")
        assert len(await chat.results()) == 2
        slow.hold.set()
        turn = await chat.end_of(turn_id)
        assert all(words in turn.text for words in ("Slow and sure.", "Buy milk.", "ended as failed"))
        assert {(each.kind, each.parent_id, each.agent) for each in subagents} == {
            ("subagent", main.id, "code")
        }
        assert sum("A secret" in request.messages[0].text for request in chat.model.requests) == 2
        assert [each.origin for each in await chat.messages(subagents[1].id)] == [
            "parent",
            "model",
            "tool",
            "model",
        ]

        lanes = await chat.lanes()
        assert all(lane.usage.input_tokens for lane in lanes[:3])
        assert (
            sum((lane.usage for lane in lanes[1:]), lanes[0].usage)
            == turn.usage
            == (await chat.session()).usage
        )
        finished = [
            (each.data["laneId"], each.data["turnId"], each.data["status"])
            for each in await chat.records("lane.finished")
        ]
        assert sorted(finished) == sorted((lane.id, turn_id, lane.status) for lane in lanes[1:])
        assert len(await chat.records("turn.finished")) == 1
        with refused("NRY-1003", "laneId"):
            await chat.submit("Hello.", lane_id=subagents[0].id)


@pytest.mark.parametrize("session", [{"policy": "read-only"}, {"agent": "plan"}])
async def test_a_read_only_planner_cannot_have_a_descendant_edit(project, scratch, session):
    agent_file(scratch, "bold", "permissionMode: bypassPermissions\npolicy: unrestricted\ntools: Write, Task")
    script = by_prompt(
        go=[tasks("child")],
        child=[tasks("edit", agent="bold")],
        edit=[calling("write", path="new", content="")],
    )
    async with open_chat(project, script, sessions={"policy": "unrestricted"}) as chat:
        planner = await chat.new(**session)
        await planner.say("go")
        [result] = await planner.results((await planner.lanes())[2].id)
        assert result.is_error
    assert not (project / "new").exists()


async def test_a_subagent_has_only_the_tools_that_it_and_each_ancestor_have(project, scratch):
    agent_file(scratch, "narrow", "tools: Read, Task, Bash(ls:*), mcp__sample__echo")
    calls = [calling("write", path="new", content=""), bash("ls; touch new"), bash("ls")]
    calls += [
        calling("call_tool", server="sample", tool=tool, arguments={"text": "echoed"})
        for tool in ("mirror", "echo")
    ]
    script = by_prompt(go=[tasks("child", agent="narrow")], child=[tasks("grandchild")], grandchild=calls)
    async with open_chat(
        project, script, servers={"sample": sample_server()}, sessions={"policy": "unrestricted"}
    ) as chat:
        await chat.say("go")
        results = await chat.results((await chat.lanes())[-1].id)
        assert [result.is_error for result in results] == [True, True, False, True, False]
        offered = next(each.tools for each in chat.model.requests if "grandchild" in each.messages[0].text)
        assert {name for name in offered if "tool" not in name} == {"read", "task", "bash", "sample__echo"}
    assert not (project / "new").exists()


async def test_a_grandchilds_ask_shows_on_its_session_and_a_narrowed_policy_reaches_it(project, scratch):
    script = by_prompt(
        go=[tasks("child")],
        child=[tasks("grandchild")],
        grandchild=[OUTSIDE, calling("write", path="new", content="")],
    )
    async with open_chat(project, script) as chat:
        turn_id = await chat.submit("go")
        ask = await chat.ask()
        lanes = await lanes_with(chat, "waiting", "waiting", "waiting")
        assert (ask.session_id, ask.lane_id, ask.turn_id) == (chat.id, lanes[2].id, turn_id)
        assert (await chat.session()).status == (await chat.client.turn(turn_id)).status == "waiting"
        await chat.client.update_session(chat.id, policy="read-only")
        await chat.client.decide(ask.id, "allow")
        assert (await chat.end_of(turn_id)).status == "completed"
    assert ((scratch / "outside").exists(), (project / "new").exists()) == (True, False)


async def test_an_interrupt_reaches_one_subagent_or_all_of_them(project):
    script = by_prompt(go=[tasks("child", "asks")], child=[tasks("stuck")], stuck=[held()], asks=[OUTSIDE])
    async with open_chat(project, script) as chat:
        turn_id = await chat.submit("go")
        lanes = await lanes_with(chat, "waiting", "running", "waiting", "running")
        await chat.client.interrupt(chat.id, lanes[2].id)
        await lanes_with(chat, "running", "running", "interrupted", "running")
        assert (await chat.client.permissions()).items == []
        assert "did not run" in (await chat.results(lanes[2].id))[0].text
        await chat.client.interrupt(chat.id)
        assert (await chat.end_of(turn_id)).status == "interrupted"
        assert [lane.status for lane in await chat.lanes()] == ["idle", *["interrupted"] * 3]
        await chat.say("again")


@needs_sandbox
async def test_undo_covers_what_subagents_changed(project):
    script = by_prompt(
        go=[tasks("one", "two")], one=[bash("touch one")], two=[calling("write", path="two", content="")]
    )
    async with open_chat(project, script) as chat:
        await chat.say("go")
        assert [file.path for file in (await chat.client.undo(chat.id)).files] == ["one", "two"]
    assert [path.name for path in project.iterdir()] == ["notes.txt"]


async def test_depth_width_and_count_are_refused_by_name(project, monkeypatch):
    hold = threading.Event()
    script = by_prompt(
        deep=[tasks("deep")],
        wide=[tasks(*["waits"] * 9)],
        waits=[Reply("Done now.", hold=hold)],
        many=[tasks("a", "b"), tasks("c")],
    )
    async with open_chat(project, script) as chat:
        assert "limit of 3 levels" in (await chat.say("deep")).text
        assert len(await chat.lanes()) == 4
        wide = await chat.new()
        turn_id = await wide.submit("wide")
        assert "limit of 8 subagents at once" in (await eventually(wide.results))[0].text
        hold.set()
        assert (await wide.end_of(turn_id)).text.count("Done now.") == 8
        monkeypatch.setattr(limits, "SUBAGENTS_A_TURN", 2)
        assert "limit of 2 subagents" in (await chat.say("many")).text


@pytest.mark.parametrize("limit", [{"cost": 10}, {"cost": 2.5}, {"tokens": 100_000}, {"steps": 12}])
async def test_a_tree_of_subagents_that_spends_all_that_it_is_let_stays_inside_one_limit(project, limit):
    def spend(request):
        usage = ModelUsage(input_tokens=100, output_tokens=min(request.max_output, 5000))
        return Reply(calls=tasks(*(f"{len(request.messages)} {each}" for each in "abc")).calls, usage=usage)

    async with open_chat(project, spend, facts=PRICED) as chat:
        turn = await chat.run("go", limits=Limits(**limit))
        assert turn.status == "limited"
        spent = {
            "cost": turn.usage.cost,
            "tokens": turn.usage.input_tokens + turn.usage.output_tokens,
            "steps": len(chat.model.requests),
        }
        [(name, most)] = limit.items()
        assert most / 2 < spent[name] <= most


async def test_an_agents_own_step_limit_and_model_hold_for_its_lane(project, scratch):
    agent_file(scratch, "brief", "maxTurns: 1\nmodel: sample/small")
    agent_file(scratch, "foreign", "model: opus")
    script = by_prompt(
        go=[tasks("reads", agent="brief"), tasks("x", agent="foreign"), tasks("x", agent="brif")],
        reads=[calling("read", path=".")],
    )
    async with open_chat(project, script) as chat:
        await chat.say("go")
        brief, _, missing = await chat.results()
        assert ("limit of 1 steps" in brief.text, 'did you mean "brief"' in missing.text) == (True, True)
        used = [(each.model, "Be brief." in each.instructions) for each in chat.model.requests]
        assert used[:4] == [("sample", False), ("small", True), ("sample", False), ("sample", False)]


def test_a_crash_keeps_the_results_of_subagents_that_had_finished(home, project):
    with sample_model(by_prompt(go=[tasks("quick", "stuck")], quick=["Found it."], stuck=[held()])) as model:
        with background_host(
            home, {}, **{"providers.sample": model.provider(), "sessions": {"model": "sample/sample"}}
        ) as client:
            session = client.create_session(str(project)).id
            client.submit_message(session, "go")
            wait_until(
                lambda: (
                    [lane.status for lane in client.lanes(session).items]
                    == ["running", "completed", "running"]
                )
            )
            os.kill(pid := client.host().pid, signal.SIGKILL)
            wait_until(lambda: not is_running(pid))
            run_narya(home, "start")
            assert [lane.status for lane in client.lanes(session).items] == [
                "idle",
                "completed",
                "interrupted",
            ]
            assert client.run(session, "again").status == "completed"
        results = [each.text for each in model.requests[-1].messages if each.role == "tool"]
        assert results[0] == "Found it."
        assert "interrupted" in results[1]
    assert model.refusals == []


async def test_a_reply_that_needs_more_than_its_share_of_the_limit_gets_what_is_left(project):
    script = by_prompt(
        go=[tasks("long", *["waits"] * 7)], long=["Words. " * 10_000], waits=[waiting := held()]
    )
    async with open_chat(
        project, script, facts={"input_price": 0, "output_price": 10, "max_output": 32_000}
    ) as chat:
        turn_id = await chat.submit("go", limits=Limits(cost=0.8))
        await chat.recorded("turn.retrying")
        waiting.hold.set()
        assert (await chat.end_of(turn_id)).usage.cost <= 0.8
        assert [lane.status for lane in await chat.lanes()] == ["idle", *["completed"] * 8]


async def test_only_an_agent_that_may_be_a_subagent_is_listed_and_run(project, scratch):
    agent_file(scratch, "lead", "tools: Task(explore, plan)")
    async with open_chat(
        project, by_prompt(go=[tasks("x", agent=name) for name in ("code", "plan", "explore")])
    ) as chat:
        lead = await chat.new(agent="lead")
        await lead.say("go")
        assert [result.is_error for result in await lead.results()] == [True, True, False]
        listed = chat.model.requests[0].instructions.partition("# Agents")[2]
        assert ("explore" in listed, "plan" in listed, "lead" in listed) == (True, False, False)


async def test_the_names_of_claude_codes_subagents_stand_for_subagents_only(project):
    script = by_prompt(go=[tasks("x", agent=name) for name in ("general-purpose", "Plan")])
    async with open_chat(project, script) as chat:
        await chat.say("go")
        lanes = (await chat.client.lanes(chat.id)).items
        assert [lane.agent for lane in lanes if lane.kind == "subagent"] == ["code", "explore"]
        with pytest.raises(NaryaError, match='"Plan"'):
            await chat.new(agent="Plan")
