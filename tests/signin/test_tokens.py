import sqlite3
from contextlib import closing

import pytest
import trio

from narya.errors import NaryaError, Problem
from tests.signin.loopback import consent
from tests.signin.person import asked, browse, echo, sign_in, signed_in_host
from tests.signin.protected import protected_server
from tests.signin.provider import running_provider
from tests.store.locking import refusing_writes
from tests.support import eventually, reaches, ready_host


def stored(host):
    with closing(sqlite3.connect(host.home.store)) as database:
        return str(database.execute("SELECT * FROM credentials").fetchall())


async def test_a_sign_in_survives_a_restart(provider, any_tracker, home):
    async with signed_in_host(any_tracker.entry, home=home):
        pass
    provider.access_tokens.clear()
    async with ready_host({"tracker": any_tracker.entry}, home=home) as host:
        assert await echo(host) == "hello"
    assert provider.exchanges == [("authorization_code", 200), ("refresh_token", 200)]


async def test_a_changed_url_never_receives_the_old_token(provider, tracker, home):
    async with signed_in_host(tracker.entry, home=home):
        pass
    tracker.requests.clear()
    with protected_server(provider) as elsewhere:
        for url in (elsewhere.url, tracker.url + "/v2", tracker.url + "?team=other"):
            async with ready_host({"tracker": {"url": url}}, home=home) as host:
                assert (await host.client.tool_server("tracker")).status != "connected"
        assert {authorization for authorization, _ in elsewhere.requests + tracker.requests} == {None}


async def test_another_issuer_never_receives_the_old_refresh_token(provider, tracker):
    with running_provider() as other:
        async with signed_in_host(tracker.entry) as host:
            tracker.provider = other
            provider.refresh_tokens.clear()
            await host.client.tool_servers()
            assert (await asked(host)).url.startswith(other.issuer)
            await sign_in(host)
        assert other.exchanges == [("authorization_code", 200)]


async def test_many_calls_that_meet_an_expired_token_cause_one_refresh(provider, any_tracker):
    async with signed_in_host(any_tracker.entry) as host:
        before, answers = await host.client.tool_server("tracker"), []

        async def call(number):
            answers.append(int(await echo(host, str(number))))

        provider.access_tokens.clear()
        async with trio.open_nursery() as nursery:
            for number in range(12):
                nursery.start_soon(call, number)
        assert sorted(answers) == list(range(12))
        assert provider.refreshes == [200]
        assert (await host.client.tool_server("tracker")).since == before.since
        assert provider.secrets[-1] in stored(host)


async def test_a_token_past_its_lifetime_is_refreshed_before_it_is_sent(provider, tracker):
    provider.lifetime = 1
    async with signed_in_host(tracker.entry) as host:
        provider.lifetime = 3600
        await trio.sleep(1)
        tracker.requests.clear()
        assert await echo(host) == "hello"
        assert set(provider.refreshes) == {200}
        assert [method for _, method in tracker.requests].count("tools/call") == 1


async def test_a_rotated_token_is_kept_until_the_store_takes_it(provider, tracker, home):
    async with signed_in_host(tracker.entry | {"ping_timeout": 30}, home=home) as host:
        with refusing_writes(host.home.store):
            for _ in range(2):
                provider.access_tokens.clear()
                (health,) = await host.client.tool_servers()
                assert health.status == "connected"
            assert provider.secrets[-1] not in stored(host)
        await eventually(lambda: provider.secrets[-1] in stored(host))
    provider.access_tokens.clear()
    async with ready_host({"tracker": tracker.entry}, home=home) as host:
        assert await echo(host) == "hello"
    assert provider.refreshes == [200] * 3


async def test_a_refused_refresh_returns_to_waiting(provider, any_tracker):
    async with signed_in_host(any_tracker.entry) as host:
        provider.access_tokens.clear()
        provider.refresh_tokens.clear()
        with pytest.raises(NaryaError, match="narya login tracker") as refusal:
            await echo(host)
        assert refusal.value.problem is Problem.SIGN_IN_NEEDED
        await reaches(host, "tracker", "waiting-for-sign-in")
        await sign_in(host)
        assert await echo(host) == "hello"
        assert provider.refreshes == [400]


async def test_a_provider_outage_signs_nobody_out(provider, tracker):
    async with signed_in_host(tracker.entry) as host:
        provider.is_down = True
        provider.access_tokens.clear()
        await host.client.tool_servers()

        async def blames_the_provider():
            return "provider is unavailable" in (await reaches(host, "tracker", "down")).last_error

        await eventually(blames_the_provider)
        assert not (await host.client.host()).sign_ins
        provider.is_down = False
        await reaches(host, "tracker", "connected")
        assert provider.exchanges == [("authorization_code", 200), ("refresh_token", 200)]


async def test_signing_out_revokes_and_erases_the_tokens(provider, any_tracker, home):
    async with signed_in_host(any_tracker.entry, home=home) as host:
        await host.client.sign_out("tracker")
        await reaches(host, "tracker", "waiting-for-sign-in")
        assert not provider.refresh_tokens
        on_disk = b"".join(file.read_bytes() for file in home.glob("narya.db*"))
        assert not [secret for secret in provider.secrets if secret.encode() in on_disk]


async def test_a_code_exchange_that_ends_after_a_sign_out_signs_nobody_in(provider, tracker):
    async with ready_host({"tracker": tracker.entry}) as host:
        old = await asked(host)
        provider.hangs_before = "headers"
        async with trio.open_nursery() as nursery:
            nursery.start_soon(browse, consent(old.url))
            await eventually(provider.hanging.is_set)
            await host.client.sign_out("tracker")
            provider.released.set()
        await eventually(lambda: provider.secrets)
        assert provider.secrets[-1] not in stored(host)
        await asked(host, other_than=old.url)


@pytest.mark.parametrize(
    "change", [{"headers": {"Authorization": "Bearer static"}}, {"enabled": False}, None]
)
async def test_signing_out_forgets_the_tokens_of_an_entry_that_has_changed(provider, tracker, home, change):
    async with signed_in_host(tracker.entry, home=home):
        pass
    async with ready_host({"tracker": tracker.entry | change} if change else {}, home=home) as host:
        assert provider.secrets[-1] in stored(host)
        await host.client.sign_out("tracker")
        assert "tracker" not in stored(host)
        with pytest.raises(NaryaError, match="tracker"):
            await host.client.sign_out("tracker")
