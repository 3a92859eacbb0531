"""Bad input gets a clear error, and the session goes on."""

import shutil

import pytest

from narya.model import ImagePart
from narya.testing import Call, Reply
from tests.sessions.support import PNG, WIRES, host_with, open_chat, refused


def image(data):
    return ImagePart(media_type="image/png", data=data)


async def test_an_unknown_provider_is_refused_and_an_unknown_model_fails_its_turn(chat):
    for name, words in {"sampel/x": 'did you mean "sample"', "sample": "provider/model"}.items():
        with refused("NRY-1003", words):
            await chat.new(model=name)
        with refused("NRY-1003", words):
            await chat.client.update_session(chat.id, model=name)
    await chat.client.update_session(chat.id, model="sample/missing")
    turn = await chat.run("One.")
    assert turn.status == "failed"
    assert "missing" in turn.error.message
    chat.model.refusals.clear()
    await chat.client.update_session(chat.id, model="sample/sample")
    await chat.goes_on()


async def test_with_no_model_or_key_the_error_gives_the_next_command(project, model):
    entry = model.provider() | {"api_key": "${SAMPLE_KEY}"}
    async with host_with(model, project, {"providers": {"sample": entry}}) as chat:
        with refused("NRY-1030", "narya models --default"):
            await chat.submit("One.")
        await chat.client.update_session(chat.id, model="sample/sample")
        with refused("NRY-1030", "narya providers key sample"):
            await chat.submit("One.")
        await chat.say("Two.", "Yes.", environment={"SAMPLE_KEY": "made-up-key"})
        assert await chat.texts() == ["Two.", "Yes."]


async def test_a_directory_must_exist_when_a_session_is_made_and_when_a_turn_runs(chat, project):
    for directory in (project / "none", project / "notes.txt", "relative", "/tmp/\0"):
        with refused("NRY-1003", "directory"):
            await chat.client.create_session(str(directory))
    shutil.rmtree(project)
    turn = await chat.run("One.")
    assert turn.status == "failed"
    assert f"{project} no longer exists" in turn.error.message
    project.mkdir()
    await chat.goes_on()


async def test_a_message_that_cannot_be_used_is_refused_and_not_stored(chat):
    for text, options, code, words in [
        (" \n", {}, "NRY-1003", "empty"),
        ("Look.", {"images": [image("not base64!")]}, "NRY-1003", "images[0]"),
        ("Look.", {"images": [image(PNG), image("aGVsbG8=")]}, "NRY-1003", "images[1]"),
        ("Look.", {"images": [image("é")]}, "NRY-1003", "images[0]"),
        ("x" * (8 * 2**20 + 1), {}, "NRY-1004", "8 MiB"),
        ("x" * 2**20, {"images": [image("AAAA" * 2_500_000)]}, "NRY-1004", "8 MiB"),
        ("Look.", {"lane_id": "none"}, "NRY-1003", "no such lane"),
    ]:
        with refused(code, words):
            await chat.submit(text, **options)
    with refused("NRY-1016"):
        await chat.client.turn("none")
    assert await chat.messages() == []
    await chat.say("", "A dot.", images=[image(PNG)])


@pytest.mark.parametrize("api", WIRES)
async def test_nuls_and_lone_surrogates_ruin_no_session(project, api):
    async with open_chat(project, api=api) as chat:
        odd = "a\0b \ud83d"
        calls = [Call("read", {"path": odd}), Call(odd)]
        await chat.say(odd, Reply(text=odd, calls=calls), odd, key=odd)
        fork = chat.of(await chat.client.fork_session(chat.id))
        assert (await fork.texts())[0].startswith("a\0b ")
        assert "\0" not in (await fork.session()).title
        await fork.goes_on()


async def test_odd_filters_and_cursors_are_refused_or_find_nothing(chat):
    with refused("NRY-1003"):
        await chat.client.sessions(directory="/tmp/\0")
    with refused("NRY-1003", "cursor"):
        await chat.client.sessions(cursor="nonsense")
    with refused("NRY-1003", "cursor"):
        await chat.client.messages(chat.id, cursor="nonsense")
    assert (await chat.client.sessions(id_prefix="\0%")).items == []
    await chat.client.update_session(chat.id, title=" ")
    await chat.goes_on()
    assert (await chat.session()).title == "Go on."
