"""Each wire's real stream, damaged by a seeded choice, gives a reply or a provider's error."""

import json
import random
from collections import Counter

import httpx2
import pytest

from narya.providers.failures import AttemptError
from narya.testing import Call, Reply, sample_model
from tests.providers.support import APIS, body_of, sse, user
from tests.providers.test_readers import read, replayed

PATHS = {
    "anthropic": "/messages",
    "openai-responses": "/responses",
    "openai-chat": "/chat/completions",
    "gemini": "/models/m:streamGenerateContent?alt=sse",
}
ODD = [None, True, -1, 10**30, 0.5, float("nan"), "", "x", "\ud800", "{", [], [None], [[]], {}, {"type": {}}]


def stream_of(api):
    calls = [Call("read", {"path": "é"}), Call("read", {"path": "b"})]
    with sample_model([Reply(text="Two files.", reasoning="Let me see.", calls=calls)]) as model:
        url, body = model.provider(api)["url"] + PATHS[api], body_of(api, user("Hi"))
        headers = {"anthropic-version": "2023-06-01"}
        return httpx2.post(url, json=body, headers=headers, trust_env=False).raise_for_status().content


def with_an_odd_value(value, chance):
    if not value or not isinstance(value, dict | list) or chance.random() < 0.1:
        return chance.choice(ODD)
    changed = value.copy()
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.1:
        del changed[key]
    else:
        changed[key] = with_an_odd_value(value[key], chance)
    return changed


def damaged(events, chance):
    events = events.copy()
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(events))
        match chance.randrange(6):
            case 0:
                del events[at]
            case 1:
                events.insert(at, chance.choice(events))
            case _:
                events[at] = with_an_odd_value(events[at], chance)
    stream = sse(*events, b"[DONE]")
    at = chance.randrange(len(stream))
    return chance.choice([stream, stream, stream[:at], stream[:at] + chance.randbytes(1) + stream[at + 1 :]])


@pytest.mark.parametrize("api", APIS)
def test_a_damaged_stream_gives_a_reply_that_can_be_sent_back_or_a_clear_error(api):
    whole, chance, outcomes = stream_of(api), random.Random(api), Counter()
    assert [part.type for part in read(api, whole)[0].parts].count("tool-call") == 2
    events = [json.loads(line[5:]) for line in whole.splitlines() if line.startswith(b"data: {")]
    for _ in range(1000):
        try:
            reply, _ = read(api, damaged(events, chance), chance.choice([50, 1 << 20]))
        except AttemptError as error:
            outcomes["error"] += bool(error.text)
        else:
            outcomes["reply"] += bool(replayed(api, reply))
    assert outcomes.total() == 1000
    assert min(outcomes["error"], outcomes["reply"]) > 100
