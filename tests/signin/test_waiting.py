import socket
from datetime import timedelta
from urllib.parse import urlencode

import psutil
import pytest
import trio

from narya.errors import NaryaError, Problem
from tests.gateway.agents import bridged
from tests.signin.loopback import consent, query_of
from tests.signin.person import asked, browse, echo, redirect_port, sign_in, signed_in_host
from tests.signin.protected import protected_server
from tests.support import eventually, reaches, ready_host, reserved_port, text_of


@pytest.fixture
def _port_stays_free(monkeypatch):
    """No other test is given the host's redirect port between one host and the next."""
    listen = trio.open_tcp_listeners
    monkeypatch.setattr(
        trio, "open_tcp_listeners", lambda port, host: listen(port or reserved_port(), host=host)
    )


def listening_on(port):
    sockets = psutil.Process().net_connections("tcp")
    return [each.laddr.ip for each in sockets if each.status == "LISTEN" and each.laddr.port == port]


async def test_a_server_waits_for_a_person_and_connects_when_they_finish(provider, any_tracker):
    async with ready_host({"tracker": any_tracker.entry}) as host:
        (health,) = await host.client.tool_servers()
        requests = len(any_tracker.requests)
        (waiting,) = (await host.client.host()).sign_ins
        assert len(any_tracker.requests) == requests
        assert (health.status, health.tools, health.last_error) == ("waiting-for-sign-in", 0, None)
        assert (health.sign_in_url, health.since) == (waiting.url, waiting.since)
        assert health.sign_in_expires_at == waiting.expires_at == waiting.since + timedelta(seconds=300)
        assert waiting.url.startswith(f"{provider.issuer}/authorize?")
        assert listening_on(redirect_port(waiting.url)) == ["127.0.0.1"]
        with pytest.raises(NaryaError, match="narya login tracker") as refusal:
            await echo(host)
        assert refusal.value.problem is Problem.SIGN_IN_NEEDED

        assert "You are signed in to tracker" in (await sign_in(host)).text
        assert await echo(host) == "hello"
        (health,) = await host.client.tool_servers()
        assert (health.status, health.sign_in_url, health.sign_in_expires_at) == ("connected", None, None)
        assert not (await host.client.host()).sign_ins
        assert not listening_on(redirect_port(waiting.url))


async def test_the_wait_outlasts_connect_timeout(tracker):
    async with ready_host({"tracker": tracker.entry | {"connect_timeout": 2}}) as host:
        waiting = await asked(host)
        await trio.sleep(2.2)
        assert await asked(host) == waiting
        await sign_in(host)


async def test_an_ignored_sign_in_is_asked_ever_less_often_and_opens_no_browser(
    tracker, scratch, monkeypatch
):
    monkeypatch.setenv("BROWSER", f"touch {scratch}/opened %s")
    window = timedelta(seconds=0.5)
    async with ready_host({"tracker": tracker.entry | {"sign_in_window": 0.5}}) as host:
        waiting = await asked(host)
        for windows in (1, 2):
            down = await reaches(host, "tracker", "down")
            assert down.last_error == "nobody completed the sign-in"
            ignored, waiting = waiting, await asked(host, other_than=waiting.url)
            assert waiting.since - ignored.expires_at >= windows * window
    assert not (scratch / "opened").exists()


@pytest.mark.usefixtures("_port_stays_free")
async def test_the_sign_in_after_an_abandoned_one_works_with_an_exact_redirect(provider, tracker, home):
    async with ready_host({"tracker": tracker.entry | {"sign_in_window": 0.5}}, home=home) as host:
        abandoned = await asked(host)
        await reaches(host, "tracker", "down")
    async with ready_host({"tracker": tracker.entry}, home=home) as host:
        assert (await browse(consent(abandoned.url))).status == 400
        await sign_in(host)
    assert len(provider.clients) == 1


@pytest.mark.usefixtures("_port_stays_free")
async def test_a_sign_in_works_when_another_program_has_taken_the_port(tracker, home):
    async with ready_host({"tracker": tracker.entry}, home=home) as host:
        port = redirect_port((await asked(host)).url)
    with socket.create_server(("127.0.0.1", port)):
        async with signed_in_host(tracker.entry, home=home) as host:
            assert await echo(host) == "hello"


async def test_a_refusal_by_the_person_is_reported_and_login_asks_again_at_once(tracker):
    async with ready_host({"tracker": tracker.entry}) as host:
        waiting = await asked(host)
        page = await browse(consent(waiting.url, "deny"))
        assert "You are not signed in to tracker" in page.text
        down = await reaches(host, "tracker", "down")
        assert down.last_error.startswith("the sign-in was refused (access_denied")
        assert not listening_on(redirect_port(waiting.url))
        with pytest.raises(NaryaError, match=r"was refused.*narya login tracker"):
            await echo(host)
        await host.client.start_sign_in("tracker")
        await sign_in(host)


async def test_a_refusal_by_the_provider_is_shown_as_text(tracker):
    async with ready_host({"tracker": tracker.entry}) as host:
        sent = query_of((await asked(host)).url)
        query = {"state": sent["state"], "error": "invalid_scope", "error_description": "<b>no</b>\x1b[2J"}
        page = await browse(f"{sent['redirect_uri']}?{urlencode(query)}")
        assert "&lt;b&gt;no&lt;/b&gt;" in page.text
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        reason = (await reaches(host, "tracker", "down")).last_error
        assert reason.startswith("the provider refused the sign-in (invalid_scope: <b>no</b>")
        assert reason.isprintable()


async def test_a_code_that_the_provider_rejects_is_reported(provider, tracker):
    async with ready_host({"tracker": tracker.entry}) as host:
        redirect = consent((await asked(host)).url)
        provider.codes.clear()
        assert "invalid_grant" in (await browse(redirect)).text
        assert "the provider refused the sign-in" in (await reaches(host, "tracker", "down")).last_error


async def test_several_wait_at_once_and_a_wrong_or_replayed_state_ends_no_wait(provider, tracker):
    with protected_server(provider) as wiki:
        async with ready_host({"tracker": tracker.entry, "wiki": wiki.entry}) as host:
            first, second = await asked(host), await asked(host, "wiki")
            redirect = consent(first.url)
            state = query_of(redirect)["state"]
            for wrong in (redirect.replace(state, "x" + state), redirect.partition("?")[0]):
                assert (await browse(wrong)).status == 400
            assert list((await host.client.host()).sign_ins) == [first, second]
            assert (await browse(redirect)).status == 200
            assert "does not work" in (await browse(redirect)).text
            assert list((await host.client.host()).sign_ins) == [second]
            await sign_in(host, "wiki")
            assert await echo(host, name="wiki") == await echo(host) == "hello"
            await eventually(lambda: not listening_on(redirect_port(first.url)))


async def test_a_fresh_window_replaces_the_one_that_waits(tracker):
    async with ready_host({"tracker": tracker.entry}) as host:
        old = await asked(host)
        await host.client.start_sign_in("tracker")
        assert (await asked(host, other_than=old.url)).expires_at > old.expires_at
        assert (await browse(consent(old.url))).status == 400
        await sign_in(host)


async def test_an_address_may_be_pasted_without_its_scheme(tracker):
    async with ready_host({"tracker": tracker.entry}) as host:
        await host.client.finish_sign_in("tracker", consent((await asked(host)).url).removeprefix("http://"))
        await reaches(host, "tracker", "connected")


async def test_a_provider_that_is_down_at_first_is_tried_again(provider, tracker):
    provider.is_down = True
    async with ready_host({"tracker": tracker.entry}) as host:
        assert "provider is unavailable" in (await reaches(host, "tracker", "down")).last_error
        provider.is_down = False
        await sign_in(host)


async def test_a_fresh_login_applies_to_an_agents_own_instance(tracker):
    async with signed_in_host(tracker.entry | {"scope": "client"}) as host, bridged(host) as agent:

        async def call():
            return text_of(await agent.call("tracker__about"))

        await call()
        await host.client.sign_out("tracker")
        refused = await asked(host)
        assert refused.url in await call()
        await browse(consent(refused.url, "deny"))
        assert "was refused" in await call()
        await host.client.start_sign_in("tracker")
        fresh = await asked(host)
        assert fresh.url in await call()
        await sign_in(host)
        assert "pid" in await call()


async def test_an_answer_that_names_another_provider_is_refused_in_plain_words(tracker):
    async with ready_host({"tracker": tracker.entry}) as host:
        page = await browse(consent((await asked(host)).url) + "&iss=other")
        assert "names a different provider from the one that was asked" in page.text
