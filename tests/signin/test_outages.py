"""A server or a provider that is down must not look like a sign-out."""

from threading import Event

import pytest
from mcp.client.oauth import _backoff, _token_manager

from narya.errors import NaryaError
from tests.signin.loopback import consent
from tests.signin.person import asked, browse, echo, sign_in, signed_in_host
from tests.support import PATIENCE, eventually, reaches, ready_host


@pytest.mark.parametrize("status", [400, 500])
async def test_error_pages_in_place_of_a_refresh_are_retried_until_it_works(
    provider, tracker, monkeypatch, status
):
    # In place of the SDK's five minutes before it gives up, and of its pauses.
    monkeypatch.setattr(_token_manager, "_REDISCOVER_AFTER_SECONDS", 0)
    monkeypatch.setattr(_backoff, "_BACKOFF_SECONDS", (0,))
    async with signed_in_host(tracker.entry) as host:
        with monkeypatch.context() as outage:
            outage.setitem(provider.app.view_functions, "_token", lambda: ("<h1>Oops</h1>", status))
            provider.access_tokens.clear()
            await host.client.restart("tracker")

            async def tried_twice():
                down = await reaches(host, "tracker", "down")
                return down.attempts >= 2 and down

            assert "provider is unavailable" in (await eventually(tried_twice)).last_error
            assert not (await host.client.host()).sign_ins
            await host.client.start_sign_in("tracker")
            await asked(host)
        await reaches(host, "tracker", "connected")
        assert not (await host.client.host()).sign_ins
        assert provider.refreshes == [200]


async def test_a_server_that_is_down_for_another_reason_is_retried_beside_a_login(tracker):
    async with signed_in_host(tracker.entry) as host:
        tracker.interfere = lambda token: token and ("", 502)
        await host.client.restart("tracker")
        await reaches(host, "tracker", "down")
        await host.client.start_sign_in("tracker")
        waiting = await asked(host)
        assert "502" in (await host.client.tool_server("tracker")).last_error
        tracker.interfere = lambda _: None
        await reaches(host, "tracker", "connected")
        assert await asked(host) == waiting


async def test_an_abandoned_login_does_not_delay_a_sign_in_that_is_needed(provider, tracker):
    async with signed_in_host(tracker.entry) as host:
        await host.client.start_sign_in("tracker")
        await browse(consent((await asked(host)).url, "deny"))
        provider.access_tokens.clear()
        provider.refresh_tokens.clear()
        with pytest.raises(NaryaError, match="waits for a person"):
            await echo(host)


async def test_the_old_page_is_not_shown_while_a_slow_provider_starts_a_fresh_login(provider, tracker):
    async with ready_host({"tracker": tracker.entry}) as host:
        await asked(host)
        released = Event()
        provider.app.view_functions["_describe"] = lambda: released.wait(PATIENCE) and provider._describe()
        await host.client.start_sign_in("tracker")
        (health,) = await host.client.tool_servers()
        assert (health.status, health.sign_in_url, health.last_error) == ("connecting", None, None)
        assert not (await host.client.host()).sign_ins
        released.set()
        await sign_in(host)
