"""Comparing what the host acknowledged, stored, streamed and ran."""

import re
from collections import Counter
from datetime import datetime, timedelta
from itertools import pairwise

from tests.chaos.conversations.actors import CRON
from tests.chaos.conversations.leaks import audit_files
from tests.chaos.conversations.spending import audit_limits
from tests.sessions.support import text_of
from tests.support import received

_ONLY_STREAMED = ("message.delta", "tool.output")
_MINUTE, _TIME_TO_FIRE = timedelta(minutes=1), timedelta(seconds=5)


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

    records = [record async for record in client.all_records()][::-1]
    await _audit_schedules(world, messages)
    await audit_limits(world, messages, records)
    _audit_calls(world, transcripts)
    _audit_stream(world, records)
    audit_files(world, sessions)


async def _audit_schedules(world, messages):
    client, check = world.client, world.ledger.check
    schedules = [schedule async for schedule in client.all_schedules()]
    check(not (lost := {*world.schedules} - {each.id for each in schedules}), f"schedules are lost: {lost}")
    prompts = Counter(text_of(message) for message in messages if message.origin == "schedule")
    for schedule in schedules:
        fires = [fire async for fire in client.all_fires(schedule.id)]
        kind, due = "cron" if schedule.rule == CRON else "single", sorted(fire.due_at for fire in fires)
        world.ledger.readings.update(f"{fire.status} {kind} fires" for fire in fires)
        check(
            _is_each_time_once(world, schedule, due), f"{schedule.prompt} ({schedule.rule}) fired for {due}"
        )
        check(prompts[schedule.prompt] <= len(fires), f"{schedule.prompt} was sent more often than it fired")
        check(all(fire.finished_at for fire in fires), f"a fire of {schedule.prompt} has not ended")
        world.limits |= {fire.id: schedule.limits for fire in fires}


def _is_each_time_once(world, schedule, due):
    """The host is never off for a minute, so no fire stands for two times."""
    if schedule.rule != CRON:
        return due == [datetime.fromisoformat(schedule.rule)]
    first = schedule.created_at.replace(second=0, microsecond=0) + _MINUTE
    is_complete = first + len(due) * _MINUTE > world.cancelled_at[schedule.id] - _TIME_TO_FIRE
    return is_complete and due == [first + number * _MINUTE for number in range(len(due))]


def _audit_calls(world, transcripts):
    check, stored = world.ledger.check, set()
    for session, messages in transcripts.items():
        parts = [part for message in messages for part in message.parts]
        calls = [part for part in parts if part.type == "tool-call"]
        results = Counter(part.call_id for part in parts if part.type == "tool-result")
        check(results == Counter(call.id for call in calls), f"calls and results differ in {session}")
        stored.update(re.findall(r"call-\d+", str([call.arguments for call in calls])))
        world.ledger.readings.update(f"calls of {call.name}" for call in calls)
    files = [*world.folder.glob("project-*/ran"), *world.home.glob("worktrees/*/ran")]
    ran = Counter(token for file in files for token in file.read_text().split())
    ran.update(
        each["message"]["params"]["arguments"]["text"] for each in received(world.journal, "tools/call")
    )
    world.ledger.readings.update(f"{token.partition('-')[0]}s that ran" for token in ran)
    for token, times in ran.items():
        check(times == 1, f"{token} ran {times} times")
        check(token in stored or not token.startswith("call-"), f"{token} ran, and is not stored")


def _audit_stream(world, records):
    check, ids = world.ledger.check, [int(event.id) for event in world.followed]
    for earlier, later in pairwise(ids):
        check(earlier < later, f"event {later} came after {earlier}")
    lengths = Counter()
    for delta in (event.data for event in world.followed if event.type in _ONLY_STREAMED):
        key = (delta["turnId"], delta.get("messageId") or delta["callId"], delta["kind"])
        check(delta["offset"] == lengths[key], f"after {lengths[key]} characters came {delta}")
        lengths[key] = delta["offset"] + len(delta["text"])
    stored = {(record.id, record.type) for record in records if int(record.id) <= ids[-1]}
    seen = {(event.id, event.type) for event in world.followed if event.type not in _ONLY_STREAMED}
    check(seen == stored, f"the stream and the store differ in {sorted(seen ^ stored)[:10]}")
    world.ledger.readings["events"] = len(ids)
    for record in records:
        check("NRY-1000" not in str(record.data), f"a bug is on record: {record}")
        if record.type == "turn.finished":
            world.ledger.readings[f"{record.data['status']} turns"] += 1
