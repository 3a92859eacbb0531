from contextlib import asynccontextmanager

import pytest
import trio

import narya
from narya import NaryaError
from narya.testing import sample_server
from tests.gateway.agents import TOOLS_CHANGED, bridged
from tests.support import eventually, reaches, received, text_of, write_config


@asynccontextmanager
async def host_on_file(home, servers, **sections):
    write_config(home, servers, **sections)
    async with narya.open_host(home) as host:
        await host.ready()
        yield host


async def edit(host, servers, **sections):
    write_config(host.home.path, servers, **sections)
    await host.client.reload_config()


async def pids(host):
    return {
        server.name: (await host.client.tool_server(server.name)).pid
        for server in await host.client.tool_servers()
    }


async def variable(host, name):
    return (await host.client.call("a", "about"))["structuredContent"]["env"].get(name)


async def test_a_save_touches_only_the_servers_whose_connection_changed(home):
    same = {"kept": sample_server(), "ruled": sample_server(), "moved": sample_server()}
    async with host_on_file(home, same | {"gone": sample_server()}) as host:
        before = await pids(host)
        ruled = sample_server() | {"deny": ["echo"], "ping_timeout": 3}
        write_config(home, same | {"ruled": ruled, "moved": sample_server(tools=1), "added": sample_server()})

        async def has_reloaded():
            return (await host.client.records(type="config.reloaded")).items

        (record,) = await eventually(has_reloaded)
        await host.ready()
        after = await pids(host)
        with pytest.raises(NaryaError, match="deny"):
            await host.client.call("ruled", "echo", {"text": "x"})
    assert record.data == {"added": ["added"], "removed": ["gone"], "changed": ["moved", "ruled"]}
    assert list(after) == ["added", "kept", "moved", "ruled"]
    assert [name for name in same if after[name] != before[name]] == ["moved"]


async def test_a_changed_variable_restarts_the_server_that_uses_it(home):
    (home / ".env").write_text("COLOUR=red\n")
    async with host_on_file(home, {"a": sample_server() | {"env": {"COLOUR": "${COLOUR}"}}}) as host:
        (home / ".env").write_text("COLOUR=blue\n")

        async def is_blue():
            return await variable(host, "COLOUR") == "blue"

        await eventually(is_blue)


@pytest.mark.parametrize("after", [{"a": sample_server() | {"env": {"NEW": "1"}}}, {"a": {"typo": 1}}, {}])
async def test_a_call_in_flight_ends_before_its_server_is_restarted_or_removed(home, scratch, after):
    journal = scratch / "journal"
    async with host_on_file(home, {"a": sample_server(journal=journal)}) as host:
        call = await host.client.submit_call("a", "sleep", {"seconds": 1})
        await eventually(lambda: received(journal, "tools/call"))
        await edit(host, after)
        if "env" in after.get("a", {}):
            assert await variable(host, "NEW") == "1"
        assert (await host.client.tool_call(call.id, wait=30)).status == "succeeded"


async def test_a_typo_lifts_no_rule_and_mending_it_brings_the_server_back(home):
    async with host_on_file(home, {"a": sample_server() | {"deny": ["echo"]}}) as host:
        await edit(host, {"a": sample_server() | {"dney": ["echo"]}})
        assert "dney" in (await reaches(host, "a", "down")).last_error
        with pytest.raises(NaryaError):
            await host.client.call("a", "echo", {"text": "x"})
        await edit(host, {"a": sample_server()})
        assert text_of(await host.client.call("a", "echo", {"text": "x"})) == "x"


async def test_a_broken_file_leaves_the_running_config_and_the_handshake_as_they_were(home):
    async with host_on_file(home, {"a": sample_server()}, host={"pign": 1}) as host:
        before, diagnostics = await pids(host), (await host.client.host()).diagnostics
        (home / "config.toml").write_text("[servers.a\n")
        await host.client.reload_config()
        assert "line 1" in (await host.client.config()).error
        assert await pids(host) == before

        await edit(host, {"a": sample_server()})
        mended = await host.client.config()
        assert (mended.error, mended.diagnostics) == (None, [])
        assert (await host.client.host()).diagnostics == diagnostics != []


async def test_a_file_that_is_empty_in_the_middle_of_a_save_changes_nothing(home):
    async with host_on_file(home, {"a": sample_server()}) as host:
        before = await pids(host)
        (home / "config.toml").write_text("")
        await trio.sleep(1.6)
        await edit(host, {"a": sample_server()})
        assert await pids(host) == before


async def test_agents_hear_of_a_new_rule_and_their_own_instances_follow_an_edit(home):
    entry = sample_server() | {"scope": "client"}
    async with host_on_file(home, {"a": entry}) as host, bridged(host) as agent:
        await agent.about("a")
        await edit(host, {"a": entry | {"deny": ["echo"]}})
        await agent.notice(TOOLS_CHANGED)
        assert "a__echo" not in await agent.tools()
        await edit(host, {"a": entry | {"env": {"NEW": "1"}}})
        assert (await agent.about("a"))["env"]["NEW"] == "1"


async def test_a_log_is_paged_newest_first(home):
    async with host_on_file(home, {"a": sample_server()}) as host:
        await host.client.call("a", "stderr", {"text": "one\ntwo\nthree"})

        async def newest():
            page = await host.client.logs("a", limit=2)
            return page.next_cursor and page

        first = await eventually(newest)
        second = await host.client.logs("a", limit=2, cursor=first.next_cursor)
    assert [line.text for line in first.items + second.items] == ["three", "two", "one"]


@pytest.mark.parametrize("cut_above", ["[servers", "deny"])
async def test_a_half_saved_file_is_outwaited_even_when_a_reload_is_asked_for(home, cut_above):
    async with host_on_file(home, {"a": sample_server() | {"deny": ["echo"]}}) as host:
        path = home / "config.toml"
        whole = path.read_text()
        path.write_text(whole.partition(cut_above)[0])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: host.client.reload_config(settle=True))
            await trio.sleep(1.6)
            path.write_text(whole)
        assert not (await host.client.records(type="config.reloaded")).items


async def test_a_new_target_starts_its_attempts_afresh(home):
    async with host_on_file(home, {"a": {"command": "no-such-program"}}) as host:
        await edit(host, {"a": {"typo": 1}})
        assert (await host.client.tool_server("a")).attempts == 0
    assert "The config was reloaded: changed a." in (home / "logs/host.log").read_text()
