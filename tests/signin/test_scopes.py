import pytest

from narya.errors import NaryaError
from narya.toolservers.supervision import call_queue as traffic
from tests.signin.loopback import consent, query_of
from tests.signin.person import (
    SUM,
    asked,
    browse,
    echo,
    sign_in,
    signed_in_host,
    sum_is_refused_naming_the_sign_in,
)
from tests.support import ready_host, text_of


async def test_a_call_that_demands_more_scope_runs_once_it_is_granted(any_tracker):
    any_tracker.scope_of_tool["add"] = "write"
    async with signed_in_host(any_tracker.entry) as host:
        call = await host.client.submit_call(server="tracker", tool="add", arguments={"a": 1, "b": 2})
        assert set(query_of((await asked(host)).url)["scope"].split()) == {"read", "write"}
        (health,) = await host.client.tool_servers()
        assert (health.status, health.sign_in_url) == ("connected", None)
        assert await echo(host) == "hello"
        await sign_in(host)
        assert text_of((await host.client.tool_call(call.id, wait=30)).result) == "3"
        assert (await host.client.tool_server("tracker")).since == health.since


async def test_the_call_waits_briefly_and_then_fails_naming_the_sign_in(tracker, monkeypatch):
    monkeypatch.setattr(traffic, "WAIT_FOR_SIGN_IN", 0.5)
    tracker.scope_of_tool["add"] = "write"
    async with signed_in_host(tracker.entry) as host:
        await sum_is_refused_naming_the_sign_in(host, "needs more scope")
        await sign_in(host)
        assert text_of(await host.client.call(*SUM)) == "3"


async def test_a_refused_scope_fails_the_call_and_is_not_asked_for_again(tracker):
    tracker.scope_of_tool["add"] = "write"
    async with signed_in_host(tracker.entry) as host:
        call = await host.client.submit_call(server="tracker", tool="add", arguments={"a": 1, "b": 2})
        await browse(consent((await asked(host)).url, "deny"))
        assert "was refused" in (await host.client.tool_call(call.id, wait=30)).error.message
        with pytest.raises(NaryaError, match=r"needs more scope.*was refused"):
            await host.client.call(*SUM)
        assert not (await host.client.host()).sign_ins
        assert await echo(host) == "hello"


async def test_a_demand_for_a_scope_that_was_granted_is_an_error(any_tracker):
    any_tracker.scope_of_tool["add"], any_tracker.demands_for_ever = "read", True
    async with signed_in_host(any_tracker.entry) as host:
        with pytest.raises(NaryaError, match="scope read, which the last sign-in already asked for"):
            await host.client.call(*SUM)
        assert [method for _, method in any_tracker.requests].count("tools/call") == 1
        assert not (await host.client.host()).sign_ins
        assert await echo(host) == "hello"


async def test_a_login_to_a_connected_server_keeps_it_connected_and_keeps_its_scope(tracker):
    async with signed_in_host(tracker.entry) as host:
        before = await host.client.tool_server("tracker")
        await host.client.start_sign_in("tracker")
        assert query_of((await asked(host)).url)["scope"] == "read"
        await sign_in(host)
        assert (await host.client.tool_server("tracker")).since == before.since


async def test_client_credentials_get_no_scope_beyond_their_setting(provider, tracker):
    provider.add_client("robot", "robot-secret")
    tracker.scope_of_tool["add"] = "write"
    oauth = {"grant": "client_credentials", "client_id": "robot", "client_secret": "robot-secret"}
    async with ready_host({"tracker": tracker.entry | {"oauth": oauth}}) as host:
        with pytest.raises(NaryaError, match=r"a scope that is not in oauth\.scopes"):
            await host.client.call(*SUM)
        assert await echo(host) == "hello"
        assert len(provider.exchanges) == 1
