"""A laptop that sleeps, and a wall clock that jumps."""

import re
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import psutil
import pytest
import time_machine
import trio

from narya.testing import http_sample_server, sample_server
from tests.records.reading import data_of
from tests.support import background_host, ready_host, run_narya, text_of, wait_until

NEGATIVE = re.compile(r"(?:^|[\s:])-\d", re.MULTILINE)
LOOKS = [["status"], ["status", "s"], ["status", "missing"], ["host"], ["records"], ["permissions"]]


def assert_nothing_is_negative(home):
    for look in LOOKS:
        for form in ([], ["--json"]):
            shown = run_narya(home, *look, *form)
            assert shown.returncode == 0, shown.stderr
            assert not NEGATIVE.search(shown.stdout), shown.stdout


@pytest.mark.timeout(150)
def test_a_minutes_pause_of_the_host_alone_or_with_its_servers_restarts_none(scratch):
    # So that the pause catches some probes in flight, and some servers idle.
    servers = {f"busy{number}": sample_server() | {"ping_interval": 0.1} for number in range(3)}
    servers["s"] = sample_server()
    with ExitStack() as stack:
        servers["remote"] = stack.enter_context(http_sample_server()).entry
        clients, paused = {}, []
        for name in ("alone", "together"):
            (home := scratch / name).mkdir()
            declared = servers | {"missing": {"command": "no-such-program"}}
            clients[home] = client = stack.enter_context(background_host(home, declared))
            host = psutil.Process(client.host().pid)
            paused += [*(host.children(recursive=True) if name == "together" else ()), host]

        def pids():
            return [client.tool_server(name).pid for client in clients.values() for name in servers]

        before = pids()
        # An attempt to start "missing" is a child for an instant.
        paused = [process for process in paused if process.is_running()]
        calls = {client: client.submit_call("s", "sleep", {"seconds": 3}).id for client in clients.values()}
        try:
            for process in paused:
                process.suspend()
            time.sleep(60)
        finally:
            for process in reversed(paused):
                process.resume()
        awake_at = time.monotonic()
        for home in clients:
            assert_nothing_is_negative(home)
        # A server that was taken for silent would have been restarted by then.
        wait_until(lambda: time.monotonic() - awake_at > 12)
        assert pids() == before
        for home, client in clients.items():
            assert {each.name for each in client.tool_servers() if each.status == "connected"} == set(servers)
            assert client.tool_call(calls[client]).status == "succeeded"
            assert '"remote" is down' not in (home / "logs/host.log").read_text()


@pytest.mark.parametrize("days", [-400, 400])
async def test_a_jump_of_the_wall_clock_restarts_nothing_and_makes_no_time_negative(home, days):
    servers = {"s": sample_server() | {"ask": ["echo"]}, "missing": {"command": "no-such-program"}}
    async with ready_host(servers, home=home) as host:
        pid = (await host.client.tool_server("s")).pid
        call = await host.client.submit_call("s", "sleep", {"seconds": 0.5})
        with time_machine.travel(datetime.now(UTC) + timedelta(days=days)):
            assert (await host.client.tool_call(call.id, wait=30)).status == "succeeded"
            (finished,) = await data_of(host, "tool-call")
            assert 0 < finished["durationMs"] < 60_000
            assert 0 <= (await host.client.host()).uptime_seconds < 60
            await host.client.submit_call("s", "echo", {"text": "x"})
            await host.client.restart("missing")
            # The commands have the true time, so to them the host's times are in the past or the future.
            await trio.to_thread.run_sync(assert_nothing_is_negative, home)
        assert text_of(await host.client.call("s", "add", {"a": 1, "b": 2})) == "3"
        assert (await host.client.tool_server("s")).pid == pid
