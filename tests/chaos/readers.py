"""Clients that only look: at the health entries, and at the event stream."""

import json
from contextlib import aclosing
from datetime import UTC, datetime

import trio

from narya.operations import ListToolServers
from tests.chaos.ledger import ANSWER_WITHIN

_REQUIRED = {"name", "status", "since", "tools", "attempts", "calls", "catalogueBytes"}
_OPTIONAL = {"pingMs", "lastError"}
_SIGN_IN = {"signInUrl", "signInExpiresAt"}


def broken_invariants(entry, may_wait_for_a_person):
    """Only a server that a person signs in to may have that status, and only that status its two fields."""
    waits = may_wait_for_a_person and entry["status"] == "waiting-for-sign-in"
    required = _REQUIRED | _SIGN_IN if waits else _REQUIRED
    invariants = {
        "it has the contract's fields": required <= entry.keys() <= required | _OPTIONAL,
        "its status is known": waits or entry["status"] in ("connecting", "connected", "down"),
        "no field is null": None not in entry.values(),
        "no number is negative": all(value >= 0 for value in entry.values() if isinstance(value, int)),
        "`since` is past": datetime.fromisoformat(entry["since"]) <= datetime.now(UTC),
        "down has a cause": entry["status"] != "down" or entry.get("lastError"),
    }
    if entry["status"] == "connected":
        invariants["connected has no attempts"] = entry["attempts"] == 0
        invariants["connected has a ping"] = "pingMs" in entry or "429" in entry.get("lastError", "")
    else:
        invariants["only connected has tools"] = entry["tools"] == entry["catalogueBytes"] == 0
        invariants["only connected has a ping"] = "pingMs" not in entry
    return [name for name, holds in invariants.items() if not holds]


async def sweep(world):
    with trio.fail_after(ANSWER_WITHIN):
        entries = json.loads(await world.client.fetch(ListToolServers()))
    names = [entry["name"] for entry in entries]
    world.ledger.check(names == sorted(set(names)), f"a sweep is not in name order: {names}")
    for entry in entries:
        world.ledger.readings[f"{entry['status']} entries"] += 1
        guard = world.guards.get(entry["name"])
        broken = broken_invariants(entry, guard and guard.needs_a_person)
        world.ledger.check(not broken, f"a health entry breaks {broken}: {entry}")
    return entries


async def health_reader(world, random):
    while world.goes_on:
        await sweep(world)
        await trio.sleep(random.uniform(0, 1))


async def event_reader(world, random):
    """Hangs up every few seconds, and resumes where it was."""
    last = 0
    while world.goes_on:
        with trio.move_on_after(random.uniform(0.1, 4)):
            async with aclosing(world.client.events(last_event_id=str(last))) as events:
                async for event in events:
                    world.ledger.check(int(event.id) == last + 1, f"event {event.id} came after {last}")
                    world.ledger.readings["events"] += 1
                    last = int(event.id)
        world.ledger.faults["hang up on the event stream"] += 1
