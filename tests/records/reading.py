"""Reading the log: its stream as it is on the wire, and its records."""

import json
from contextlib import asynccontextmanager

import trio

from tests.gateway.agents import on_socket
from tests.support import PATIENCE, eventually

HEARTBEAT = ": heartbeat"


class Stream:
    def __init__(self, response):
        self.headers = response.headers
        self._chunks, self._unread = response.aiter_text(), ""

    async def block(self):
        with trio.fail_after(PATIENCE):
            while "\n\n" not in self._unread:
                self._unread += await anext(self._chunks)
        block, _, self._unread = self._unread.partition("\n\n")
        return block

    async def event(self):
        while (block := await self.block()) == HEARTBEAT:
            pass
        fields = dict(line.split(": ", 1) for line in block.splitlines())
        event = json.loads(fields["data"])
        assert (fields["id"], fields["event"]) == (event["id"], event["type"])
        return event

    async def until(self, kind):
        events = [await self.event()]
        while events[-1]["type"] != kind:
            events.append(await self.event())
        return events


@asynccontextmanager
async def open_stream(home, after=None, **query):
    headers = {} if after is None else {"Last-Event-ID": str(after)}
    async with (
        on_socket(home.socket) as http,
        http.stream("GET", "/v1/events", params=query, headers=headers, timeout=None) as response,
    ):
        assert response.status_code == 200
        yield Stream(response)


async def logged(host, kind=None, *, at_least=0, **query):
    """The records, oldest first, once there are enough of them."""

    async def read():
        found = [record async for record in host.client.all_records(type=kind, limit=1000, **query)]
        return len(found) >= at_least and [found[::-1]]

    return (await eventually(read))[0]


async def data_of(host, kind, **options):
    return [record.data for record in await logged(host, kind, **options)]
