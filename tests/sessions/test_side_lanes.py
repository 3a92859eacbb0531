"""A question on the side, while the main lane works."""

from tests.sessions.support import (
    by_prompt,
    calling,
    config_for,
    held,
    host_with,
    open_chat,
    refused,
    starts_with,
    text_of,
)


async def test_a_side_lane_knows_the_main_one_only_reads_and_is_never_seen_by_it(project):
    script = by_prompt(
        work=[calling("read", path="notes.txt"), calling("write", path="../outside", content="")],
        aside=[calling("write", path="new", content="")],
    )
    async with open_chat(project, script) as chat:
        turn_id = await chat.submit("work")
        ask, main_request = await chat.ask(), chat.model.requests[-1]
        side = await chat.client.create_lane(chat.id, "side")
        turn = await chat.say("aside", lane_id=side.id)
        assert (turn.lane_id, 'the policy "read-only"' in turn.text) == (side.id, True)
        assert starts_with(chat.model.requests[-1], main_request)
        assert "outside" not in str(chat.sent)
        assert text_of((await chat.messages(side.id))[0]) == "aside"
        assert [(lane.kind, lane.status) for lane in await chat.lanes()] == [
            ("main", "waiting"),
            ("side", "idle"),
        ]
        await chat.client.decide(ask.id, "deny")
        main_turn = await chat.end_of(turn_id)
        assert "aside" not in chat.sent_text
        assert (await chat.session()).usage == turn.usage + main_turn.usage
        with refused("NRY-1003", "laneId"):
            await (await chat.new()).submit("Hello.", lane_id=side.id)
    assert not (project / "new").exists()


async def test_a_side_lane_keeps_its_start_through_summaries_and_restarts(model, project, home):
    async with host_with(model, project, config_for(model), home) as chat:
        await chat.say("Oldest. " * 500, "One.")
        await chat.say("Recent.", "Two.")
        await chat.compact("The summary.")
        side = await chat.client.create_lane(chat.id)
        await chat.say("Later.", "Three.")
        await chat.say("Aside.", "Four.", lane_id=side.id)
        before = model.requests[-1]
        assert [word in chat.sent_text for word in ("Oldest", "The summary.", "Later")] == [
            False,
            True,
            False,
        ]
    async with host_with(model, project, config_for(model), home, chat.id) as chat:
        await chat.say("More.", "Five.", lane_id=side.id)
        assert starts_with(model.requests[-1], before)


async def test_an_interrupt_of_one_lane_leaves_the_other(chat):
    main_id = await chat.start("Work.", held())
    side = await chat.client.create_lane(chat.id)
    side_id = await chat.start("Aside.", held(), lane_id=side.id)
    await chat.client.interrupt(chat.id, (await chat.session()).lane_id)
    assert [(await chat.client.turn(each)).status for each in (main_id, side_id)] == [
        "interrupted",
        "running",
    ]
    await chat.client.archive_session(chat.id)
    assert (await chat.client.turn(side_id)).status == "interrupted"
    with refused("NRY-1017"):
        await chat.client.create_lane(chat.id)
