import gc
import os
import signal
import time
from contextlib import ExitStack

import psutil
import pytest
import trio

import narya
from narya.daemon.lifecycle import start_host
from narya.errors import NaryaError, Problem
from narya.home import Home
from narya.home.logs import FILE_BYTES, server_log_path
from narya.testing import http_sample_server, sample_server
from tests.support import (
    eventually,
    is_running,
    reaches,
    ready_host,
    received,
    text_of,
    wait_until,
    write_config,
)


async def test_a_stopped_server_is_down_and_comes_back_with_no_restart():
    async with ready_host({"s": sample_server() | {"ping_timeout": 0.3}}) as host:
        pid = (await reaches(host, "s", "connected")).pid
        os.kill(pid, signal.SIGSTOP)
        await eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
        (health,) = await host.client.tool_servers()
        assert (health.status, health.last_error) == ("down", "ping: no reply within 0.3 s")
        assert (health.tools, health.catalogue_bytes, health.ping_ms) == (0, 0, None)
        os.kill(pid, signal.SIGCONT)
        assert (await reaches(host, "s", "connected")).pid == pid


async def test_a_server_that_stays_stopped_is_replaced():
    async with ready_host({"s": sample_server() | {"ping_timeout": 0.3}}) as host:
        pid = (await reaches(host, "s", "connected")).pid
        os.kill(pid, signal.SIGSTOP)
        await reaches(host, "s", "down")
        assert (await reaches(host, "s", "connected")).pid != pid
        assert not is_running(pid)


async def test_eight_silent_servers_cost_one_ceiling_on_every_sweep():
    with ExitStack() as stack:
        remotes = [stack.enter_context(http_sample_server(kind)) for kind in ("http", "http", "http", "sse")]
        servers = {f"remote{number}": remote.entry for number, remote in enumerate(remotes)}
        servers |= {f"local{number}": sample_server(faults={"silent"}) for number in range(4)}
        timing = {"ping_timeout": 1, "ping_interval": 600}
        async with ready_host({"healthy": sample_server(), **servers}, host=timing) as host:
            await host.client.tool_server("healthy")
            for remote in remotes:
                remote.freeze()
            for _ in range(3):
                # Now, since in the sweep a collection of all that pytest holds would take most of the margin.
                gc.collect()
                began = time.monotonic()
                health = {each.name: each for each in await host.client.tool_servers()}
                assert time.monotonic() - began <= 1.25
                healthy = health.pop("healthy")
                assert healthy.status == "connected"
                assert healthy.ping_ms < 1000
                assert [(each.status, each.tools, each.ping_ms) for each in health.values()] == [
                    ("down", 0, None)
                ] * 8


async def test_a_client_that_hangs_up_marks_nothing_down(scratch):
    entry = sample_server(serial=True, journal=scratch / "journal") | {"ping_timeout": 30}
    async with ready_host({"s": entry}) as host:
        before = await host.client.tool_server("s")
        os.kill(before.pid, signal.SIGSTOP)
        with trio.move_on_after(0.3) as hung_up:
            await host.client.tool_servers()
        await trio.sleep(0.1)
        os.kill(before.pid, signal.SIGCONT)
        after = await host.client.tool_server("s")
    assert hung_up.cancelled_caught
    assert (after.status, after.since) == ("connected", before.since)


async def test_a_killed_server_is_noticed_with_no_probe_and_restarted():
    async with ready_host({"s": sample_server() | {"ping_interval": 600}}) as host:
        pid = (await host.client.tool_server("s")).pid
        os.kill(pid, signal.SIGKILL)
        await eventually(lambda: "is down: session: killed by SIGKILL" in host.home.host_log.read_text())
        assert (await reaches(host, "s", "connected")).pid != pid


async def test_a_call_whose_server_dies_fails_and_is_not_repeated(scratch):
    async with ready_host({"s": sample_server(journal=scratch / "journal")}) as host:
        with pytest.raises(NaryaError, match="exited with code 3: fatal: crashed on request") as caught:
            await host.client.call("s", "crash")
        assert text_of(await host.client.call("s", "echo", {"text": "back"})) == "back"
    assert caught.value.problem is Problem.OUTCOME_UNKNOWN
    calls = received(scratch / "journal", "tools/call")
    assert [each["message"]["params"]["name"] for each in calls] == ["crash", "echo"]


@pytest.mark.parametrize(("fault", "probe"), [("ping-error", "ping"), ("ignores-ping", "tools/list")])
async def test_a_server_that_mishandles_ping_is_connected(scratch, fault, probe):
    async with ready_host({"s": sample_server(faults={fault}, journal=scratch / "journal")}) as host:
        (health,) = await host.client.tool_servers()
    assert health.status == "connected"
    assert health.ping_ms is not None
    assert len(received(scratch / "journal", probe)) >= 2


async def test_a_serial_server_finishes_its_call_with_no_restart():
    async with ready_host({"s": sample_server(serial=True) | {"ping_timeout": 0.2}}) as host:
        pid = (await reaches(host, "s", "connected")).pid
        call = await host.client.submit_call("s", "sleep", {"seconds": 2})
        assert 'busy with a call to "sleep"' in (await reaches(host, "s", "down")).last_error
        assert (await host.client.tool_call(call.id, 30)).status == "succeeded"
        assert (await reaches(host, "s", "connected")).pid == pid


async def test_log_text_on_stdout_is_skipped_and_logged():
    async with ready_host({"s": sample_server(faults={"stdout-noise"})}) as host:
        assert text_of(await host.client.call("s", "echo", {"text": "hello"})) == "hello"
        assert (
            "[stdout] INFO sample: this log line is not JSON" in server_log_path(host.home, "s").read_text()
        )


async def test_a_flood_on_stderr_never_blocks_and_the_log_stays_bounded():
    async with ready_host({"s": sample_server(faults={"stderr-flood"})}) as host:
        for _ in range(5):
            assert text_of(await host.client.call("s", "echo", {"text": "hello"})) == "hello"
        assert 0 < sum(file.stat().st_size for file in host.home.server_logs.iterdir()) < 3 * FILE_BYTES


def family(about):
    pids = [about["structuredContent"]["pid"], *about["structuredContent"]["children"]]
    assert [is_running(pid) for pid in pids] == [True] * 3
    return pids


async def test_a_stubborn_server_and_its_children_are_gone_after_a_stop():
    async with ready_host({"s": sample_server(faults={"stubborn"})}) as host:
        pids = family(await host.client.call("s", "about"))
    assert not any(map(is_running, pids))


def test_nothing_is_left_5_seconds_after_the_host_is_killed(home):
    write_config(home, {"s": sample_server(faults={"stubborn"})})
    start_host(Home(home))
    client = narya.Client(home)
    host = psutil.Process(client.host().pid)
    try:
        pids = family(client.call("s", "about")) + [child.pid for child in host.children()]
    finally:
        host.kill()
    assert wait_until(lambda: not any(map(is_running, pids)), within=5)
