"""A mistake of our own is logged with its traceback, and harms only what it happened in."""

import logging

import psutil
import pytest
import trio

import narya
from narya._util.tasks import Tasks
from narya.events.log import EventLog
from narya.gateway import bridge_socket, changes
from narya.gateway.changes import Changes
from narya.gateway.http.request import Request
from narya.gateway.relay import Relay
from narya.host.reloading import Reloader
from narya.permissions.asks import Permissions
from narya.processes.reaper import Reaper
from narya.store import records
from narya.testing import http_sample_server, sample_server
from narya.tools.submissions import Submissions
from narya.toolservers.recorder import StatusRecorder
from narya.toolservers.request import ServerRequest
from narya.toolservers.supervision.supervisor import Supervisor
from tests.gateway.agents import UPDATED, bridged, on_socket, over_http
from tests.records.reading import data_of
from tests.support import eventually, reaches, ready_host, text_of


@pytest.fixture
def plant(monkeypatch):
    """Make a function fail the next time that it is called. Returns the list of its calls."""

    def plant(owner, name, when=lambda *args: True):
        original, calls = getattr(owner, name), []

        def faulty(*args, **options):
            if when(*args):
                calls.append(args)
                if len(calls) == 1:
                    raise RuntimeError(f"planted in {name}")
            return original(*args, **options)

        monkeypatch.setattr(owner, name, faulty)
        return calls

    return plant


async def is_logged(host, name):
    await eventually(lambda: f"RuntimeError: planted in {name}" in host.home.host_log.read_text())
    return "Traceback" in host.home.host_log.read_text()


async def pid_of(host, name):
    return (await reaches(host, name, "connected")).pid


async def test_every_lasting_task_is_started_again(plant):
    tasks = [(EventLog, "keep_saved"), (Submissions, "keep_tidy")]
    tasks += [(Reloader, "follow"), (Changes, "run"), (Reaper, "_run_process")]
    runs = [plant(*task) for task in tasks]
    async with ready_host({"s": sample_server()}) as host:
        await eventually(lambda: all(len(calls) == 2 for calls in runs))
        assert text_of(await host.client.call("s", "add", {"a": 1, "b": 2})) == "3"
        assert host.home.host_log.read_text().count("RuntimeError: planted") == len(tasks)


async def test_a_task_that_always_fails_is_tried_less_and_less_often(autojump_clock, nursery):
    times = []

    async def fail():
        times.append(trio.current_time())
        raise RuntimeError

    Tasks(nursery, logging.Logger("test", logging.CRITICAL)).keep_running(fail)
    await trio.sleep(100)
    assert times == [0, 0.5, 1.5, 3.5, 7.5, 15.5, 31.5, 61.5, 91.5]


async def test_an_error_in_a_passing_task_leaves_the_host_serving(plant):
    plant(Permissions, "ask")
    async with ready_host({"s": sample_server() | {"ask": ["echo"]}}) as host:
        await host.client.submit_call("s", "echo", {"text": "x"})
        assert await is_logged(host, "ask")
        assert text_of(await host.client.call("s", "add", {"a": 1, "b": 2})) == "3"


async def test_an_error_in_handling_a_reply_or_progress_fails_only_that_call(plant):
    async with ready_host({"s": sample_server()}) as host, bridged(host) as agent:
        pid = await pid_of(host, "s")
        other = await host.client.submit_call("s", "sleep", {"seconds": 60})
        for name, seconds in (("_answer_with", 0), ("deliver_progress", 60)):
            plant(Relay, name)
            arguments = {"seconds": seconds, "progress_every": 0.01}
            result = await agent.call("s__sleep", arguments, meta={"progressToken": 1})
            assert result["isError"]
            assert "host.log" in text_of(result)
            assert await is_logged(host, name)
        await agent.sees_running("s", 1)
        assert (await host.client.tool_call(other.id)).status == "pending"
        assert await pid_of(host, "s") == pid


async def test_an_error_in_sending_a_call_that_waited_fails_only_that_call(plant):
    plant(ServerRequest, "params_for")
    with http_sample_server() as late:
        late.freeze()
        async with narya.open_host(None, {"servers": {"s": late.entry}}) as host:
            calls = [await host.client.submit_call("s", "mirror") for _ in range(2)]
            late.thaw()
            first, second = [await host.client.tool_call(call.id, wait=30) for call in calls]
            assert (first.error.code, second.status) == ("NRY-1000", "succeeded")
            assert await is_logged(host, "params_for")


async def test_an_error_in_telling_one_agent_of_an_update_keeps_it_from_no_other(plant):
    async with (
        ready_host({"s": sample_server()}) as host,
        bridged(host, "s") as one,
        bridged(host, "s") as two,
    ):
        uri = (await one.result("resources/list"))["resources"][0]["uri"]
        for agent in (one, two):
            await agent.listen(uri)
        plant(changes, "_without_subscription")
        assert not (await one.call("touch", {"uri": uri})).get("isError")
        assert await is_logged(host, "_without_subscription")
        assert len(await one.heard(UPDATED) + await two.heard(UPDATED)) == 1


async def test_an_error_in_one_connection_ends_only_that_one(plant):
    async with ready_host({"s": sample_server()}) as host, bridged(host) as agent:
        plant(bridge_socket._Connection, "_greet")
        async with await trio.open_unix_socket(host.home.bridge_socket) as other:
            await other.send_all(b"{}\n")
            assert await other.receive_some() == b""
        assert await is_logged(host, "_greet")
        assert text_of(await agent.call("s__echo", {"text": "x"})) == "x"


@pytest.mark.parametrize("is_beyond_it", [False, True])
async def test_an_error_in_one_supervisor_costs_only_its_server_a_restart(plant, is_beyond_it):
    async with ready_host({"a": sample_server(), "b": sample_server()}) as host:
        a, b = await pid_of(host, "a"), await pid_of(host, "b")
        plant(Supervisor, "_do_what_is_due", lambda supervisor, _: supervisor.name == "a")
        if is_beyond_it:
            plant(Supervisor, "_contain")
        host._services.tool_servers.find("a").representative.changed()
        assert await is_logged(host, "_do_what_is_due")
        await eventually(lambda: not psutil.pid_exists(a))
        assert await pid_of(host, "a") != a
        assert await pid_of(host, "b") == b


async def test_an_error_in_recording_a_change_costs_no_connection(plant):
    plant(StatusRecorder, "on_change", lambda _, before, after: after.listed)
    async with ready_host({"s": sample_server()}) as host:
        assert await is_logged(host, "on_change")
        assert [server.status for server in await host.client.tool_servers()] == ["connected"]
        assert "is down" not in host.home.host_log.read_text()


async def test_a_batch_that_cannot_be_written_does_not_block_later_records(monkeypatch):
    append = records.append

    def faulty(db, batch, after):
        if any(record.type == "host.started" for record in batch):
            raise RuntimeError("planted in append")
        return append(db, batch, after)

    monkeypatch.setattr(records, "append", faulty)
    async with ready_host({}) as host:
        assert await is_logged(host, "append")
        await host._services.events.commit("config.reloaded", {})
        assert [data["lostRecords"] for data in await data_of(host, "store.recovered")] == [1]


async def test_an_error_at_an_mcp_endpoint_fails_only_that_request(plant):
    async with ready_host({}) as host, over_http(host.home.socket) as client:
        plant(Request, "read_message")
        async with on_socket(host.home.socket) as http:
            assert (await http.post("/v1/mcp", json={})).status_code == 500
        assert await is_logged(host, "read_message")
        assert (await client.list_tools()).tools
