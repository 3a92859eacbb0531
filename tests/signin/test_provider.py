"""The other tests mean something only if the provider is strict."""

import json
from urllib.parse import urlencode

from authlib.oauth2.rfc7636 import create_s256_code_challenge

from tests.signin.loopback import consent, query_of, visit

REDIRECT = "http://127.0.0.1:8976/callback"
VERIFIER = "v" * 43


def test_it_checks_the_redirect_and_pkce_and_takes_a_refresh_token_once(provider):
    provider.add_client("app", redirect_uris=[REDIRECT])
    plain = {"client_id": "app", "response_type": "code", "redirect_uri": REDIRECT}
    good = plain | {"code_challenge": create_s256_code_challenge(VERIFIER), "code_challenge_method": "S256"}
    for bad in (plain, good | {"redirect_uri": REDIRECT.replace("8976", "8977")}):
        assert visit(f"{provider.issuer}/authorize?{urlencode(bad)}").status == 400

    def token(**form):
        return json.loads(visit(f"{provider.issuer}/token", {"client_id": "app", **form}).text)

    code = query_of(consent(f"{provider.issuer}/authorize?{urlencode(good)}"))["code"]
    exchange = {"grant_type": "authorization_code", "code": code, "redirect_uri": REDIRECT}
    assert token(**exchange, code_verifier="w" * 43)["error"] == "invalid_grant"
    refresh_token = token(**exchange, code_verifier=VERIFIER)["refresh_token"]
    assert "access_token" in token(grant_type="refresh_token", refresh_token=refresh_token)
    assert token(grant_type="refresh_token", refresh_token=refresh_token)["error"] == "invalid_grant"
