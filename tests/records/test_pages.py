import random
from datetime import UTC, datetime, timedelta
from itertools import product

import trio

import narya
from narya.testing import sample_server
from tests.api.raw import ask
from tests.records.filling import fill, past
from tests.records.reading import logged
from tests.support import eventually, ready_host

TYPES = ["sign-in.started", "sign-in.forgotten", "permission.asked"]


async def test_pages_hold_exactly_what_the_filters_match_even_if_the_clock_went_back(home):
    chance = random.Random(1)
    ages = [600 - 10 * index + chance.randrange(-50, 50) + 60 for index in range(60)]
    fill(home, [past(age, chance.choice(TYPES), chance.choice("ab")) for age in ages])
    async with ready_host({}, home=home) as host:
        everything = (await logged(host))[::-1]
        assert [record.id for record in everything] == [str(number) for number in range(61, 0, -1)]
        for types, server, since in product(
            [None, "sign-in", "permission.asked,sign-in.started"],
            [None, "a", "c"],
            [None, everything[30].time],
        ):
            pages = host.client.all_records(type=types, server=server, since=since, limit=13)
            assert [record async for record in pages] == [
                record
                for record in everything
                if (types is None or record.type.startswith(tuple(types.split(","))))
                and server in (None, record.data.get("server"))
                and (since is None or record.time >= since)
            ]
        assert await trio.to_thread.run_sync(list, narya.Client(home).all_records(limit=7)) == everything


async def test_a_cursor_keeps_its_place_while_the_log_grows():
    async with ready_host({"s": sample_server()}) as host:
        first = await host.client.records(limit=1)
        await host.client.call("s", "echo", {"text": "x"})
        second = await host.client.records(limit=1, cursor=first.next_cursor)
    assert int(second.items[0].id) == int(first.items[0].id) - 1


async def test_bad_parameters_are_named():
    bad = ["type=", "type=nope", "since=2h", "since=2027-01-01T00:00:00", "limit=0", "limit=x", "sever=a"]
    bad += ["cursor=%00", "cursor=%C3%A9", "cursor=LTE", "cursor=" + "OTk5" * 10]
    async with ready_host({}) as host:
        for query in bad:
            answer = await ask(host, f"GET /v1/records?{query}")
            assert (answer.status, list(answer.json["fields"])) == (422, [query.partition("=")[0]]), query
        for query in ("since=0001-01-01T00:00:00%2B14:00", "since=9999-12-31T23:59:59Z", "server=%00%ff'"):
            assert (await ask(host, f"GET /v1/records?{query}")).status == 200, query


async def keeps_at_most(host, count):
    async def kept():
        page = await host.client.records(limit=count)
        return page.next_cursor is None and page.items

    return await eventually(kept)


async def test_records_are_dropped_by_age_as_time_passes(home, mock_clock):
    mock_clock.rate = 1
    fill(home, [past(40 * 86_400)] * 11_000, [past(20 * 86_400)])
    async with ready_host({}, home=home) as host:
        *_, oldest = await keeps_at_most(host, 2)
        assert oldest.time > datetime.now(UTC) - timedelta(days=21)
        await host._services.store.write(lambda db: db.execute("UPDATE records SET time = 0").close())

        async def only_the_newest():
            mock_clock.jump(1)
            return len((await host.client.records()).items) == 1

        await eventually(only_the_newest, within=300)
    async with ready_host({}, home=home) as host:
        assert (await logged(host))[-1].id == "11004"


async def test_records_are_dropped_by_size_oldest_first(home):
    fill(home, [past(1, padding="x" * 1000)] * 200)
    async with ready_host({}, home=home, records={"max_bytes": 20_000}) as host:
        kept = await keeps_at_most(host, 20)
    assert kept[0].type == "host.started"
    assert len(kept) >= 15
