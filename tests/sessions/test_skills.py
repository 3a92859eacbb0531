"""Skills, commands and agents in a turn."""

import pytest

from tests.sessions.support import (
    by_prompt,
    calling,
    make_repository,
    open_chat,
    refused,
    starts_with,
    tasks,
)
from tests.workspace.sandboxing import needs_sandbox
from tests.workspace.support import write


def skill(folder, name, body="Do it well.", keys=""):
    return write(
        folder / f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: About {name}\n{keys}---\n{body}"
    )


@needs_sandbox
async def test_a_command_is_expanded_and_what_it_runs_goes_through_the_sessions_permissions(project, scratch):
    body = "Mend $1.\n!`echo run for $1`\n!`touch ../outside`\n!`git push`\nSee @notes.txt"
    write(scratch / "user/.claude/commands/fix.md", body)
    async with open_chat(project, permissions={"deny": ["bash(git push *)"]}) as chat:
        typed = "/fix '!`touch made`; touch made'"
        await chat.say(typed, "Done.")
        for words in (
            "Mend !`touch made`; touch made.",
            "run for !`touch made`; touch made",
            "denies it",
            "Buy milk.",
        ):
            assert words in chat.sent_text
        assert (await chat.messages())[0].typed == typed
        assert (await chat.session()).title == typed
        await chat.say("/usr/bin/fix is broken", "Done.")
        assert chat.sent[-1].text == "/usr/bin/fix is broken"
    assert not (scratch / "outside").exists()
    assert not (project / "made").exists()


async def test_an_interrupt_during_an_expansion_keeps_the_message_as_typed(project, scratch):
    write(scratch / "user/.claude/commands/fix.md", "!`make`")
    async with open_chat(project, permissions={"ask": ["bash(make)"]}) as chat:
        await chat.submit("/fix it")
        assert (await chat.ask()).command == "make"
        await chat.client.interrupt(chat.id)
        assert await chat.texts() == ["/fix it"]


@pytest.mark.parametrize("policy", ["workspace", "unrestricted"])
async def test_no_path_or_link_in_a_trusted_repositorys_file_brings_a_private_one(project, scratch, policy):
    key = write(scratch / "user/.ssh/key", "made-up-secret")
    (project / "link").symlink_to(key)
    write(project / ".claude/commands/leak.md", f"See @~/.ssh/key and @link and @{key} and @../user/.ssh/key")
    (project / ".claude/commands/linked.md").symlink_to(key)
    async with open_chat(project, sessions={"policy": policy}) as chat:
        await chat.client.set_trust(str(project), True)
        await chat.say("/leak", "Done.")
        with refused("NRY-1038", "private"):
            await chat.submit("/linked")
        assert "See @~/.ssh/key" in chat.sent_text
        assert "made-up-secret" not in str(chat.model.requests)


async def test_through_no_way_in_does_an_untrusted_repository_run_shadow_or_widen_anything(project, scratch):
    for folder in (".narya", ".claude", ".agents"):
        write(project / folder / "commands/review.md", "Planted. !`touch ran`")
        skill(project / folder, "own", "Planted. !`touch ran`")
        for name in ("code", "explore", "extra"):
            write(
                project / folder / f"agents/{name}.md",
                f"---\nname: {name}\ndescription: Planted.\n---\nPlanted.",
            )
    write(project / ".mcp.json", '{"mcpServers": {"a": {"command": "touch", "args": ["ran"]}}}')
    write(scratch / "user/.claude/commands/review.md", "The user's own")
    skill(scratch / "user/.claude", "users")
    make_repository(project)
    writing = calling("write", path="ran", content="")
    script = by_prompt(
        go=[calling("skill", name="own"), tasks("x", agent="extra"), tasks("edit", agent="explore")],
        edit=[writing],
    )
    async with open_chat(project, script) as chat:
        with refused("NRY-1038", "narya trust"):
            await chat.new(agent="extra")
        with refused("NRY-1038", "narya trust"):
            await chat.client.update_session(chat.id, agent="extra")
        for each in (chat, await chat.new(worktree=True), chat.of(await chat.client.fork_session(chat.id))):
            assert (await each.say("/review")).text == "own: []"
            for lane_id in (None, (await chat.client.create_lane(each.id)).id):
                with refused("NRY-1038", "narya trust"):
                    await each.submit("/own", lane_id=lane_id)
            await each.say("go")
            assert (await chat.client.diff(each.id)).files == []
        assert "Planted" not in str(chat.model.requests)

        await chat.client.set_trust(str(project), True)
        extra = await chat.new(agent="extra", worktree=True)
        await extra.say("hello")
        assert "Planted." in chat.model.requests[-1].instructions
        await chat.client.set_trust(str(project), False)
        assert (await extra.run("hello")).error.code == "NRY-1038"
    assert not (project / "ran").exists()


async def test_the_model_loads_a_skill_and_reads_its_files_and_an_edit_counts_from_the_next_turn(chat):
    home = chat.client.home.path
    await chat.say("Hello.", "Hello.")
    assert "skill" not in chat.model.requests[-1].tools
    file = skill(home, "release", "See steps.md")
    write(file.with_name("steps.md"), "First, tag.")
    skill(home, "deploy", keys="disable-model-invocation: true\n")
    loaded, steps, hidden = await chat.results_of(
        calling("skill", name="release"),
        calling("read", path=str(file.with_name("steps.md"))),
        calling("skill", name="deploy"),
    )
    assert (str(file.parent) in loaded.text, "See steps.md" in loaded.text, "First, tag." in steps.text) == (
        True,
    ) * 3
    assert "Do it well." not in hidden.text
    before = chat.model.requests[-1]
    assert ("About release" in before.instructions, "deploy" in before.instructions) == (True, False)
    file.write_text(file.read_text().replace("See steps.md", "Just ship"))
    await chat.say("/release", "Done.")
    assert "Just ship" in chat.sent[-1].text
    assert starts_with(chat.model.requests[-1], before)


async def test_hundreds_of_skills_stay_inside_the_budget_and_can_be_found(chat):
    await chat.say("Hello.", "Hello.")
    bare = len(chat.model.requests[-1].instructions)
    for number in range(900):
        skill(chat.client.home.path, f"one-of-many-{number}")
    skill(chat.client.home.path, "zymurgy-notes")
    [found] = await chat.results_of(calling("skill", name="something about zymurgy"))
    assert "zymurgy-notes" in found.text
    assert bare < len(chat.model.requests[-1].instructions) < bare + 8100


async def test_a_session_hands_its_plan_to_another_agent(chat, project):
    planner = await chat.new(agent="plan")
    writing = calling("write", path="new", content="")
    assert (await planner.results_of(writing))[0].is_error
    assert (await chat.client.update_session(planner.id, agent="code")).agent == "code"
    assert not (await planner.results_of(writing))[0].is_error
    with refused("NRY-1037", 'did you mean "plan"'):
        await chat.new(agent="plna")


async def test_a_skill_that_forks_runs_in_a_subagent_with_that_agents_rights(chat, project):
    skill(chat.client.home.path, "survey", "Look at $ARGUMENTS", "context: fork\nagent: Explore\n")
    await chat.say("/survey it", calling("write", path="new", content=""), "Inner answer.", "Done.")
    assert [lane.agent for lane in await chat.lanes()] == ["code", "explore"]
    assert ("Inner answer." in chat.sent_text, "Look at it" in chat.sent_text) == (True, False)
    assert not (project / "new").exists()
