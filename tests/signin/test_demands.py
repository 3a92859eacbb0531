"""Servers that want a sign-in for only some requests, or that no sign-in satisfies."""

from datetime import timedelta

import pytest
from flask import request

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
from tests.signin.provider import running_provider
from tests.support import reaches, ready_host, text_of


def posted():
    return request.get_json(silent=True) or {}


def guard_only_calls(server):
    server.interfere = lambda _: None if posted().get("method") == "tools/call" else server._forward()


def answer_add_with(server, status, challenge):
    answer = ("", status, {"WWW-Authenticate": challenge})
    server.interfere = lambda _: answer if posted().get("params", {}).get("name") == "add" else None


async def submit_sum(host):
    return await host.client.submit_call(server="tracker", tool="add", arguments={"a": 1, "b": 2})


async def test_a_server_that_guards_only_calls_asks_and_stays_connected(any_tracker):
    guard_only_calls(any_tracker)
    async with ready_host({"tracker": any_tracker.entry}) as host:
        before = await reaches(host, "tracker", "connected")
        call = await submit_sum(host)
        await sign_in(host)
        assert text_of((await host.client.tool_call(call.id, wait=30)).result) == "3"
        assert (await host.client.tool_server("tracker")).since == before.since


async def test_a_guarded_call_fails_naming_the_sign_in_and_a_refusal_pauses_asking(tracker, monkeypatch):
    monkeypatch.setattr(traffic, "WAIT_FOR_SIGN_IN", 0.5)
    guard_only_calls(tracker)
    async with ready_host({"tracker": tracker.entry}) as host:
        waiting = await sum_is_refused_naming_the_sign_in(host, "needs a sign-in for this call")
        await browse(consent(waiting.url, "deny"))
        with pytest.raises(NaryaError, match=r"needs a sign-in.*was refused"):
            await host.client.call(*SUM)
        assert not (await host.client.host()).sign_ins


async def test_one_tool_that_always_answers_401_fails_alone(provider, any_tracker):
    answer_add_with(any_tracker, 401, "Bearer")
    async with signed_in_host(any_tracker.entry) as host:
        before = await host.client.tool_server("tracker")
        for _ in range(6):
            with pytest.raises(NaryaError, match="401 Unauthorized, even with a new token"):
                await host.client.call(*SUM)
        assert await echo(host) == "hello"
        assert (await host.client.tool_server("tracker")).since == before.since
        assert not (await host.client.host()).sign_ins
        assert len(provider.refreshes) <= 3


async def test_a_demand_that_names_no_scope_says_so(tracker):
    answer_add_with(tracker, 403, 'Bearer error="insufficient_scope"')
    async with signed_in_host(tracker.entry) as host:
        with pytest.raises(NaryaError, match=r"more scope, but does not say which.*oauth\.scopes"):
            await host.client.call(*SUM)


async def test_a_refused_scope_neither_delays_nor_explains_the_next_sign_in(provider, tracker):
    tracker.scope_of_tool["add"] = "write"
    async with signed_in_host(tracker.entry) as host:
        await submit_sum(host)
        await browse(consent((await asked(host)).url, "deny"))
        provider.access_tokens.clear()
        provider.refresh_tokens.clear()
        with pytest.raises(NaryaError, match="needs a sign-in, and waits for a person"):
            await echo(host)
        waiting = await reaches(host, "tracker", "waiting-for-sign-in")
        assert query_of(waiting.sign_in_url)["scope"] == "read"


async def test_a_login_after_a_refused_scope_asks_for_it_even_beyond_the_setting(tracker):
    tracker.scope_of_tool["add"] = "write"
    async with signed_in_host(tracker.entry | {"oauth": {"scopes": ["read"]}}) as host:
        await submit_sum(host)
        await browse(consent((await asked(host)).url, "deny"))
        await host.client.start_sign_in("tracker")
        await sign_in(host)
        assert text_of(await host.client.call(*SUM)) == "3"


async def test_a_server_that_rejects_the_token_from_a_sign_in_reads_down_and_pauses(tracker):
    tracker.interfere = lambda _: tracker._challenge(401, "invalid_token", "read")
    async with ready_host({"tracker": tracker.entry}) as host:
        await browse(consent((await asked(host)).url))
        down = await reaches(host, "tracker", "down")
        assert down.last_error == "the server does not accept the token from the sign-in"
        assert down.next_retry_at - down.since > timedelta(seconds=290)
        assert not (await host.client.host()).sign_ins


async def test_a_server_that_changes_provider_during_a_sign_in_asks_again_at_once(tracker):
    with running_provider() as other:
        async with ready_host({"tracker": tracker.entry}) as host:
            first = await asked(host)
            tracker.provider = other
            await browse(consent(first.url))
            assert (await asked(host, other_than=first.url)).url.startswith(other.issuer)
            await sign_in(host)
