"""Twenty kills in all, at random moments under load."""

import random
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from itertools import count

import pytest
import trio

import narya
from narya.home import Home
from narya.testing import sample_server
from tests.records.reading import logged
from tests.support import NARYA, eventually, ready_host, text_of, write_config

KILLS = 5


class Load:
    """Keeps the host busy, and remembers all that it was told."""

    def __init__(self, home):
        self.client = narya.AsyncClient(home)
        self.streamed, self.accepted, self.results, self.decided = [], [], {}, []
        self._numbers = count()

    async def follow(self):
        async for event in self.client.events(last_event_id="0"):
            self.streamed.append(event)

    async def call(self):
        text = str(next(self._numbers))
        call_id = (await self.client.submit_call("s", "echo", {"text": text})).id
        self.accepted.append(call_id)
        assert text_of((await self.client.tool_call(call_id, 60)).result) == text
        self.results[call_id] = text

    async def decide(self):
        self.accepted.append((await self.client.submit_call("s", "mirror")).id)
        for waiting in (await self.client.permissions()).items:
            self.decided.append((await self.client.decide(waiting.id, "allow")).id)

    async def repeat(self, work):
        with suppress(narya.NoHostError):
            while True:
                await work()

    async def answers(self):
        with suppress(narya.NoHostError):
            return await self.client.host()


def integrity(home, scratch):
    """Of a copy, so that the next host finds the files as the kill left them."""
    copy = scratch / "copy"
    copy.mkdir()
    for file in home.glob("narya.db*"):
        shutil.copy(file, copy)
    with closing(sqlite3.connect(copy / Home(home).store.name)) as database:
        verdict = database.execute("PRAGMA integrity_check").fetchall()
    shutil.rmtree(copy)
    return verdict


async def kill_under_load(home, load, delay, begin):
    with subprocess.Popen([*NARYA, "--home", home, "serve"], stderr=subprocess.DEVNULL) as process:
        try:
            await eventually(load.answers)
            begin()
            before = len(load.results)
            async with trio.open_nursery() as workers:
                for work in (load.call, load.call, load.call, load.decide):
                    workers.start_soon(load.repeat, work)
                await eventually(lambda: len(load.results) > before)
                await trio.sleep(delay)
                process.kill()
        finally:
            process.kill()


@pytest.mark.parametrize("seed", range(4))
async def test_a_kill_loses_nothing_that_was_streamed_or_acknowledged(seed, home, scratch, nursery):
    write_config(home, {"s": sample_server() | {"ask": ["mirror"]}})
    chance, load = random.Random(seed), Load(home)
    for kill in range(KILLS):
        begin = (lambda: None) if kill else (lambda: nursery.start_soon(load.follow))
        await kill_under_load(home, load, chance.uniform(0, 0.4), begin)
        assert integrity(home, scratch) == [("ok",)]

    async with ready_host({}, home=home) as host:
        log = await logged(host)
        await eventually(lambda: load.streamed[-1:] == log[-1:])
        outcomes = {call_id: await host.client.tool_call(call_id) for call_id in load.accepted}
    assert load.streamed == log
    assert [int(record.id) for record in log] == list(range(1, len(log) + 1))
    assert [record.type for record in log if record.type.startswith("host.")] == ["host.started"] * (
        KILLS + 1
    )

    assert {call_id: text_of(outcomes[call_id].result) for call_id in load.results} == load.results
    finished = {record.data["callId"] for record in log if record.type == "tool-call.finished"}
    for call_id, outcome in outcomes.items():
        assert (outcome.error and outcome.error.code) == (None if call_id in finished else "NRY-1021")
    assert load.decided
    assert set(load.decided) <= {record.data["id"] for record in log if record.type == "permission.decided"}
