"""Holding each turn, fire and workflow run against its limits of steps, tokens and cost."""

from collections import Counter, defaultdict

from narya.model import Usage
from tests.chaos.conversations.world import DEFAULT_LIMITS

_ROUNDING = 1e-9


def _amounts(usage, steps=0):
    return Counter(steps=steps, tokens=usage.input_tokens + usage.output_tokens, cost=usage.cost or 0)


async def audit_limits(world, messages, records):
    client, readings, replies = world.client, world.ledger.readings, defaultdict(Counter)
    for message in messages:
        if message.origin == "model":
            replies[message.turn_id] += _amounts(message.usage or Usage(), steps=1)

    def check(what, spent, limits):
        for kind in ("steps", "tokens", "cost"):
            most = getattr(limits, kind)
            world.ledger.check(spent[kind] <= most + _ROUNDING, f"{what} took {spent[kind]} {kind} of {most}")
            readings[f"at the limit of {kind}"] += spent[kind] > most * 0.99

    of_workflows, unprompted = defaultdict(Counter), defaultdict(Counter)
    for record in (each for each in records if each.type == "turn.finished"):
        turn = await client.turn(record.data["turnId"])
        # The turn's own total has its failed requests too, and the replies' do not rely on that total.
        spent = _amounts(turn.usage) | replies[turn.id]
        check(f"the {turn.origin}'s turn {turn.id}", spent, world.limits.get(turn.id, DEFAULT_LIMITS))
        if turn.origin == "workflow":
            of_workflows[turn.session_id] += spent
        elif turn.origin == "person":
            unprompted.pop(turn.session_id, None)
        elif turn.origin in ("monitor", "intercom"):
            unprompted[turn.session_id] += spent
            check(f"the unprompted turns up to {turn.id}", unprompted[turn.session_id], DEFAULT_LIMITS)
    for run_id in world.runs:
        run = await client.workflow_run(run_id)
        readings[f"{run.status} workflows"] += 1
        check(f"workflow run {run.id}", of_workflows[run.session_id], run.limits)
