"""Comparing what the host acknowledged, stored, streamed and ran."""

import re
from collections import Counter
from contextlib import suppress
from itertools import pairwise

import psutil

from tests.chaos.conversations.actors import FIRE_STEPS
from tests.sessions.support import text_of
from tests.support import is_running, received

_ONLY_STREAMED = ("message.delta", "tool.output")


async def _messages(client, session):
    lanes = [lane async for lane in client.all_lanes(session)]
    return [message for lane in lanes async for message in client.all_messages(session, lane.id)]


async def audit_store(world):
    client, check, readings = world.client, world.ledger.check, world.ledger.readings
    sessions = [
        each.id for archived in (False, True) async for each in client.all_sessions(archived=archived)
    ]
    transcripts = {session: await _messages(client, session) for session in dict.fromkeys(sessions)}
    messages = [message for transcript in transcripts.values() for message in transcript]
    readings.update(f"messages from {message.origin}" for message in messages)

    sent = [(session, text) for session, texts in world.acknowledged.items() for text in texts]
    readings["acknowledged messages"] = len(sent + world.intercom)
    for session, text in sent + world.intercom:
        stored = sum(bool(re.search(rf"\b{text}\b", text_of(each))) for each in transcripts[session])
        check(stored == 1, f"{text} is in session {session} {stored} times")

    prompts = Counter(text_of(message) for message in messages if message.origin == "schedule")
    for schedule in world.schedules:
        fires = (await client.fires(schedule.id)).items
        readings.update(f"{fire.status} fires" for fire in fires)
        check(len(fires) == 1 and prompts[schedule.prompt] <= 1, f"{schedule.prompt} fired as {fires}")
        world.most_steps |= {fire.id: FIRE_STEPS for fire in fires}
    for run in world.runs:
        readings[f"{(await client.workflow_run(run)).status} workflows"] += 1

    steps = Counter(message.turn_id for message in messages if message.origin == "model")
    for turn, most in world.most_steps.items():
        check(steps[turn] <= most, f"turn {turn} took {steps[turn]} steps of {most}")

    _audit_calls(world, transcripts)
    await _audit_stream(world)


def _audit_calls(world, transcripts):
    check, stored = world.ledger.check, set()
    for session, messages in transcripts.items():
        parts = [part for message in messages for part in message.parts]
        calls = [part for part in parts if part.type == "tool-call"]
        results = Counter(part.call_id for part in parts if part.type == "tool-result")
        check(results == Counter(call.id for call in calls), f"calls and results differ in {session}")
        stored.update(re.findall(r"call-\d+", str([call.arguments for call in calls])))
        world.ledger.readings.update(f"calls of {call.name}" for call in calls)
    ran = Counter(token for file in world.folder.glob("project-*/ran") for token in file.read_text().split())
    ran.update(
        each["message"]["params"]["arguments"]["text"] for each in received(world.journal, "tools/call")
    )
    world.ledger.readings.update(f"{token.partition('-')[0]}s that ran" for token in ran)
    for token, times in ran.items():
        check(times == 1, f"{token} ran {times} times")
        check(token in stored or not token.startswith("call-"), f"{token} ran, and is not stored")


async def _audit_stream(world):
    check, ids = world.ledger.check, [int(event.id) for event in world.followed]
    for earlier, later in pairwise(ids):
        check(earlier < later, f"event {later} came after {earlier}")
    records = [record async for record in world.client.all_records()]
    stored = {(record.id, record.type) for record in records if int(record.id) <= ids[-1]}
    seen = {(event.id, event.type) for event in world.followed if event.type not in _ONLY_STREAMED}
    check(seen == stored, f"the stream and the store differ in {sorted(seen ^ stored)[:10]}")
    world.ledger.readings["events"] = len(ids)
    for record in records:
        check("NRY-1000" not in str(record.data), f"a bug is on record: {record}")
        if record.type == "turn.finished":
            world.ledger.readings[f"{record.data['status']} turns"] += 1


def processes_left(world):
    """Those that a host had as it ended, and any other that works in the run's folder."""
    left = {each for each in world.processes if each.is_running() and is_running(each.pid)}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(f"{world.folder}/"):
                left.add(process)
    return left
