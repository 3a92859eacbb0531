import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import narya
from narya.testing import sample_server
from tests.support import NARYA, background_host, is_running, run_narya, wait_until, write_config


def pid_of_host(home):
    return narya.Client(home).host().pid


def test_start_prints_the_handshake_and_stop_leaves_nothing(home):
    write_config(home, {"a": sample_server()})
    started = run_narya(home, "start", "--json")
    host = json.loads(started.stdout)
    assert json.loads((home / "host.json").read_text())["pid"] == host["pid"]
    assert run_narya(home, "status", "--wait", "--check").returncode == 0
    server = narya.Client(home).tool_server("a").pid

    assert run_narya(home, "stop").returncode == 0
    assert not is_running(host["pid"])
    assert not is_running(server)
    assert not (home / "narya.sock").exists()
    assert not (home / "host.json").exists()


def test_restart_gives_a_new_host(home):
    first = json.loads(run_narya(home, "start", "--json").stdout)["pid"]
    second = json.loads(run_narya(home, "restart", "--json").stdout)["pid"]
    assert not is_running(first)
    assert pid_of_host(home) == second


def test_starts_that_race_give_one_host(home):
    command = [*NARYA, "--home", home, "start", "--json"]
    racers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(6)]
    assert {json.loads(racer.communicate()[0])["pid"] for racer in racers} == {pid_of_host(home)}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_serve_stops_cleanly_on_a_signal_and_has_shown_its_diagnostics_in_full(home, number):
    key = "k" * 600
    write_config(home, {}, host={key: 1})
    with subprocess.Popen([*NARYA, "serve", "--home", home], stderr=subprocess.PIPE, text=True) as host:
        wait_until(lambda: run_narya(home, "host").returncode == 0)
        host.send_signal(number)
        assert key in host.communicate()[1]
    assert host.returncode == 0


def test_a_second_serve_is_refused_and_disturbs_nothing(home):
    with background_host(home, {}) as client:
        pid = client.host().pid
        second = run_narya(home, "serve")
        assert second.returncode == 1
        assert f"(pid {pid}) already runs" in second.stderr
        assert client.host().pid == pid


def test_a_killed_host_leaves_a_home_that_starts(home):
    run_narya(home, "start")
    killed = pid_of_host(home)
    os.kill(killed, signal.SIGKILL)
    wait_until(lambda: not is_running(killed))
    assert run_narya(home, "host").returncode == 3
    assert run_narya(home, "start").returncode == 0
    assert pid_of_host(home) != killed


def test_stop_never_signals_a_program_that_only_the_registration_names(home):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        stale = json.dumps({"pid": bystander.pid})
        (home / "host.json").write_text(stale)
        assert "No host was running" in run_narya(home, "stop").stdout

        run_narya(home, "start")
        true_registration = (home / "host.json").read_text()
        (home / "host.json").write_text(stale)
        refused = run_narya(home, "stop")
        (home / "host.json").write_text(true_registration)
        assert refused.returncode == 1
        assert "Nothing was signalled" in refused.stderr
        assert bystander.poll() is None
        bystander.communicate(b"\n")


@pytest.mark.parametrize("command", ["start", "serve"])
def test_a_config_that_cannot_be_parsed_stops_the_start_with_its_line(home, command):
    (home / "config.toml").write_text('[servers.a]\ncommand = "x\n')
    result = run_narya(home, command)
    assert result.returncode == 1
    assert "config.toml" in result.stderr
    assert "line 2" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_home_that_is_too_long_for_a_socket_is_named(scratch):
    result = run_narya(scratch / ("x" * 120), "start")
    assert result.returncode == 1
    assert "socket path is too long" in result.stderr


def test_a_background_host_has_the_login_shells_environment_and_not_its_starters(home, monkeypatch):
    for profile in (".profile", ".zprofile"):
        Path.home().joinpath(profile).write_text("echo a banner\nexport FROM_PROFILE=yes\n")
    monkeypatch.setenv("FROM_PROJECT", "leaked")
    with background_host(home, {"a": sample_server() | {"inherit_env": ["FROM_*"]}}) as client:
        environment = client.call("a", "about")["structuredContent"]["env"]
    assert environment["FROM_PROFILE"] == "yes"
    assert "FROM_PROJECT" not in environment


@pytest.mark.parametrize("command", ["status", "host", "catalogue"])
def test_commands_that_only_look_start_no_host(home, command):
    result = run_narya(home, command)
    assert result.returncode == 3
    assert "narya start" in result.stderr
    assert list(home.iterdir()) == []


def test_the_demo_shows_a_working_a_silent_and_a_missing_server(home):
    lines = [line.split()[:2] for line in run_narya(home, "demo").stdout.splitlines()]
    assert ["working", "connected"] in lines
    assert ["silent", "down"] in lines
    assert ["missing", "down"] in lines
    assert ["tool:", "42"] in lines
    assert lines.count(["scripted", "model:"]) == 2
    assert list(home.iterdir()) == []
