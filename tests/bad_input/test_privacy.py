"""What another user, or a server's process, can get at."""

import json
import stat
import subprocess
import sys

import psutil
import pytest

import narya
from narya.daemon.lifecycle import stop_host
from narya.home import Home
from narya.testing import sample_server
from tests.support import NARYA, run_narya, wait_until, write_config


@pytest.mark.parametrize("exists", [False, True])
def test_all_that_narya_makes_is_owner_only_under_umask_0(scratch, exists):
    home, sample = scratch / "new/home", sample_server()
    if exists:
        home.mkdir(parents=True)
        home.chmod(0o777)
    (scratch / "theirs.json").write_text(json.dumps({"s": sample}))
    try:
        assert run_narya(home, "import", scratch / "theirs.json", umask=0).returncode == 0
        assert run_narya(home, "add", "t", "--", sample["command"], *sample["args"], umask=0).returncode == 0
        client, rotated = narya.Client(home), home / "logs/servers/s.log.1"
        wait_until(lambda: client.call("s", "stderr", {"text": "line\n" * 100_000}) and rotated.exists())
        made = [home, *home.rglob("*"), *([] if exists else [home.parent])]
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in made}
    finally:
        stop_host(Home(home))
    assert {"config.toml", "narya.sock", "mcp.sock", "narya.db-wal", "narya.db-shm"} <= modes.keys()
    assert {name for name, mode in modes.items() if mode & 0o077} == set()


@pytest.mark.parametrize("command", ["start", "serve"])
def test_children_inherit_no_descriptor_even_if_the_host_did(home, scratch, command):
    report = (
        "import os, sys; "
        "open_ones = [n for n in range(3, 1024) if os.path.exists(f'/dev/fd/{n}')]; "
        "print('inherited', open_ones, file=sys.stderr); "
        # It stays, so that no child comes or goes while they are looked at.
        "sys.stdin.read()"
    )
    write_config(home, {"s": sample_server(), "report": {"command": sys.executable, "args": ["-c", report]}})
    with (
        (scratch / "inherited").open("w") as file,
        subprocess.Popen([*NARYA, "--home", home, command], pass_fds=[file.fileno()]),
    ):
        try:
            wait_until(lambda: run_narya(home, "status", "s", "--wait").returncode == 0)
            client = narya.Client(home)
            assert [line.text for line in wait_until(lambda: client.logs("report").items)] == ["inherited []"]
            children = psutil.Process(client.host().pid).children()
            held = [each.path for child in children for each in child.open_files()]
        finally:
            stop_host(Home(home))
    assert len(children) >= 3
    assert [path for path in held if path.startswith(str(scratch))] == []
