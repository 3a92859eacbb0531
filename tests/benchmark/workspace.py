"""A running host with tools, records, logs and waiting calls, for the features section to query."""

import json
import random
from contextlib import contextmanager
from typing import NamedTuple

from narya import Client
from tests.benchmark.contenders import Narya, sample, samples
from tests.records.filling import fill, past
from tests.support import wait_until

_VERBS = ("create", "list", "delete", "update", "search", "read", "move", "export", "watch", "compare")
_NOUNS = ("file", "issue", "branch", "invoice", "message", "event", "table", "page", "user", "build", "image")


class Size(NamedTuple):
    servers: int
    tools_each: int
    records: int
    # The records, events and log lines that are asked for at once.
    page: int
    asks: int
    payload: int


SIZES = {"small": Size(2, 10, 100, 20, 1, 100), "large": Size(50, 100, 100_000, 5000, 200, 1_000_000)}


def _definitions(number):
    choose = random.Random(number)
    for index in range(number):
        verb, (noun, *others) = choose.choice(_VERBS), choose.sample(_NOUNS, 5)
        fields = {each: {"type": "string", "description": f"The {each} of the {noun}."} for each in others}
        yield {
            "name": f"{verb}_{noun}_{index}",
            "description": f"{verb.title()} a {noun}, given its {', '.join(others)}.",
            "inputSchema": {"type": "object", "properties": fields},
        }


@contextmanager
def workspace(size):
    """Its servers are `main`, which has the log and the waiting calls, and `size.servers` more."""
    with Narya({}) as narya:
        tools = narya.home / "tools.json"
        tools.write_text(json.dumps(list(_definitions(size.tools_each))))
        fleet = samples(size.servers, tools=str(tools), default_tools=False)
        narya.servers = {"main": sample() | {"ask": ["add"]}, **fleet}
        narya.configure()
        fill(narya.narya_home.path, [past(60)] * size.records)
        narya.start()
        client = Client(narya.narya_home.path)
        client.call("main", "stderr", {"text": "\n".join(f"line {index}" for index in range(size.page))})
        for _ in range(size.asks):
            client.submit_call("main", "add", {"a": 1, "b": 2})
        wait_until(lambda: len(client.logs("main", limit=size.page).items) == size.page)
        yield narya
