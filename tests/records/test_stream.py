from contextlib import aclosing
from itertools import islice

import pytest
import trio

import narya
from narya.testing import sample_server
from tests.api.raw import ask, connect, request_bytes
from tests.records.filling import fill, past
from tests.records.reading import HEARTBEAT, logged, open_stream
from tests.support import eventually, ready_host


def ids(events):
    return [int(event["id"]) for event in events]


async def test_a_stream_starts_from_now_and_takes_only_its_types():
    async with ready_host({"s": sample_server()}) as host, open_stream(host.home) as everything:
        async with open_stream(host.home, type="tool-server.tools-changed,permission") as some:
            await host.client.call("s", "echo", {"text": "x"})
            await host.client.call("s", "add_tool", {"name": "a\u2028\n\nid: 9"})
            changed = await some.event()
        assert changed["data"]["added"] == ["a\u2028\n\nid: 9"]
        first = await everything.event()
        assert (first["type"], first["data"]["tool"]) == ("tool-call.finished", "echo")
        assert int(first["id"]) == int(everything.headers["Last-Event-ID"]) + 1


async def test_a_quiet_stream_has_a_heartbeat_every_15_seconds(mock_clock):
    mock_clock.rate = 1
    async with ready_host({}) as host, open_stream(host.home, after=0) as stream:
        await stream.until("host.started")
        for _ in range(2):
            began = trio.current_time()
            await trio.testing.wait_all_tasks_blocked(0.05)
            mock_clock.jump(15)
            assert await stream.block() == HEARTBEAT
            assert trio.current_time() - began < 30


async def test_a_stream_resumes_across_a_restart_and_over_many_reads(home):
    fill(home, [past(1)] * 1200)
    async with ready_host({}, home=home) as host, open_stream(host.home, after=100) as stream:
        before = await stream.until("host.started")
    async with ready_host({}, home=home) as host, open_stream(host.home, after=before[-1]["id"]) as stream:
        after = await stream.until("host.started")
    assert ids(before + after) == list(range(101, 1204))
    assert after[0]["type"] == "host.stopped"


@pytest.mark.parametrize(("after", "has_gap"), [(3, True), (9, True), (10, False), (999, True)])
async def test_an_id_that_is_not_kept_is_told_as_a_gap(home, after, has_gap):
    fill(home, [past(7200)] * 10, [past(1)])
    async with ready_host({}, home=home, records={"max_age": 3600}) as host:

        async def dropped():
            return (await logged(host))[0].id == "11"

        await eventually(dropped)
        async with open_stream(host.home, after=after, type="host,sign-in") as stream:
            events = await stream.until("host.started")
    if has_gap:
        gap = events.pop(0)
        assert (gap["type"], gap["data"]) == ("stream.gap", {"after": str(after), "resumesAt": "11"})
    assert ids(events) == [11, 12]


async def test_a_reader_that_stalls_is_not_read_ahead_for_and_delays_nobody(home, monkeypatch):
    fill(home, [past(1, padding="x" * 1000)] * 10_000)
    following, furthest = narya.store.records.following, []

    def watched(db, types, after, *others):
        furthest.extend([] if types else [after])
        return following(db, types, after, *others)

    monkeypatch.setattr(narya.store.records, "following", watched)
    async with ready_host({"s": sample_server()}, home=home) as host:
        stalled = await connect(host)
        await stalled.send_all(request_bytes("GET /v1/events", b"", "Last-Event-ID: 0"))
        await eventually(lambda: furthest)
        async with open_stream(host.home, type="tool-call") as stream:
            for _ in range(10):
                await host.client.call("s", "echo", {"text": "x"})
                await stream.event()
        assert max(furthest) <= 2000
    await stalled.aclose()


@pytest.mark.parametrize(
    ("query", "header", "field"),
    [("?type=tool-cal", "0", "type"), ("", "-1", "lastEventId"), ("", "9" * 30, "lastEventId")],
)
async def test_a_bad_parameter_is_refused_before_the_stream_begins(query, header, field):
    async with ready_host({}) as host:
        answer = await ask(host, f"GET /v1/events{query}", b"", f"Last-Event-ID: {header}")
    assert (answer.status, list(answer.json["fields"])) == (422, [field])


async def test_both_clients_follow_across_a_restart(home):
    blocking = narya.Client(home).events(last_event_id="0")

    def take(count):
        return list(islice(blocking, count))

    async with aclosing(narya.AsyncClient(home).events(last_event_id="0")) as events:
        async with ready_host({}, home=home):
            ours, theirs = [await anext(events)], await trio.to_thread.run_sync(take, 1)
        async with ready_host({}, home=home):
            ours += [await anext(events), await anext(events)]
            theirs += await trio.to_thread.run_sync(take, 2)
    blocking.close()
    assert ours == theirs
    assert [event.type for event in ours] == ["host.started", "host.stopped", "host.started"]


async def test_following_no_host_is_an_error(home):
    with pytest.raises(narya.NoHostError):
        next(narya.Client(home).events())
    with pytest.raises(narya.NoHostError):
        await anext(narya.AsyncClient(home).events())
