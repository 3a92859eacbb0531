"""A disk that is read-only, or has no room. A limit on the size of files mostly stands in for a full one."""

import resource
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

import narya
from narya.testing import sample_server
from tests.gateway.agents import bridged
from tests.support import NARYA, run_narya, text_of, wait_until, write_config

UNLIMITED = resource.RLIM_INFINITY


def room_for(size):
    return partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, UNLIMITED))


@pytest.mark.parametrize("size", [0, 1000, 5000])
def test_a_start_on_a_full_disk_says_so_and_the_next_one_works(home, size):
    refused = run_narya(home, "start", preexec_fn=room_for(size))
    assert refused.returncode == 1
    assert "Check the disk's space" in refused.stderr
    assert "Traceback" not in refused.stderr
    assert run_narya(home, "start").returncode == 0


def test_an_edit_on_a_full_disk_leaves_the_config_as_it_was(home):
    write_config(home, {"a": sample_server(), "b": sample_server()})
    before = (home / "config.toml").read_bytes()
    refused = run_narya(home, "remove", "a", preexec_fn=room_for(10))
    assert refused.returncode == 1
    assert "config.toml" in refused.stderr
    assert "Traceback" not in refused.stderr
    assert (home / "config.toml").read_bytes() == before


async def test_a_host_serves_agents_on_a_full_disk_and_saves_their_records_later(home, serve):
    write_config(home, {"s": sample_server()})
    host, client = serve(), narya.Client(home)
    wait_until(lambda: run_narya(home, "status", "--wait", "--check").returncode == 0)
    host.rlimit(resource.RLIMIT_FSIZE, (0, UNLIMITED))
    async with bridged(home) as agent:
        assert text_of(await agent.call("s__echo", {"text": "x"})) == "x"
    with pytest.raises(narya.NaryaError, match="Check the disk's space") as caught:
        client.submit_call("s", "mirror")
    assert caught.value.code == "NRY-0012"
    assert [server.status for server in client.tool_servers()] == ["connected"]

    host.rlimit(resource.RLIMIT_FSIZE, (UNLIMITED, UNLIMITED))
    (recovered,) = wait_until(lambda: list(client.all_records(type="store.recovered")))
    assert recovered.data["lostRecords"] == 0
    assert [record.data["tool"] for record in client.all_records(type="tool-call")] == ["echo"]
    with closing(sqlite3.connect(home / "narya.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.timeout(120)
@pytest.mark.parametrize("ending", ["room", "crash"])
def test_a_disk_that_fills_in_a_turn_runs_no_unstored_call_and_the_session_goes_on(home, scratch, ending):
    (scratch / "project").mkdir()
    script = 'mount -t tmpfs -o size=8m,mode=700 tmpfs "$0" && exec "$@"'
    program = [sys.executable, "-m", "tests.faults.full_disk", home, scratch, ending]
    ended = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, home, *program],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize("command", [["start"], ["serve"], ["add", "more", "--", "true"], ["remove", "a"]])
def test_a_read_only_file_system_is_named(home, command):
    write_config(home, {"a": sample_server()})
    # The mount exists only in this command's own namespace.
    script = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    refused = subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, home, *NARYA, "--home", home, *command],
        capture_output=True,
        text=True,
        timeout=30,
    )
    assert refused.returncode == 1
    assert f"Cannot write in Narya's home {home}: Read-only file system" in refused.stderr
    assert "Traceback" not in refused.stderr


def test_a_store_from_a_newer_release_stops_the_start_and_is_left_as_it_is(home):
    for command in ("start", "stop"):
        run_narya(home, command)
    with closing(sqlite3.connect(home / "narya.db")) as db:
        db.execute("PRAGMA user_version = 1000")
    before = (home / "narya.db").read_bytes()
    refused = run_narya(home, "start")
    assert refused.returncode == 1
    assert "a newer Narya wrote it" in refused.stderr
    assert (home / "narya.db").read_bytes() == before
