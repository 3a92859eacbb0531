import json
import os
import plistlib
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import narya
from narya.daemon.lifecycle import is_listening, stop_host
from narya.daemon.service import MANAGERS
from narya.errors import NaryaError
from narya.home import Home
from narya.testing import sample_server
from tests.support import NARYA, is_running, run_narya, wait_until, write_config

AWKWARD = "é %h $HOME ${X} \"a\" 'b' \\n;"
BROKEN = '[servers.a]\ncommand = "x\n'
PING = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}) + "\n"

# Stands in for systemctl and launchctl. It runs the installed file's command, by that file's restart rules.
FAKE_MANAGER = r"""
import json, os, plistlib, shlex, signal, subprocess, sys, time
from pathlib import Path

state = Path(__file__).parent
running, loaded = state / "running", state / "loaded"
verb, *operands = [word for word in sys.argv[1:] if word != "--user"]

def read(file):
    if file.suffix == ".plist":
        agent = plistlib.loads(file.read_bytes())
        assert agent["KeepAlive"] == {"SuccessfulExit": False} and agent["RunAtLoad"]
        return agent["ProgramArguments"], [0]
    unit = dict(line.split("=", 1) for line in file.read_text().splitlines() if "=" in line)
    assert unit["Restart"] == "on-failure"
    command = shlex.split(unit["ExecStart"].replace("%%", "%"))
    return [command[0].removeprefix(":"), *command[1:]], [0, int(unit["RestartPreventExitStatus"])]

def supervise():
    command, final = read(Path(loaded.read_text()))
    while not (state / "stopping").exists():
        host = subprocess.Popen(command, env={"HOME": os.environ["HOME"], "PATH": "/usr/bin:/bin"}, cwd="/")
        with open(state / "pids", "a") as pids:
            print(host.pid, file=pids)
        while host.poll() is None:
            if (state / "stopping").exists():
                host.terminate()
                host.wait()
            time.sleep(0.02)
        if host.returncode in final:
            break
        time.sleep(0.2)

def start():
    if running.exists():
        return
    (state / "stopping").unlink(missing_ok=True)
    running.touch()
    if os.fork() == 0:
        os.setsid()
        for number in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
        try:
            supervise()
        finally:
            running.unlink()

if (state / "absent").exists():
    sys.exit("Failed to connect to bus: No medium found")
if (state / "refusing").exists() and verb in ("start", "bootstrap"):
    sys.exit("Access denied")
if verb in ("enable", "bootstrap") and operands[-1].startswith("/"):
    loaded.write_text(operands[-1])
if verb in ("start", "bootstrap", "kickstart"):
    start()
elif verb in ("stop", "bootout"):
    (state / "stopping").touch()
    while verb == "stop" and running.exists():
        time.sleep(0.02)
    if verb == "bootout":
        loaded.unlink(missing_ok=True)
elif verb == "disable":
    loaded.unlink(missing_ok=True)
elif verb == "is-active":
    print("active" if running.exists() else "inactive")
elif verb == "print" and operands[0].count("/") == 2:
    if not loaded.exists() and not running.exists():
        sys.exit("Could not find service")
    print("state = running" if running.exists() else "state = not running")
elif verb not in ("enable", "print", "show-environment", "daemon-reload", "reset-failed"):
    sys.exit(f"Unknown verb {verb}")
"""


class Manager:
    def __init__(self, name, state):
        self.name, self.state = name, state

    def service(self, home, *args):
        """`narya service`, as on the system that has this manager."""
        program = f"import narya.daemon.service as s; s.NATIVE_MANAGER = {self.name!r}; import narya.__main__"
        command = [sys.executable, "-c", program, "--home", home, "service", *args]
        return subprocess.run(command, capture_output=True, text=True)

    def install(self, home):
        result = self.service(home, "install")
        assert result.returncode == 0, result.stderr

    def pids(self):
        with suppress(FileNotFoundError):
            return list(map(int, (self.state / "pids").read_text().split()))
        return []

    def is_idle(self):
        return not (self.state / "running").exists()


@pytest.fixture(params=list(MANAGERS))
def manager(request, scratch, monkeypatch, home):
    state = scratch / "manager"
    state.mkdir()
    (state / "fake.py").write_text(FAKE_MANAGER)
    for program in ("systemctl", "launchctl"):
        command = shlex.join([sys.executable, "-I", "-S", str(state / "fake.py")])
        (state / program).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (state / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{state}:{os.environ['PATH']}")
    manager = Manager(request.param, state)
    yield manager
    (state / "stopping").touch()
    wait_until(manager.is_idle)
    # So that no later clean-up looks for a manager.
    for file in service_files():
        file.unlink()


def service_files():
    return [*Path.home().rglob("*.service"), *Path.home().rglob("*.plist")]


def pid_of_host(home):
    return narya.Client(home).host().pid


def test_install_takes_over_with_the_login_environment_and_uninstall_leaves_nothing(manager, scratch):
    home = scratch / AWKWARD
    home.mkdir()
    for profile in (".profile", ".zprofile"):
        Path.home().joinpath(profile).write_text("export FROM_PROFILE=yes\n")
    write_config(home, {"a": sample_server() | {"inherit_env": ["FROM_*"]}})
    try:
        background = json.loads(run_narya(home, "start", "--json").stdout)["pid"]
        manager.install(home)
        assert not is_running(background)
        assert manager.pids() == [pid_of_host(home)]
        run_narya(home, "status", "--wait")
        about = narya.Client(home).call("a", "about")["structuredContent"]
        assert about["env"]["FROM_PROFILE"] == "yes"
        assert [file.read_text() for file in service_files()] == [manager.service(home, "print").stdout]

        assert manager.service(home, "uninstall").returncode == 0
        assert not any(map(is_running, [*manager.pids(), about["pid"]]))
        assert service_files() == []
        assert "No service is installed" in manager.service(home, "uninstall").stdout
    finally:
        stop_host(Home(home))


def test_stop_start_restart_and_a_bridge_go_through_the_service(manager, home):
    manager.install(home)
    assert f"pid {manager.pids()[0]}" in run_narya(home, "stop").stdout
    assert manager.is_idle()
    assert not (home / "host.json").exists()
    for count, command in enumerate(["start", "restart"], 2):
        pid = json.loads(run_narya(home, command, "--json").stdout)["pid"]
        assert manager.pids()[count - 1 :] == [pid]

    run_narya(home, "stop")
    stripped = {name: os.environ[name] for name in ("HOME", "PATH")}
    command = [sys.executable, "-X", "importtime", *NARYA[1:], "--home", home, "mcp"]
    bridge = subprocess.run(command, input=PING, env=stripped, capture_output=True, text=True)
    assert manager.pids()[3:] == [pid_of_host(home)]
    imported = {line.rpartition("|")[2].strip() for line in bridge.stderr.splitlines()}
    assert "narya.daemon.service" in imported
    assert not imported & {"trio", "mcp", "attrs", "attr"}


def test_the_service_restarts_after_a_crash_but_not_after_a_clean_stop(manager, home):
    manager.install(home)
    os.kill(pid_of_host(home), signal.SIGKILL)
    wait_until(lambda: len(manager.pids()) == 2 and is_listening(Home(home)))
    os.kill(pid_of_host(home), signal.SIGTERM)
    wait_until(manager.is_idle)
    assert len(manager.pids()) == 2


def test_a_broken_config_is_shown_with_its_line_and_is_tried_once(manager, home):
    manager.install(home)
    (home / "config.toml").write_text(BROKEN)
    result = run_narya(home, "restart")
    assert result.returncode == 1
    assert "line 2" in result.stderr
    wait_until(manager.is_idle)
    assert len(manager.pids()) == 2

    write_config(home, {})
    assert run_narya(home, "start").returncode == 0


@pytest.mark.parametrize(("fault", "cause"), [("absent", "No medium found"), ("config", "line 2")])
def test_an_install_that_cannot_work_leaves_the_running_host_alone(manager, home, fault, cause):
    run_narya(home, "start")
    pid = pid_of_host(home)
    (home / "config.toml" if fault == "config" else manager.state / fault).write_text(BROKEN)
    result = manager.service(home, "install")
    assert result.returncode == 1
    assert cause in result.stderr
    assert service_files() == []
    assert pid_of_host(home) == pid


def test_an_install_that_fails_late_is_undone_and_the_host_comes_back(manager, home):
    run_narya(home, "start")
    (manager.state / "refusing").touch()
    result = manager.service(home, "install")
    assert result.returncode == 1
    assert "Access denied" in result.stderr
    assert service_files() == []
    assert not (manager.state / "loaded").exists()
    assert is_listening(Home(home))


def test_a_service_whose_manager_is_out_of_reach_can_be_stopped_and_removed(manager, home):
    manager.install(home)
    (manager.state / "absent").touch()
    assert run_narya(home, "stop").returncode == 0
    assert not is_running(manager.pids()[0])
    assert "narya service uninstall" in run_narya(home, "start").stderr
    assert manager.service(home, "uninstall").returncode == 0
    assert service_files() == []


@pytest.mark.parametrize("kind", MANAGERS.values())
def test_each_home_has_one_name_however_it_is_reached(kind, home, scratch):
    (scratch / "link").symlink_to(home)
    assert kind(Home()).name == "narya"
    assert kind(Home(scratch / "link")).file == kind(Home(home)).file
    assert len({kind(Home(path)).file for path in (None, home, scratch / "other")}) == 3


def test_awkward_paths_stay_text_in_both_files(scratch, monkeypatch):
    home, python = Home(scratch / AWKWARD), scratch / "é %h $HOME python"
    python.symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(python))
    expected = [str(python), "-P", "-m", "narya", "serve", "--home", str(home.path)]
    assert plistlib.loads(MANAGERS["launchd"](home).definition())["ProgramArguments"][:7] == expected

    unit = scratch / "narya.service"
    unit.write_bytes(MANAGERS["systemd"](home).definition())
    settings = dict(line.split("=", 1) for line in unit.read_text().splitlines() if "=" in line)
    assert settings["KillMode"] == "mixed"
    assert "%" not in settings["ExecStart"].replace("%%", "")
    assert shlex.split(settings["ExecStart"].replace("%%", "%"))[:7] == [f":{python}", *expected[1:]]
    if shutil.which("systemd-analyze"):
        monkeypatch.setenv("XDG_RUNTIME_DIR", str(scratch))
        verdict = subprocess.run(
            ["systemd-analyze", "--user", "verify", unit], capture_output=True, text=True
        )
        assert verdict.returncode == 0, verdict.stderr
        assert unit.name not in verdict.stderr


@pytest.mark.parametrize("name", MANAGERS)
@pytest.mark.parametrize("folder", ["a\nRestart=no", "a\x1b[31m", "a\udcff"])
def test_a_home_that_is_not_text_is_refused(scratch, name, folder):
    result = run_narya(scratch / folder, "service", "print", "--for", name)
    assert (result.returncode, result.stdout) == (1, "")
    assert "control character or is not UTF-8" in result.stderr


def test_a_python_that_systemd_would_not_run_is_refused(home, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/it's/python")
    with pytest.raises(NaryaError, match="quote or a backslash"):
        MANAGERS["systemd"](Home(home)).definition()
