"""A session goes on after anything that happens at any point of a turn. The host is really killed."""

import os
import random
import signal
import threading
from collections import Counter
from contextlib import closing
from itertools import count, product

import pytest

from narya.testing import Call, Reply, sample_model, sample_server
from tests.support import background_host, is_running, received, run_narya, wait_until

APIS = ("anthropic", "openai-responses", "openai-chat", "gemini")
ACTIONS = ("interrupt", "kill", "compact", "switch")
# Each is an event of the turn, and how many of its type have come before it.
POINTS = [
    ("turn.queued", 0),
    ("turn.started", 0),
    *(("message.created", before) for before in range(5)),
    ("message.delta", 0),
    ("permission.asked", 0),
    ("permission.decided", 0),
    ("tool.started", 0),
    ("tool-call.finished", 0),
    ("tool.started", 1),
    ("tool-call.finished", 1),
]
SEEDS = 4
WINDOW = 5000


class Script:
    """Two calls, each with arguments of its own, and then an answer. Text waits for `may_go_on`."""

    def __init__(self):
        self.may_go_on, self._serials = threading.Event(), count()

    def __call__(self, request):
        last = request.messages[-1]
        if "Summarise the conversation" in last.text:
            return "A summary."
        if last.role == "tool" or "just answer" in last.text:
            return Reply(text="That is all. " + "More words. " * 100, reasoning="It is done.")
        calls = [
            Call("sample__sleep", {"seconds": 0.02 + next(self._serials) / 1e6}),
            Call("sample__echo", {"text": str(next(self._serials))}),
        ]
        return Reply(text="Let me see.", reasoning="Two calls.", calls=calls, hold=self.may_go_on)


class Person:
    def __init__(self, client, session, script, chance):
        self.client, self.session, self.script, self.chance = client, session, script, chance
        self.acknowledged, self.turns, self._serials = [], [], count()

    def send(self, words="", **options):
        text = f"Message {next(self._serials)}. {words}"
        self.turns.append(self.client.submit_message(self.session, text, **options).turn_id)
        self.acknowledged.append(text)
        return self.turns[-1]

    def reach(self, point):
        """Start a turn, and help it along until it is at this point."""
        self.script.may_go_on = threading.Event()
        newest, turn, seen = self.client.records(limit=1).items[0], self.send(), Counter()
        with closing(self.client.events(session=self.session, last_event_id=newest.id)) as events:
            for event in (each for each in events if each.data.get("turnId") == turn):
                assert event.type != "turn.finished", event
                if event.data.get("origin") == "compaction":
                    continue
                if (event.type, seen[event.type]) == point:
                    return
                seen[event.type] += 1
                if event.type == "message.delta":
                    self.script.may_go_on.set()
                elif event.type == "permission.asked":
                    self.client.decide(event.data["id"], "allow")

    def act(self, action):
        if action == "interrupt":
            self.client.interrupt(self.session)
        elif action == "compact":
            self.turns.append(self.client.compact_session(self.session).turn_id)
        elif action == "switch":
            now = self.client.session(self.session).model
            others = [model for api in APIS if (model := f"my-{api}/sample") != now]
            self.client.update_session(self.session, model=self.chance.choice(others))
        elif action == "kill":
            os.kill(pid := self.client.host().pid, signal.SIGKILL)
            wait_until(lambda: not is_running(pid))
            assert run_narya(self.client.home.path, "start").returncode == 0
        else:
            self.send("just answer", steer=action == "steer")

    def outcomes(self):
        """How the turns since the last time have ended."""
        self.script.may_go_on.set()

        def has_ended(turn):
            for ask in self.client.all_permissions():
                self.client.decide(ask.id, "allow")
            return self.client.turn(turn, 0.02).status.has_ended

        turns, self.turns = self.turns, []
        wait_until(lambda: all(map(has_ended, turns)))
        return [self.client.turn(turn) for turn in turns]


@pytest.mark.timeout(180)
@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_session_goes_on_after_anything_at_any_point(home, scratch, seed):
    rounds = list(product(ACTIONS, POINTS))[seed::SEEDS]
    chance, script, journal = random.Random(seed), Script(), scratch / "journal"
    chance.shuffle(rounds)
    servers = {"sample": sample_server(journal=journal) | {"allow": ["sleep", "echo"], "ask": ["sleep"]}}
    with sample_model(script, context_window=WINDOW) as model:
        providers = {f"providers.my-{api}": model.provider(api) for api in APIS}
        with background_host(home, servers, **providers) as client:
            session = client.create_session(str(scratch), f"my-{APIS[seed]}/sample", policy="unrestricted").id
            person = Person(client, session, script, chance)
            for action, point in rounds:
                person.reach(point)
                for first in chance.sample(["queue", "steer", "compact", "switch"], chance.randrange(3)):
                    person.act(first)
                person.act(action)
                allowed = {"completed", "interrupted"} if action in ("interrupt", "kill") else {"completed"}
                assert [turn for turn in person.outcomes() if turn.status not in allowed] == [], (
                    action,
                    point,
                )
                person.send("just answer")
                assert [turn.error for turn in person.outcomes()] == [None], (action, point)
            messages = list(client.all_messages(session))

    assert model.refusals == []
    assert {request.api for request in model.requests} != {APIS[seed]}
    assert any(message.origin == "compaction" for message in messages)
    said = [message.parts[0].text for message in messages if message.origin == "person"]
    assert sorted(said) == sorted(person.acknowledged)

    parts = [part for message in messages for part in message.parts]
    calls = [part for part in parts if part.type == "tool-call"]
    assert sorted(part.call_id for part in parts if part.type == "tool-result") == sorted(
        call.id for call in calls
    )
    ran = Counter(str(entry["message"]["params"]["arguments"]) for entry in received(journal, "tools/call"))
    assert set(ran.values()) == {1}
    assert ran.keys() <= {str(call.arguments) for call in calls}
