import pytest
import trio

from narya import NaryaError
from narya.events import log as events
from narya.testing import sample_server
from tests.gateway.agents import bridged
from tests.records.reading import data_of, open_stream
from tests.store.locking import refusing_writes
from tests.support import ready_host, received, text_of


async def test_the_host_outlasts_a_store_that_refuses_writes_and_counts_its_losses(monkeypatch, scratch):
    monkeypatch.setattr(events, "_MOST_UNSAVED", 5)
    journal = scratch / "journal"
    async with (
        ready_host({"s": sample_server(journal=journal)}) as host,
        bridged(host) as agent,
        open_stream(host.home) as stream,
    ):
        with refusing_writes(host.home.store):
            for _ in range(8):
                assert text_of(await agent.call("s__echo", {"text": "x"})) == "x"
            with pytest.raises(NaryaError) as caught:
                await host.client.submit_call("s", "add", {"a": 1, "b": 2})
            assert (caught.value.code, caught.value.problem.http_status) == ("NRY-0012", 500)
            assert [server.status for server in await host.client.tool_servers()] == ["connected"]
            assert await data_of(host, "tool-call") == []
        *calls, recovered = await stream.until("store.recovered")
        assert (len(calls), recovered["data"]["lostRecords"]) == (5, 3)
        assert "locked" in recovered["data"]["reason"]
        assert len(received(journal, "tools/call")) == 8
        assert text_of(await host.client.call("s", "add", {"a": 1, "b": 2})) == "3"


async def test_an_outcome_that_the_store_refused_is_given_and_saved_later(home):
    servers = {"s": sample_server()}
    async with ready_host(servers, home=home) as host:
        call = (await host.client.submit_call("s", "sleep", {"seconds": 60})).id
        with refusing_writes(host.home.store):
            await host.client.cancel_call(call)
            assert (await host.client.tool_call(call)).status == "cancelled"
    async with ready_host({}, home=home) as host:
        assert (await host.client.tool_call(call)).status == "cancelled"


async def test_refused_submissions_do_not_each_wait_their_turn_and_leave_a_trace():
    async with ready_host({"s": sample_server()}) as host, open_stream(host.home) as stream:

        async def refused():
            with pytest.raises(NaryaError, match="refused a write"):
                await host.client.submit_call("s", "mirror")

        # One after another, their waits for the lock would take 50 s.
        with refusing_writes(host.home.store), trio.fail_after(25):
            async with trio.open_nursery() as nursery:
                for _ in range(100):
                    nursery.start_soon(refused)
        (recovered,) = await stream.until("store.recovered")
    assert recovered["data"]["lostRecords"] == 0
