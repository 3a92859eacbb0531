"""Providers that depart from the specification, as the large ones do."""

from urllib.parse import urlencode

import pytest
from flask import redirect, request

from tests.signin.loopback import consent, query_of
from tests.signin.person import asked, browse, echo, free_redirect_uri, sign_in, signed_in_host
from tests.signin.test_clients import MACHINE
from tests.support import reaches, ready_host


def intercept(provider, view, change):
    """`change` is given the provider's own view, and answers in its place."""
    own = provider.app.view_functions[view]
    provider.app.view_functions[view] = lambda: change(own)


async def refusal(entry, *, with_consent=False):
    async with ready_host({"tracker": entry}) as host:
        if with_consent:
            await browse(consent((await asked(host)).url))
        return (await reaches(host, "tracker", "down")).last_error


async def stays_signed_in(provider, entry):
    async with signed_in_host(entry) as host:
        provider.access_tokens.clear()
        return await echo(host) == "hello" and provider.refreshes == [200]


@pytest.fixture(params=["registered by Narya", "registered by the user"])
def client(provider, request):
    if request.param == "registered by Narya":
        return {}
    oauth = {"client_id": "mine", "redirect_uri": free_redirect_uri()}
    provider.add_client("mine", None, [oauth["redirect_uri"]])
    return oauth


@pytest.mark.parametrize(
    ("metadata", "key"),
    [
        ({"code_challenge_methods_supported": None}, "assume_pkce"),
        ({"code_challenge_methods_supported": []}, "assume_pkce"),
        ({"issuer": "https://login.example/{tenantid}/v2.0"}, "allow_issuer_mismatch"),
        ({"issuer": "https://other.example"}, "allow_issuer_mismatch"),
    ],
    ids=["no PKCE", "an empty list for PKCE", "a templated issuer", "another issuer"],
)
async def test_odd_metadata_is_refused_naming_the_key_that_allows_it(
    provider, tracker, client, metadata, key
):
    provider.metadata |= metadata
    assert f"oauth.{key} = true" in await refusal(tracker.entry | {"oauth": client})
    assert await stays_signed_in(provider, tracker.entry | {"oauth": client | {key: True}})


async def test_another_issuer_in_the_redirect_is_refused_naming_the_key(provider, tracker):
    intercept(provider, "_authorize", lambda own: redirect(f"{own().location}&iss=https://tenant.example"))
    assert "oauth.allow_issuer_mismatch = true" in await refusal(tracker.entry, with_consent=True)
    assert await stays_signed_in(provider, tracker.entry | {"oauth": {"allow_issuer_mismatch": True}})


def reject_resource(provider, view, error):
    def check(own):
        if "resource" not in request.values:
            return own()
        if view == "_token":
            return error, 400
        return redirect(
            f"{request.args['redirect_uri']}?{urlencode(error | {'state': request.args['state']})}"
        )

    intercept(provider, view, check)


@pytest.mark.parametrize("view", ["_authorize", "_token"])
@pytest.mark.parametrize(
    "error",
    [
        {"error": "invalid_target"},
        {"error": "invalid_request"},
        {"error": "invalid_grant", "error_description": "The 'resource' is not supported. " + "Trace. " * 99},
    ],
    ids=lambda error: error["error"],
)
async def test_a_rejected_resource_names_the_key_that_leaves_it_out(provider, tracker, view, error):
    provider.default_resource = tracker.url
    reject_resource(provider, view, error)
    assert "oauth.send_resource = false" in await refusal(tracker.entry, with_consent=True)
    assert await stays_signed_in(provider, tracker.entry | {"oauth": {"send_resource": False}})


async def test_the_keys_work_together_for_client_credentials(provider, tracker):
    provider.add_client("robot", "robot-secret")
    provider.metadata["issuer"], provider.default_resource = "https://other.example", tracker.url
    reject_resource(provider, "_token", {"error": "invalid_target"})
    oauth = MACHINE | {"allow_issuer_mismatch": True}
    assert "oauth.send_resource = false" in await refusal(tracker.entry | {"oauth": oauth})
    async with ready_host({"tracker": tracker.entry | {"oauth": oauth | {"send_resource": False}}}) as host:
        assert await echo(host) == "hello"


async def test_metadata_for_another_resource_is_refused_naming_the_key(provider, tracker, client):
    intercept(tracker, "_describe", lambda own: own() | {"resource": "api://tracker"})
    assert "set oauth.resource" in await refusal(tracker.entry | {"oauth": client})
    assert await stays_signed_in(provider, tracker.entry | {"oauth": client | {"resource": tracker.url}})


def give_refresh_tokens_only_for(provider, wanted):
    asked_with = {}

    def note(own):
        asked_with.update(request.args)
        return own()

    def withhold(own):
        answer = own()
        is_due = wanted.items() <= asked_with.items() and request.form["grant_type"] == "authorization_code"
        return answer if is_due else answer.json | {"refresh_token": None}

    intercept(provider, "_authorize", note)
    intercept(provider, "_token", withhold)


async def test_a_refresh_token_is_asked_for_as_google_wants(provider, tracker):
    give_refresh_tokens_only_for(provider, {"access_type": "offline"})
    assert await stays_signed_in(provider, tracker.entry)


async def test_a_sign_in_that_gave_no_refresh_token_is_followed_by_the_consent_page(provider, tracker):
    give_refresh_tokens_only_for(provider, {"prompt": "consent"})
    async with signed_in_host(tracker.entry) as host:
        provider.access_tokens.clear()
        await host.client.tool_servers()
        await sign_in(host)
        provider.access_tokens.clear()
        assert (await echo(host), provider.refreshes) == ("hello", [200])


async def test_authorization_params_add_and_remove(tracker):
    oauth = {"authorization_params": {"audience": "tracker", "access_type": ""}}
    async with ready_host({"tracker": tracker.entry | {"oauth": oauth}}) as host:
        sent = query_of((await asked(host)).url)
    assert (sent["audience"], "access_type" in sent) == ("tracker", False)


@pytest.mark.parametrize(
    ("oauth", "mistake"),
    [
        ({"authorization_params": {"state": "fixed"}}, "Narya sets state itself"),
        ({"resource": "https://tracker.example/a/../b"}, "the server's identifier"),
        ({"assume_pkce": "perhaps"}, "assume_pkce"),
    ],
)
async def test_a_mistake_in_these_keys_is_named(tracker, oauth, mistake):
    assert mistake in await refusal(tracker.entry | {"oauth": oauth})


@pytest.mark.parametrize("content_type", ["application/x-www-form-urlencoded; charset=utf-8", "text/plain"])
async def test_a_form_encoded_token_signs_in_and_refreshes(provider, tracker, content_type):
    def as_form(own):
        answer = own()
        return urlencode(answer.json), answer.status_code, {"Content-Type": content_type}

    intercept(provider, "_token", as_form)
    assert await stays_signed_in(provider, tracker.entry)


async def test_a_form_encoded_refusal_is_shown(provider, tracker):
    intercept(provider, "_token", lambda _: "error=bad_verification_code&error_description=Too+late")
    assert "bad_verification_code: Too late" in await refusal(tracker.entry, with_consent=True)
