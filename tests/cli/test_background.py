import os
import subprocess
import sys
import warnings
from pathlib import Path

import psutil

import narya
from narya.daemon.lifecycle import start_host, stop_host
from narya.home import Home
from tests.support import PATIENCE, is_running


def test_stopping_a_host_of_another_version_warns_of_nothing(home, monkeypatch):
    start_host(Home(home))
    monkeypatch.setattr("narya.client.base.VERSION", "999")
    with warnings.catch_warnings(action="error"):
        assert not is_running(stop_host(Home(home)))


def test_a_background_host_is_a_fresh_program_and_no_child_of_its_starter(home):
    children = psutil.Process().children()
    start_host(Home(home))
    pid = narya.Client(home).host().pid
    assert psutil.Process().children() == children
    assert os.getsid(pid) == pid
    if sys.platform == "linux":
        flags = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[6])
        forked_without_exec = 0x40
        assert not flags & forked_without_exec


def test_a_bridge_of_the_first_release_can_still_start_a_host(home):
    command = [sys.executable, "-P", "-m", "narya.host.background", home]
    started = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=PATIENCE)
    assert (started.returncode, started.stderr) == (0, b"")
    assert is_running(narya.Client(home).host().pid)
