"""Messages, turns, subagents and tools."""

import re
import threading
from base64 import b64decode, b64encode
from itertools import count
from pathlib import Path

import pytest

from narya.model import ImagePart, Limits
from narya.testing import Call, ModelUsage, Reply
from tests.bad_input.capped import refusal_by
from tests.sessions.support import PNG, bash, by_prompt, calling, held, refused, tasks
from tests.support import eventually

MIB = 1 << 20


def image_of(size):
    return ImagePart(media_type="image/png", data=b64encode(b64decode(PNG).ljust(size, b"\0")).decode())


def sparse(path, size, start=b""):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)


async def test_a_message_has_8_mib_with_its_images(chat):
    for text, images in (
        ("x" * (8 * MIB + 1), []),
        ("é" * (4 * MIB + 1), []),
        ("x" * (60 * MIB), []),
        ("x" * (5 * MIB + 1), [image_of(3 * MIB)]),
    ):
        with refused("NRY-1004", " 8 MiB"):
            await chat.submit(text, images=images)
    with refused("NRY-1003", " 8 MiB"):
        await chat.submit("", images=[image_of(40 * MIB)])
    assert await chat.messages() == []
    await chat.say("x" * (5 * MIB), "Got it.", images=[image_of(3 * MIB)])
    assert ("x" * (5 * MIB) in chat.sent_text, len(chat.sent[-1].images)) == (True, 1)


async def test_endless_input_to_narya_run_is_refused(chat):
    with Path("/dev/urandom").open("rb") as endless:
        assert "8 MiB" in refusal_by(chat.client.home.path, "run", "--session", chat.id, stdin=endless)
    assert await chat.messages() == []


@pytest.mark.parametrize("steer", [False, True])
async def test_100_messages_wait_in_a_lane(chat, steer):
    await chat.start("First.", reply := held())
    texts = [f"Number {number}." for number in range(100)]
    turns = [await chat.submit(text, steer=steer) for text in texts]
    for _ in range(100):
        with refused("NRY-1018", "limit of 100"):
            await chat.submit("Too many.", steer=steer)
    reply.hold.set()
    assert (await chat.end_of(turns[-1])).status == "completed"
    assert [text for text in await chat.texts() if text != "Done."][2:] == texts


async def test_200_million_characters_wait_in_a_host(chat):
    # The session is left, since its transcript is then too long for any request.
    full = await chat.new()
    await full.start("First.", held())
    for _ in range(25):
        await full.submit("x" * 8_000_000)
    with refused("NRY-1018", "200,000,000 characters"):
        await full.submit("Too many.")
    await chat.client.archive_session(full.id)


async def test_256_turns_run_at_once(chat):
    # A held reply polls, which is slow in 256 threads.
    released = threading.Event()
    chat.model.answer = lambda _: "Done." if released.wait(60) else Reply(fault=400)
    try:
        turns = [await (await chat.new()).submit("Wait.") for _ in range(256)]
        await eventually(lambda: len(chat.model.requests) == 256)
        with refused("NRY-1018", "256 running turns"):
            await chat.submit("Too many.")
    finally:
        released.set()
    assert {(await chat.end_of(turn)).status for turn in turns} == {"completed"}
    assert await chat.messages() == []


async def test_subagents_go_3_deep(chat):
    chat.model.answer = by_prompt(deeper=[tasks("deeper")])
    assert "limit of 3 levels" in (await chat.say("deeper")).text
    assert [lane.status for lane in await chat.lanes() if lane.kind == "subagent"] == ["completed"] * 3


async def test_8_subagents_run_at_once(chat):
    reply = held()
    chat.model.answer = by_prompt(many=[tasks(*["wait"] * 1000)], wait=[reply])
    turn = await chat.submit("many")

    async def are_the_rest_refused():
        return len(await chat.results()) == 992 and len(chat.model.requests) == 9

    await eventually(are_the_rest_refused)
    reply.hold.set()
    assert (await chat.end_of(turn)).status == "completed"
    results = await chat.results()
    assert sum(each.text == reply.text for each in results) == 8
    assert sum("limit of 8 subagents at once" in each.text for each in results) == 992


async def test_a_turn_has_200_subagents(chat):
    chat.model.answer = by_prompt(
        many=[tasks(*[f"{step}-{each}" for each in range(8)]) for step in range(30)]
    )
    await chat.say("many")
    results = await chat.results()
    assert [each.is_error for each in results] == [False] * 200 + [True] * 40
    assert all("limit of 200 subagents" in each.text for each in results[200:])


@pytest.mark.parametrize(
    ("model", "limits", "tokens", "words", "requests"),
    [
        ("sample", Limits(steps=20), 1, "20 steps", 20),
        ("sample", Limits(tokens=55_000), 10_000, "55,000 tokens", 5),
        ("sample", None, 1_000_000, "20,000,000 tokens", 20),
        ("priced", Limits(cost=5), 10_000, "$5", 5),
        ("priced", None, 10_000, "$20", 20),
    ],
)
async def test_a_model_that_never_stops_is_stopped(chat, model, limits, tokens, words, requests):
    numbers, usage = count(), ModelUsage(input_tokens=0, output_tokens=tokens)
    chat.model.answer = lambda _: Reply(calls=[Call("read", {"path": str(next(numbers))})], usage=usage)
    await chat.client.update_session(chat.id, model=f"sample/{model}")
    turn = await chat.run("Work.", limits=limits)
    assert (turn.status, words in turn.error.message) == ("limited", True)
    assert len(chat.model.requests) == len(await chat.results()) == requests


async def test_a_turn_has_1000_steps_with_its_subagents(chat):
    numbers = count()

    def answer(request):
        if "Delegate." in request.messages[0].text:
            return tasks(*[f"Part {next(numbers)}." for _ in range(8)])
        return calling("read", path=str(next(numbers))) if len(request.messages) < 20 else "Done."

    chat.model.answer = answer
    turn = await chat.run("Delegate.")
    assert (turn.status, "1,000 steps" in turn.error.message) == ("limited", True)
    assert len(chat.model.requests) == 1000


async def test_a_turn_ends_at_its_seconds_and_in_a_cycle(chat):
    turn = await chat.run("Wait.", Reply(hold=threading.Event()), limits=Limits(seconds=0.2))
    assert (turn.status, "0.2 s" in turn.error.message) == ("limited", True)
    chat.model.answer = lambda _: calling("read", path="notes.txt")
    turn = await chat.run("Repeat.")
    assert (turn.status, "same calls" in turn.error.message) == ("limited", True)
    assert len(await chat.results()) == 5


async def test_a_reply_with_no_end_fails_its_turn(chat):
    turn = await chat.run("Talk.", Reply(text="On and on.", fault="endless"))
    assert (turn.status, "16 MiB" in turn.error.message) == ("failed", True)


@pytest.mark.parametrize(("model", "most"), [("sample", 30_000), ("small", 8192 * 4 * 0.15)])
async def test_a_long_result_is_cut_and_saved_whole(chat, model, most):
    for size in (30_001, 40 * MIB):
        other = await chat.new(model=f"sample/{model}")
        result = await other.result_of(calling("s__big", size=size))
        assert (result.text[:100], result.text[-100:], len(result.text) <= most) == (
            "x" * 100,
            "x" * 100,
            True,
        )
        saved = re.search(rf"cut from {size:,} characters.* (/\S+)", result.text)[1]
        assert Path(saved).read_text() == "x" * size
        assert (await other.result_of(calling("read", path=saved))).is_error is False


async def test_a_result_of_30000_characters_is_whole(chat):
    assert (await chat.result_of(calling("s__big", size=30_000))).text == "x" * 30_000


async def test_a_command_that_prints_more_than_the_hosts_memory_is_cut(chat):
    result = await chat.result_of(bash("echo start; head -c 800M /dev/zero; echo; echo end"))
    assert (result.text.split()[0], result.text.split()[-1]) == ("start", "end")
    assert len(result.text) <= 30_000
    assert "cut from" in result.text


async def test_a_command_ends_at_its_timeout_and_is_under_128_kib(chat):
    endless, longest, too_long = await chat.results_of(
        bash("yes", timeout=1),
        bash("echo ok #".ljust(128 * 1024 - 1, "x")),
        bash("echo ok #" + "x" * 400_000),
    )
    assert (endless.is_error, "1 s" in endless.text[-200:]) == (True, True), endless.text[-200:]
    assert longest.text.strip() == "ok"
    assert (too_long.is_error, "128 KiB" in too_long.text) == (True, True), too_long.text


async def test_files_larger_than_the_hosts_memory_are_read_in_part_and_not_edited(chat):
    sparse(chat.directory / "huge.txt", 4 << 30, b"line\n" * 100_000)
    sparse(chat.directory / "huge.png", 4 << 30, b64decode(PNG))
    sparse(chat.directory / "AGENTS.md", 4 << 30, b"line\n" * 100_000)
    read, edit, image = await chat.results_of(
        calling("read", path="huge.txt"),
        calling("edit", path="huge.txt", old_string="line", new_string="row", replace_all=True),
        calling("read", path="huge.png"),
    )
    assert (read.is_error, "line" in read.text, len(read.text) <= 30_000) == (False, True, True)
    assert (edit.is_error, "32 MiB" in edit.text) == (True, True), edit.text
    assert "3,750,000" in image.text
    assert "1 MiB" in chat.model.requests[0].instructions
    assert (chat.directory / "huge.txt").stat().st_size == 4 << 30


async def test_a_checkpoint_does_not_copy_a_file_larger_than_the_hosts_memory(chat):
    sparse(chat.directory / "huge.txt", 4 << 30, b"line\n")
    (result,) = await chat.results_of(calling("bash", command="echo more >> huge.txt; echo new > small.txt"))
    assert not result.is_error, result.text
    huge, small = (await chat.client.diff(chat.id)).files
    assert (huge.path, small.path, small.problem) == ("huge.txt", "small.txt", None)
    assert "too large to keep" in huge.problem
