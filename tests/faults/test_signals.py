"""Signals at any moment, and starts that race."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import trio

import narya
from narya.daemon.lifecycle import is_listening
from narya.home import Home
from narya.home.lock import registered_pid
from narya.testing import sample_server
from tests.api.raw import request_bytes
from tests.gateway.agents import bridged
from tests.store.locking import refusing_writes
from tests.support import NARYA, eventually, is_running, run_narya, wait_until, write_config

STOP_SECONDS = 5
STUBBORN = {name: sample_server(faults={"stubborn"}) for name in "ab"}
# In the order in which a first start makes them.
STEPS = [
    "logs",
    "host.lock",
    "host.json",
    "narya.db",
    "narya.db-wal",
    "mcp.sock",
    "narya.sock",
    "logs/host.log",
]


def spin_until(condition):
    """Closer to the moment than polling would come."""
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.0002)


def left_behind():
    """Whatever a host started has this test's HOME."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("HOME") == os.environ["HOME"] and is_running(process.pid):
                found.append(process.cmdline())
    return found


def assert_stops_cleanly(host, home):
    host.terminate()
    assert host.wait(STOP_SECONDS) == 0
    assert "Traceback" not in host.stderr.read()
    assert not {"host.json", "narya.sock", "mcp.sock"} & {path.name for path in home.iterdir()}


@pytest.mark.parametrize(
    ("step", "delay"),
    [
        *((step, 0) for step in STEPS[1:]),
        *(("host.json", delay) for delay in (0.05, 0.1, 0.2)),
        *(("narya.sock", delay) for delay in (0.01, 0.03, 0.1, 0.2, 0.4, 0.8)),
    ],
)
def test_sigterm_at_any_step_of_a_start_ends_everything_within_5_seconds(home, serve, step, delay):
    write_config(home, STUBBORN)
    host = serve()
    spin_until((home / step).exists)
    time.sleep(delay)
    assert_stops_cleanly(host, home)
    wait_until(lambda: not left_behind(), within=STOP_SECONDS)


def test_sigterm_does_not_wait_for_a_login_shell_that_hangs(home, serve, scratch):
    for profile in (".profile", ".zprofile"):
        Path.home().joinpath(profile).write_text(f"touch {scratch}/asked; sleep 60\n")
    host = serve("--login-shell")
    wait_until((scratch / "asked").exists)
    assert_stops_cleanly(host, home)


def test_sigterm_does_not_wait_for_a_reload_that_waits_for_an_editor(home, serve):
    write_config(home, {"a": sample_server()})
    host = serve()
    wait_until(lambda: run_narya(home, "host").returncode == 0)
    (home / "config.toml").write_text("")
    host.send_signal(signal.SIGHUP)
    time.sleep(0.1)
    host.terminate()
    wait_until(lambda: (home / "config.toml").touch() or host.poll() is not None, within=STOP_SECONDS)
    assert host.returncode == 0


@pytest.mark.parametrize("moment", ["start", "reload"])
@pytest.mark.parametrize("slow", ["config.toml", ".env", "pipe"])
def test_sigterm_does_not_wait_for_a_config_that_is_slow_to_read(home, serve, slow, moment):
    write_config(home, {"a": sample_server()})
    if moment == "reload":
        host = serve()
        wait_until(lambda: run_narya(home, "status", "--wait", "--check").returncode == 0)
    if slow == "pipe":
        os.mkfifo(home / ".env")
    else:
        (home / "draft").write_text("".join(f"k{number}=1\n" for number in range(400_000)))
        (home / "draft").replace(home / slow)
    if moment == "reload":
        host.send_signal(signal.SIGHUP)
        assert narya.Client(home).call("a", "add", {"a": 1, "b": 2})["content"][0]["text"] == "3"
    else:
        host = serve()
        spin_until((home / "host.json").exists)
    time.sleep(1)
    assert_stops_cleanly(host, home)


async def test_sigterm_ends_a_host_with_stalled_readers_stubborn_children_and_a_locked_store(home, serve):
    write_config(home, STUBBORN | {"frozen": sample_server()})
    host, place, client = serve(), Home(home), narya.Client(home)
    wait_until(lambda: run_narya(home, "status", "--wait", "--check").returncode == 0)
    async with (
        bridged(home) as agent,
        await trio.open_unix_socket(place.socket) as events,
        await trio.open_unix_socket(place.socket) as outcome,
    ):
        await events.send_all(request_bytes("GET /v1/events"))
        assert (await events.receive_some(12)).endswith(b"200")
        # From here on, none of the three reads.
        big = client.submit_call("a", "big", {"size": 4_000_000})
        await outcome.send_all(request_bytes(f"GET /v1/tool-calls/{big.id}?wait=30"))
        for _ in range(3):
            await agent.begin("a__big", {"size": 4_000_000})
            for _ in range(1000):
                await agent.begin("b__fail")
            await eventually(lambda: client.call("b", "about")["structuredContent"]["running"] == [])
        client.submit_call("a", "sleep", {"seconds": 60})
        os.kill(client.tool_server("frozen").pid, signal.SIGSTOP)
        with refusing_writes(place.store):
            assert_stops_cleanly(host, home)
    assert not left_behind()


@pytest.mark.parametrize("step", STEPS)
def test_sigkill_at_any_step_of_a_start_leaves_a_home_that_starts(home, serve, step):
    write_config(home, {"a": sample_server()})
    for delay in (0, 0.003):
        for path in home.glob("[hlmn]*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        host = serve()
        spin_until((home / step).exists)
        time.sleep(delay)
        host.kill()
        host.wait()
        successor = serve()
        # A child that the killed host was starting may hold its socket open for a moment.
        wait_until(lambda pid=successor.pid: registered_pid(Home(home)) == pid and is_listening(Home(home)))
        assert narya.Client(home).call("a", "add", {"a": 1, "b": 2})["content"][0]["text"] == "3"
        assert_stops_cleanly(successor, home)
    wait_until(lambda: not left_behind(), within=STOP_SECONDS)


def test_twenty_racing_starts_give_one_host(home, serve):
    command = [*NARYA, "--home", home, "start", "--json"]
    starts = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(15)]
    serves = [serve() for _ in range(5)]
    (pid,) = {json.loads(start.communicate()[0])["pid"] for start in starts}
    for loser in (each for each in serves if each.pid != pid):
        assert "already runs" in loser.communicate()[1]
    assert narya.Client(home).host().pid == pid
    assert (home / "logs/host.log").read_text().count("starts as pid") == 1


def test_a_host_whose_home_is_taken_away_ends_with_its_servers(home, serve):
    write_config(home, STUBBORN)
    host = serve()
    wait_until(lambda: run_narya(home, "status", "--wait", "--check").returncode == 0)
    home.rename(home.with_name("deleted"))
    said = host.communicate(timeout=30)[1]
    assert (host.returncode, "Traceback" in said) == (1, False)
    assert "narya: " + str(home / "host.lock") + " was deleted" in said
    assert not left_behind()
    assert not home.exists()
