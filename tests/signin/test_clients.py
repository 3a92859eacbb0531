"""The ways in which Narya can be known to a provider."""

import socket
from urllib.parse import urlsplit

import pytest

from narya.errors import NaryaError, Problem
from narya.testing import http_sample_server
from tests.signin.loopback import query_of
from tests.signin.person import asked, echo, free_redirect_uri, sign_in, signed_in_host
from tests.signin.provider import running_provider
from tests.support import reaches, ready_host

MACHINE = {"grant": "client_credentials", "client_id": "robot", "client_secret": "robot-secret"}


async def test_a_registration_with_a_secret_survives_a_restart(provider, tracker, home):
    provider.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_basic"]
    async with signed_in_host(tracker.entry, home=home):
        provider.access_tokens.clear()
    async with ready_host({"tracker": tracker.entry}, home=home) as host:
        assert await echo(host) == "hello"
    (client,) = provider.clients.values()
    assert client.secret


@pytest.mark.parametrize("secret", [None, "the-secret"])
async def test_a_pre_registered_client(provider, tracker, secret):
    oauth = {"client_id": "mine", "redirect_uri": free_redirect_uri(), "scopes": ["issues"]}
    provider.add_client("mine", secret, [oauth["redirect_uri"]])
    oauth |= {"client_secret": secret} if secret else {}
    async with signed_in_host(tracker.entry | {"oauth": oauth}) as host:
        provider.access_tokens.clear()
        assert await echo(host) == "hello"
    assert list(provider.clients) == ["mine"]
    assert [issued.scope for issued in provider.access_tokens.values()] == ["issues"]


async def test_a_client_id_metadata_document(provider, tracker):
    document = "https://narya.example/client.json"
    provider.metadata["client_id_metadata_document_supported"] = True
    async with ready_host({"tracker": tracker.entry | {"oauth": {"client_metadata_url": document}}}) as host:
        sent = query_of((await asked(host)).url)
        assert (sent["client_id"], provider.clients) == (document, {})
        assert urlsplit(sent["redirect_uri"]).path == "/cimd/callback"
        provider.add_client(document, redirect_uris=[sent["redirect_uri"]])
        await sign_in(host)


async def test_a_provider_that_registers_nobody_names_the_setting(provider, tracker):
    provider.metadata["registration_endpoint"] = None
    async with ready_host({"tracker": tracker.entry}) as host:
        assert "set oauth.client_id" in (await reaches(host, "tracker", "down")).last_error


async def test_a_redirect_port_that_is_taken_is_named(tracker):
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        oauth = {"client_id": "mine", "redirect_uri": f"http://{address}/callback"}
        async with ready_host({"tracker": tracker.entry | {"oauth": oauth}}) as host:
            reason = (await reaches(host, "tracker", "down")).last_error
            assert f"cannot listen for the redirect on {address}" in reason


async def test_client_credentials_need_no_person(provider, any_tracker):
    provider.add_client("robot", "robot-secret")
    oauth = MACHINE | {"scopes": ["read"]}
    async with ready_host({"tracker": any_tracker.entry | {"oauth": oauth}}) as host:
        assert await echo(host) == "hello"
        provider.access_tokens.clear()
        assert await echo(host) == "hello"
        with pytest.raises(NaryaError, match="client credentials"):
            await host.client.start_sign_in("tracker")
    assert provider.exchanges == [("client_credentials", 200)] * 2


async def test_wrong_client_credentials_read_down(provider, tracker):
    provider.add_client("robot", "another-secret")
    async with ready_host({"tracker": tracker.entry | {"oauth": MACHINE}}) as host:
        assert "invalid_client" in (await reaches(host, "tracker", "down")).last_error
        assert not (await host.client.host()).sign_ins


async def test_a_client_secret_goes_only_to_the_first_issuer(provider, tracker, home):
    provider.add_client("robot", "robot-secret")
    servers = {"tracker": tracker.entry | {"oauth": MACHINE}}
    async with ready_host(servers, home=home) as host:
        assert await echo(host) == "hello"
    with running_provider() as tracker.provider:
        async with ready_host(servers, home=home) as host:
            assert "narya logout" in (await reaches(host, "tracker", "down")).last_error
            assert not tracker.provider.exchanges
            tracker.provider.add_client("robot", "robot-secret")
            await host.client.sign_out("tracker")
            await reaches(host, "tracker", "connected")


async def test_a_static_header_connects_or_reads_down_with_the_401(provider, tracker):
    header = {"headers": {"Authorization": "Bearer static-token"}}
    with http_sample_server(require_header="Authorization: Bearer static-token") as sample:
        async with ready_host({"good": sample.entry | header, "tracker": tracker.entry | header}) as host:
            good, rejected = await host.client.tool_servers()
            assert (good.status, rejected.status) == ("connected", "down")
            assert "HTTP 401" in rejected.last_error
            assert not provider.clients
            with pytest.raises(NaryaError) as refusal:
                await host.client.start_sign_in("tracker")
            assert refusal.value.problem is Problem.NO_SIGN_IN
