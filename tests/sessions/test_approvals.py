"""What a person is shown when a model's call asks, and what is remembered of their answer."""

import os

import pytest

from narya.testing import sample_server
from tests.sessions.support import bash, calling, config_for, host_with, open_chat, refused
from tests.workspace.sandboxing import needs_sandbox
from tests.workspace.support import write


async def test_a_file_is_changed_only_as_this_lane_has_read_it(chat, project):
    edit = calling("edit", path="notes.txt", old_string="milk", new_string="tea")
    overwrite, read = calling("write", path="notes.txt", content=""), calling("read", path="notes.txt")
    await (await chat.new()).results_of(read)
    *unread, _ = await chat.results_of(edit, overwrite, read)
    assert all("have not read" in result.text for result in unread)
    write(project / "notes.txt", "Buy silk.\n")
    assert all("has changed since" in result.text for result in await chat.results_of(edit, overwrite))
    write(project / "notes.txt", "Buy milk.\n")
    results = await chat.results_of(
        edit, edit, calling("edit", path="notes.txt", old_string=" tea", new_string="")
    )
    assert [result.is_error for result in results] == [False, True, False]
    assert "there already" in results[1].text
    assert (project / "notes.txt").read_text() == "Buy.\n"


async def test_an_edit_keeps_links_and_the_mode(chat, project):
    (project / "notes.txt").chmod(0o755)
    (project / "link").symlink_to("notes.txt")
    os.link(project / "notes.txt", project / "twin")
    await chat.results_of(
        calling("read", path="link"), calling("edit", path="link", old_string="milk", new_string="tea")
    )
    assert (project / "link").is_symlink()
    assert ((project / "twin").read_text(), (project / "twin").stat().st_mode & 0o777) == (
        "Buy tea.\n",
        0o755,
    )


async def test_an_ask_shows_the_diff_and_only_that_diff_is_written(chat, project, scratch):
    outside = write(scratch / "outside.txt", "one\n")
    edit = calling("edit", path="../outside.txt", old_string="one", new_string="two")
    turn_id = await chat.submit("Edit.", calling("read", path="../outside.txt"), edit, "Done.")
    ask = await chat.ask()
    assert ask.diff.endswith("@@ -1 +1 @@\n-one\n+two\n")
    assert (ask.session_id, ask.turn_id, ask.grants) == (chat.id, turn_id, [f"edit({outside})"])
    outside.write_text("one, and more by hand\n")
    await chat.client.decide(ask.id, "allow")
    await chat.end_of(turn_id)
    assert (await chat.results())[-1].is_error
    assert outside.read_text() == "one, and more by hand\n"


@pytest.mark.parametrize("decision", ["allow", "deny"])
async def test_the_model_gets_the_persons_reason(chat, scratch, decision):
    ask, result = await chat.decided(
        bash("touch ../made", unsandboxed=True), decision, reason="Only this once."
    )
    assert ask.command == "touch ../made"
    assert "Only this once." in result.text
    assert (scratch / "made").exists() == (decision == "allow") != result.is_error
    assert "a person" in (await chat.recorded("permission.decided")).data["reason"]


async def test_a_grant_holds_for_its_session_or_directory_across_restarts_until_it_is_revoked(
    model, project, home, scratch
):
    one, two = (calling("write", path=f"../{name}", content="x") for name in ("one", "two"))

    async def is_allowed(chat, call):
        for name in ("one", "two"):
            (scratch / name).unlink(missing_ok=True)
        return not (await chat.results_of(call))[0].is_error

    async with host_with(model, project, config_for(model), home) as chat:
        await chat.decided(one, "allow", remember="session")
        await chat.decided(two, "allow", remember="directory")
    async with host_with(model, project, config_for(model), home, chat.id) as chat:
        (project / "sub").mkdir()
        sibling, elsewhere = (
            await chat.new(),
            chat.of(await chat.client.create_session(str(home.parent / "user"))),
        )
        allowed = [await is_allowed(each, call) for each in (chat, sibling, elsewhere) for call in (one, two)]
        assert allowed == [True, True, False, True, False, False]
        assert (await chat.records("permission.decided"))[-1].data[
            "reason"
        ] == f'the grant "edit({scratch}/two)" allows it'
        grants = [grant async for grant in chat.client.all_grants(limit=1)]
        assert [(each.remember, each.session_id) for each in grants] == [
            ("session", chat.id),
            ("directory", None),
        ]
        await chat.client.revoke_grant(grants[0].id)
        assert not await is_allowed(chat, one)
        assert (await chat.recorded("permission.revoked")).data["rule"] == grants[0].rule
        with refused("NRY-1036"):
            await chat.client.revoke_grant(grants[0].id)


@needs_sandbox
async def test_grants_are_offered_for_exactly_the_parts_that_nothing_covers(project):
    async with open_chat(project, permissions={"allow": ["network(git fetch *)"]}) as chat:
        ask, _ = await chat.decided(
            bash("git fetch && git gc | tail -1", network=True), "allow", remember="session"
        )
        assert ask.grants == ["network(git gc *)"]
        ask, _ = await chat.decided(bash("git gc -q; git fetch; git prune", network=True), "deny")
        assert ask.grants == ["network(git prune)"]
        ask, _ = await chat.decided(bash("git gc", unsandboxed=True), "deny")
        assert ask.grants == ["unsandboxed(git gc *)"]


async def test_no_grant_answers_an_ask_rule_or_opens_a_private_path(project):
    servers = {"one": sample_server(), "two": sample_server() | {"ask": ["*"]}}
    async with open_chat(project, servers=servers, permissions={"ask": ["edit(*.lock)"]}) as chat:
        await chat.decided(calling("one__touch", uri="a"), "allow", remember="directory")
        calls = (
            calling("write", path="a.lock", content=""),
            calling("two__touch", uri="a"),
            calling("one__touch", uri="~/.ssh"),
        )
        for call in calls:
            turn_id = await chat.submit("Call it.", call, "Done.")
            ask = await chat.ask()
            assert ask.grants is None
            with refused("NRY-1003", "remember"):
                await chat.client.decide(ask.id, "allow", remember="session")
            await chat.client.decide(ask.id, "deny")
            await chat.end_of(turn_id)
