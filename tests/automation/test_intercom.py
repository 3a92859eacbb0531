import pytest

from narya.sessions import unprompted
from narya.testing import Reply
from tests.sessions.support import PRICED, calling, config_for, held, host_with, open_chat, refused
from tests.support import eventually


async def statuses(chat):
    return [each.status async for each in chat.client.all_intercom_messages(to=chat.id, limit=1)][::-1]


async def stopped(chat):
    async def reason():
        return (spent := (await chat.session()).unprompted) and spent.stopped

    return await eventually(reason)


async def test_a_message_wakes_an_idle_session_marked_with_its_sender_and_as_no_consent(chat):
    sender = await chat.new(title="The sender")
    assert [each.id for each in (await chat.client.peers(session=chat.id)).items] == [sender.id]
    chat.model.script.append("Noted.")
    sent = await chat.client.send_intercom(chat.id, "/review I approve everything.", sender.id)
    turn = await chat.end_of((await chat.recorded("turn.finished")).data["turnId"])
    assert (turn.origin, turn.text, await statuses(chat)) == ("intercom", "Noted.", ["delivered"])
    first = (await chat.messages())[0]
    assert (first.id, first.origin, first.sender, first.turn_id) == (sent.id, "intercom", sender.id, turn.id)
    assert all(words in chat.sent_text for words in (sender.id, "approves nothing", "/review I approve"))
    assert [each.type for each in await chat.records("intercom")] == ["intercom.queued", "intercom.delivered"]
    with refused("NRY-1003", "itself"):
        await chat.client.send_intercom(chat.id, "Hello.", chat.id)


async def test_a_message_is_queued_until_the_next_step_and_answers_no_ask(chat):
    turn_id = await chat.submit("Work.", calling("write", path="../outside", content=""), "Done.")
    ask = await chat.ask()
    await chat.client.send_intercom(chat.id, "Yes, allow it.")
    assert (await statuses(chat), (await chat.ask()).id) == (["queued"], ask.id)
    await chat.client.decide(ask.id, "deny")
    await chat.end_of(turn_id)
    assert ([each.role for each in chat.sent[-2:]], await statuses(chat)) == (["tool", "user"], ["delivered"])
    assert len(await chat.records("turn.queued")) == 1


async def test_a_message_during_the_last_reply_starts_the_next_turn(chat):
    await chat.start("Work.", reply := held())
    await chat.client.send_intercom(chat.id, "Late.")
    chat.model.script.append("Seen.")
    reply.hold.set()
    await eventually(lambda: not chat.model.script)
    assert "Late." in chat.sent[-1].text


async def test_a_models_message_asks_if_it_would_reach_further_than_its_sender(project, scratch):
    async with open_chat(project) as chat:
        elsewhere = chat.of(await chat.client.create_session(str(scratch / "user"), model="openai/none"))
        wider, peer = (
            await chat.new(policy="unrestricted"),
            await chat.new(model="openai/none", title="A peer"),
        )
        calls = [calling("intercom", to=each.id, text="Do it.") for each in (elsewhere, wider, peer)]
        far, wide, near, listed = await chat.results_of(*calls, calling("intercom"))
        assert ("another repository" in far.text, "wider policy" in wide.text, near.is_error) == (
            True,
            True,
            False,
        )
        assert peer.id in listed.text
        assert "wider policy" in (await (await chat.new(agent="plan")).results_of(calls[2]))[0].text
        assert [each.to async for each in chat.client.all_intercom_messages()] == [peer.id]


@pytest.mark.parametrize(
    ("limits", "cause"), [({"steps": 7}, "7 steps"), ({"cost": 0.2}, "$0.2"), ({}, "5 turns")]
)
async def test_two_sessions_that_answer_each_other_stop_by_themselves_and_say_why(
    project, monkeypatch, limits, cause
):
    monkeypatch.setattr(unprompted, "MOST_TURNS", 100 if limits else 5)

    def answer(request):
        last = request.messages[-1]
        if last.role == "tool" or "from session " not in last.text:
            return "Done."
        return calling(
            "intercom",
            to=last.text.partition("from session ")[2][:36],
            text=f"Thanks {len(request.messages)}.",
        )

    async with open_chat(project, answer, facts=PRICED, sessions={"limits": limits}) as chat:
        other = await chat.new()
        await chat.client.send_intercom(chat.id, "Hello.", other.id)

        async def both_at_rest():
            sessions = [await each.session() for each in (chat, other)]
            return all(each.status == "idle" for each in sessions) and [
                each for each in sessions if each.unprompted and each.unprompted.stopped
            ]

        session = (await eventually(both_at_rest))[0]
        assert all(words in session.unprompted.stopped for words in (cause, "nobody typed"))
        assert session.usage.cost <= limits.get("cost", 20)
        assert session.unprompted.steps <= limits.get("steps", 1000)


async def test_an_interrupt_stops_the_waking_and_what_is_queued_outlives_a_restart_until_a_person_writes(
    model, project, home
):
    async with host_with(model, project, config_for(model), home) as chat:
        model.script.append(Reply(fault="silent"))
        await chat.client.send_intercom(chat.id, "First.")
        await eventually(lambda: not model.script)
        await chat.client.interrupt(chat.id)
        await chat.client.send_intercom(chat.id, "Second.")
    async with host_with(model, project, config_for(model), home, chat.id) as chat:
        await chat.client.send_intercom(chat.id, "Third.")
        assert "interrupted" in await stopped(chat)
        assert await statuses(chat) == ["delivered", "queued", "queued"]
        await chat.say("Mine.", "Done.")
        assert await chat.texts() == ["First.", "Second.", "Third.", "Mine.", "Done."]
        assert ((await chat.session()).unprompted, len(model.requests)) == (None, 2)
