import json
import os
import signal
import socket
import stat

import pytest
import trio

import narya
from narya.home.lock import is_locked
from narya.host import maintenance
from narya.testing import sample_server
from tests.records.reading import logged
from tests.support import eventually, is_running, ready_host


async def test_serve_runs_until_cancelled_and_leaves_nothing(home):
    async with trio.open_nursery() as nursery:
        host = await nursery.start(narya.serve, home, {"servers": {"s": sample_server()}})
        await host.ready()
        pid = (await host.client.tool_server("s")).pid
        assert json.loads(host.home.registration.read_text())["pid"] == (await host.client.host()).pid
        nursery.cancel_scope.cancel()
    assert not is_running(pid)
    assert not is_locked(host.home)
    assert {path.name for path in home.iterdir()} == {"host.lock", "logs", "narya.db"}


async def test_hosts_share_a_process_in_temporary_homes_with_no_signal_handler(scratch):
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    async with ready_host({"one": {}}) as first, ready_host({"two": {}}) as second:
        assert [each.name for each in await first.client.tool_servers()] == ["one"]
        assert [each.name for each in await second.client.tool_servers()] == ["two"]
        assert '"two"' not in first.home.host_log.read_text()
        assert [signal.getsignal(number) for number in signal.valid_signals()] == handlers
    assert not first.home.path.exists()
    assert not any((scratch / "user").iterdir())


async def test_a_second_host_is_refused_and_disturbs_nothing(home, monkeypatch):
    # Or the first host would itself change its store, by copying the log into it.
    monkeypatch.setattr(maintenance, "_CHECK_EVERY", 3600)

    def files():
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in home.rglob("*")}

    async with ready_host({}, home=home) as host:
        await logged(host, "host.started", at_least=1)
        before = files()
        with pytest.raises(narya.NaryaError, match=rf"pid {os.getpid()}\) already runs"):
            await narya.serve(home)
        assert files() == before
        assert await host.client.tool_servers() == []


async def test_what_a_dead_host_left_is_recovered(home):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(home / "narya.sock"))
    (home / "host.json").write_text('{"pid": 1}')
    (home / "host.lock").touch()
    async with ready_host({}, home=home) as host:
        assert json.loads(host.home.registration.read_text())["pid"] == (await host.client.host()).pid


async def test_a_socket_path_that_is_too_long_is_refused_before_anything_is_made(scratch):
    home = scratch / ("h" * 100)
    with pytest.raises(narya.NaryaError, match="socket path is too long"):
        await narya.serve(home)
    assert not home.exists()


async def test_a_config_that_cannot_be_parsed_stops_the_start_and_frees_the_home(home):
    (home / "config.toml").write_text("[servers")
    with pytest.raises(narya.NaryaError, match="line 1"):
        await narya.serve(home)
    assert [path.name for path in home.iterdir() if path.name in ("host.json", "narya.sock")] == []


async def test_every_file_is_owner_only_whatever_the_umask(scratch):
    home, umask = scratch / "new", os.umask(0)
    try:
        async with ready_host({"s": sample_server()}, home=home) as host:
            await host.client.call("s", "stderr", {"text": "a line"})
            await eventually((host.home.server_logs / "s.log").exists)
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (home, *home.rglob("*"))}
    finally:
        os.umask(umask)
    assert {"narya.sock", "narya.db", "narya.db-wal", "host.json", "host.lock", "host.log"} <= modes.keys()
    assert {name for name, mode in modes.items() if mode & 0o077} == set()


@pytest.mark.parametrize("error", [KeyError("mine"), ExceptionGroup("mine", [KeyError()]), SystemExit(2)])
async def test_an_error_in_the_block_comes_out_as_it_was_raised(error):
    with pytest.raises(type(error)) as caught:
        async with narya.open_host():
            raise error
    assert caught.value is error
