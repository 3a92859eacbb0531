"""A home that changes under its host."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest
import trio

import narya
from narya.daemon.lifecycle import is_listening
from narya.host import maintenance
from narya.host.sockets import Listener
from narya.testing import sample_server
from tests.gateway.agents import bridged
from tests.records.reading import data_of
from tests.store.locking import refusing_writes
from tests.support import eventually, is_running, ready_host, run_narya, text_of

PAGE = 4096


@pytest.fixture(autouse=True)
def _quick_looks(monkeypatch):
    monkeypatch.setattr(maintenance, "_CHECK_EVERY", 0.02)


async def test_deleted_sockets_are_made_again_and_open_connections_go_on():
    async with ready_host({"s": sample_server()}) as host, bridged(host) as agent:
        paths = (host.home.socket, host.home.bridge_socket)
        for path in paths:
            path.unlink()
        await eventually(lambda: all(path.is_socket() for path in paths))
        assert {path.stat().st_mode & 0o777 for path in paths} == {0o600}
        assert [server.status for server in await host.client.tool_servers()] == ["connected"]
        async with bridged(host) as newcomer:
            for each in (agent, newcomer):
                assert text_of(await each.call("s__echo", {"text": "x"})) == "x"
    assert not any(path.exists() for path in paths)


async def test_a_socket_that_cannot_be_made_is_reported_once_and_made_when_it_can_be():
    async with ready_host({}) as host:
        host.home.socket.unlink()
        host.home.socket.mkdir()
        await eventually(lambda: "Cannot listen" in host.home.host_log.read_text())
        await trio.sleep(5 * maintenance._CHECK_EVERY)
        host.home.socket.rmdir()
        await eventually(lambda: is_listening(host.home))
        assert host.home.host_log.read_text().count("Cannot listen") == 1


@pytest.mark.parametrize("lose", [shutil.rmtree, lambda home: (home / "host.lock").unlink()])
async def test_a_host_that_loses_its_lock_stops_and_leaves_its_successor_alone(home, nursery, lose):
    ended = []

    async def first(task_status):
        try:
            # It takes two seconds to stop, by when its successor is serving.
            await narya.serve(
                home, {"servers": {"s": sample_server(faults={"stubborn"})}}, task_status=task_status
            )
        except narya.NaryaError as error:
            ended.append(error)

    old = await nursery.start(first)
    await old.ready()
    pid = (await old.client.tool_server("s")).pid
    lose(home)
    async with ready_host({"new": {}}, home=home) as host:
        files = {path: path.stat().st_ino for path in home.iterdir()}
        (error,) = await eventually(lambda: ended)
        assert error.code == "NRY-1102"
        assert "host.lock was deleted or replaced" in error.message
        assert not is_running(pid)
        assert {path: path.stat().st_ino for path in home.iterdir()} == files
        assert [server.name for server in await host.client.tool_servers()] == ["new"]
        assert await data_of(host, "host.started")


async def test_deleted_log_folders_are_made_again():
    async with ready_host({"s": sample_server()}) as host:
        host.home.logs.rename(host.home.path / "gone")
        await eventually(host.home.server_logs.is_dir)
        await host.client.call("s", "stderr", {"text": "later\n"})

        async def lines():
            return [line.text for line in (await host.client.logs("s")).items]

        assert "later" in await eventually(lines)
        assert host.home.logs.stat().st_mode & 0o777 == 0o700


async def test_a_deleted_store_is_named_and_agents_calls_go_on():
    async with ready_host({"s": sample_server()}) as host, bridged(host) as agent:
        host.home.store.unlink()
        await eventually(lambda: "was deleted" in host.home.host_log.read_text())
        status = await trio.to_thread.run_sync(run_narya, host.home.path, "status")
        assert "narya.db was deleted or replaced" in status.stderr
        with pytest.raises(narya.NaryaError, match=r"narya\.db was deleted or replaced") as caught:
            await host.client.submit_call("s", "mirror")
        assert caught.value.code == "NRY-0012"
        assert text_of(await agent.call("s__echo", {"text": "x"})) == "x"


async def test_submissions_to_a_store_that_is_already_refusing_share_one_wait():
    async with ready_host({"s": sample_server()}) as host:

        async def refused():
            with pytest.raises(narya.NaryaError, match="refused a write"):
                await host.client.submit_call("s", "mirror")

        # One after another, their waits for the lock would take 50 s, and hold up a stop as long.
        with refusing_writes(host.home.store), trio.fail_after(25):
            await refused()
            async with trio.open_nursery() as nursery:
                for _ in range(100):
                    nursery.start_soon(refused)


async def test_a_home_that_lost_its_write_permission_gets_it_back(home):
    home.chmod(0o500)
    async with ready_host({}, home=home) as host:
        assert await host.client.tool_servers() == []
    assert home.stat().st_mode & 0o777 == 0o700


def damage(store, table):
    with closing(sqlite3.connect(store)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
    with store.open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(b"\xff" * PAGE)
    return store.read_bytes()


@pytest.mark.parametrize("table", ["records", "credentials", "call_counts", "known_tools"])
async def test_damage_in_a_page_that_a_start_reads_refuses_it_and_changes_nothing(home, table):
    async with ready_host({}, home=home) as host:
        pass
    before = damage(host.home.store, table)
    with pytest.raises(narya.NaryaError, match=r"is damaged.*move it aside") as caught:
        await narya.serve(home, {})
    assert caught.value.code == "NRY-1104"
    assert host.home.store.read_bytes() == before


@pytest.mark.parametrize("text", [b"CREATE TABLE call_counts", b"the-token", b'{"echo"'])
async def test_garbled_text_in_the_store_refuses_a_start_and_is_not_quoted(home, text):
    async with ready_host({}, home=home) as host:
        pass
    with closing(sqlite3.connect(host.home.store)) as db, db:
        db.execute("INSERT INTO credentials VALUES ('s', 'key', 'the-token', 0)")
        db.execute("INSERT INTO known_tools VALUES ('s', ?)", (b'{"echo": "0"}',))
    host.home.store.write_bytes(host.home.store.read_bytes().replace(text, text[:2] + b"\xff" + text[3:]))
    with pytest.raises(narya.NaryaError, match="is damaged") as caught:
        await narya.serve(home, {})
    assert "token" not in caught.value.message


async def test_damage_that_is_found_later_is_named_and_ends_all_writing_but_no_agents_calls(home):
    async with ready_host({}, home=home) as host:
        pass
    before = damage(host.home.store, "records_by_type")
    async with ready_host({"s": sample_server()}, home=home) as host, bridged(host) as agent:
        with pytest.raises(narya.NaryaError, match="is damaged") as unread:
            await data_of(host, "host.started")
        with pytest.raises(narya.NaryaError, match="is damaged") as unwritten:
            await host.client.submit_call("s", "mirror")
        assert (unread.value.code, unwritten.value.code) == ("NRY-1104", "NRY-0012")
        assert text_of(await agent.call("s__echo", {"text": "x"})) == "x"
    assert host.home.store.read_bytes() == before


async def test_a_successors_socket_is_left_alone_even_if_it_has_our_inode(scratch):
    ours = Listener(path := scratch / "socket")
    os.utime(path, (0, 0))  # All that tells such a socket from ours.
    ours.close()
    assert path.is_socket()
