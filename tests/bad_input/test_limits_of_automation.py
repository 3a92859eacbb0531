"""Monitors, the intercom, schedules and workflows."""

import textwrap
from functools import partial

import pytest

from narya.model import Limits
from tests.sessions.support import calling, held, open_chat, refused, text_of
from tests.support import eventually

MIB = 1 << 20
# Zeros that are never touched count against the cap, and take no time.
NEARLY_FILL = """
filler = []
try:
    while True:
        filler.append(bytes(8 << 20))
except MemoryError:
    filler.pop()
"""


@pytest.fixture(scope="module", autouse=True)
def long_monitor(shared_host, tmp_path_factory):
    """Output is read at about a MiB a second, so this prints its 9 MiB during the other tests."""
    client, _ = shared_host
    session = client.create_session(str(tmp_path_factory.mktemp("monitored")))
    return client.start_monitor(session.id, f"seq -f %01023g {9 * 1024}")


async def test_a_session_has_32_monitors(chat):
    monitors = [await chat.client.start_monitor(chat.id, "sleep 600") for _ in range(32)]
    with refused("NRY-1061", "limit of 32"):
        await chat.client.start_monitor(chat.id, "sleep 600")
    assert "limit of 32" in (await chat.result_of(calling("monitor", command="sleep 600"))).text
    assert [each.status async for each in chat.client.all_monitors(session=chat.id)] == ["running"] * 32
    await chat.client.kill_monitor(monitors[0].id)
    await chat.client.start_monitor(chat.id, "sleep 600")
    await chat.client.archive_session(chat.id)
    await chat.client.unarchive_session(chat.id)


async def test_a_monitors_pattern_has_1000_characters(chat):
    for size in (1001, 30 * MIB):
        with refused("NRY-1003", "1,000 characters"):
            await chat.client.start_monitor(chat.id, "true", match="x" * size)
    await chat.client.start_monitor(chat.id, "true", match="x" * 1000)


async def test_100_intercom_messages_of_30000_characters_wait_for_a_session(chat):
    turn = await chat.start("Wait.", reply := held())
    for size in (30_001, 30 * MIB):
        with refused("NRY-1003", "30000"):
            await chat.client.send_intercom(chat.id, "x" * size)
    texts = [f"{number:030000}" for number in range(100)]
    for text in texts:
        await chat.client.send_intercom(chat.id, text)
    with refused("NRY-1018", "limit of 100 messages"):
        await chat.client.send_intercom(chat.id, "Too many.")
    chat.model.answer = lambda _: "Seen."
    reply.hold.set()
    assert (await chat.end_of(turn)).status == "completed"
    await eventually(lambda: texts[-1] in chat.sent_text)
    assert [text for text in await chat.texts() if text.isdecimal()] == texts


async def test_100_turns_that_nobody_typed_run_until_a_person_writes(chat):
    async def turn_of(text):
        latest = await chat.client.messages(chat.id, newest_first=True, limit=2)
        return next((each.turn_id for each in latest.items if text_of(each) == text), None)

    chat.model.answer = lambda _: "Seen."
    for number in range(101):
        sent = await chat.client.send_intercom(chat.id, f"Number {number}.")
        turn = await chat.end_of(await eventually(partial(turn_of, sent.text)))
        assert turn.status == ("completed" if number < 100 else "limited")
    assert "100 turns" in turn.error.message
    await chat.say("I am back.")
    assert "Number 100." in chat.sent_text


async def test_a_host_has_1000_schedules(chat):
    async def add(prompt="Go."):
        directory, limits = str(chat.directory), Limits(tokens=1000)
        return await chat.client.create_schedule(directory, prompt, "2999-01-01T00:00", limits, "UTC")

    with refused("NRY-1003", "65536"):
        await add("x" * (30 * MIB))
    first, *_ = [await add("x" * 65_536)] + [await add() for _ in range(999)]
    with refused("NRY-1071", "1,000 schedules"):
        await add()
    await chat.client.cancel_schedule(first.id)
    await add()
    assert sum([each.status == "active" async for each in chat.client.all_schedules()]) == 1000


async def ran(chat, body, policy="unrestricted"):
    (folder := chat.directory / ".narya/workflows").mkdir(parents=True, exist_ok=True)
    (folder / "w.py").write_text(f"async def run(flow):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n")
    started = await chat.client.start_workflow(str(chat.directory), "w", policy=policy)
    return await chat.client.workflow_run(started.id, 60)


async def test_a_run_has_10000_steps(chat):
    run = await ran(chat, "await flow.map(flow.agent, ['Go.'] * 10_000_000)")
    assert (run.status, run.steps, "10,000 steps" in run.error.message) == ("failed", 0, True)
    run = await ran(
        chat,
        """
        while True:
            await flow.map(lambda _: flow.tool("s", "echo", {"text": "x"}), range(100))
        """,
    )
    assert (run.status, run.steps, "10,000 steps" in run.error.message) == ("limited", 10_000, True)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return 'x' * (100 << 20)", "8 MiB"),
        ("await flow.agent('x' * (8 << 20))", "8 MiB"),
        ("await flow.bash('head -c 800M /dev/zero')", "16 MiB"),
        ("await flow.map(flow.bash, ['head -c 16M /dev/zero'] * 8)", "16 MiB, as JSON"),
    ],
)
async def test_a_step_or_a_result_that_is_too_large_fails_its_run(chat, body, words):
    run = await ran(chat, body)
    assert (run.status, words in run.error.message) == ("failed", True), run.error


@pytest.mark.parametrize(
    "body",
    [
        "kept = bytes(1 << 40)",
        "kept = ()\nwhile True: kept = (kept, str(id(kept)))",
        "kept = []\nasync def grow(_):\n while 1: kept.append(str(len(kept)))\nawait flow.map(grow, 'ab')",
        "await flow.bash('yes abcdefghijklmnopqrstuvwxyz | head -c 15M')",
    ],
    ids=["at once", "in small pieces", "in a map", "by a step's result"],
)
async def test_a_workflow_that_fills_its_memory_fails(chat, body):
    """It inherits the host's cap, which is lower than its own."""
    run = await ran(chat, f"{NEARLY_FILL}{body}")
    assert (run.status, "limit of 768 MiB of memory" in run.error.message) == ("failed", True), run.error


async def test_a_workflow_has_2_gib_under_a_host_with_no_cap(project):
    async with open_chat(project) as chat:
        await chat.client.set_trust(str(project), True)
        run = await ran(chat, "bytes(1900 << 20)\nbytes(2048 << 20)", policy="workspace")
    assert "line 3: the workflow is over the limit of 2,048 MiB of memory" in run.error.message


async def test_the_largest_result_of_a_step_and_of_a_run_are_whole(chat):
    run = await ran(
        chat, f"text = await flow.bash('printf %0{16 * MIB - 2}d 0')\nreturn [len(text), text[:8_388_000]]"
    )
    assert run.result == [16 * MIB - 2, "0" * 8_388_000]


async def test_a_monitor_keeps_its_last_8_mib(chat, long_monitor):
    monitored = chat.of(await chat.client.session(long_monitor.session_id))
    await monitored.recorded("monitor.finished")
    piece = first = await chat.client.monitor_output(long_monitor.id)
    kept = piece.text
    while not piece.finished:
        piece = await chat.client.monitor_output(long_monitor.id, piece.next_offset)
        kept += piece.text
    assert 7 * MIB - 128 * 1024 < len(kept) <= 8 * MIB
    assert list(map(int, kept.split())) == list(range(first.offset // 1024 + 1, 9 * 1024 + 1))
    await monitored.say("What did it print?", "Numbers.")
    assert ("00000" in chat.sent_text, len(chat.sent_text) < 30_000) == (True, True)
