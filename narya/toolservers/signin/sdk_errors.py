"""The SDK's OAuth errors as faults, in words for a user and not for a programmer."""

import re
import time
from contextlib import suppress

from mcp.client import oauth
from mcp.client.oauth import AuthorizationFailedError, OAuthError

from narya.config.oauth import OAuth
from narya.toolservers.protocol import faults
from narya.toolservers.protocol.faults import Declined, Fault, NotRun, Rejected

_ADVICE_FOR_PROGRAMMERS = re.compile(r"\. [^.]*(?:ServerSettings|\w+=).*", re.DOTALL)
_TRUST_ISSUER = "if you trust this provider, set oauth.allow_issuer_mismatch = true"
_OUR_ADVICE = {
    "insecure_server_url": "OAuth needs an https:// address",
    "issuer_not_listed": "if you trust the change, set oauth.issuer or run narya logout",
    "issuer_mismatch": _TRUST_ISSUER,
    "iss_mismatch": _TRUST_ISSUER,
    "iss_missing": _TRUST_ISSUER,
    "resource_mismatch": "if you trust the server, set oauth.resource to its identifier at the provider",
}
_OUR_WORDS = {
    "iss_mismatch": "the answer names a different provider from the one that was asked",
    "iss_missing": "the answer does not name the provider that it came from",
}
_UNAVAILABLE = "the sign-in provider is unavailable"
_NEW_TOKEN_SECONDS = 60


async def request_fault(error: OAuthError, auth: oauth.UserAuth, options: OAuth) -> Fault:
    """What it means that a request to the server raised `error`."""
    if not isinstance(error, oauth.AuthorizationRequiredError) or options.grant:
        return oauth_fault(error, options)
    # The SDK takes a long outage, or any error page, for a refusal. Only an OAuth error code is one.
    is_bare = error.reason in ("token_request_refused", "invalid_response") and not error.error_code
    if is_bare or error.reason == "refresh_keeps_failing":
        return NotRun(f"{_UNAVAILABLE}: it fails to refresh the token. If that lasts, run narya login")
    challenge, tokens = error.challenge, await auth.get_tokens()
    if challenge and challenge.insufficient_scope:
        return _lack_of_scope(challenge, tokens)
    cause = "HTTP 401 Unauthorized"
    if challenge and tokens and time.time() < tokens.issued_at + _NEW_TOKEN_SECONDS:
        with suppress(OAuthError):
            named = (await auth.discover()).authorization_server
            if named.issuer != tokens.authorization_server.issuer:
                return faults.ProviderChanged(cause, challenge)
        if error.reason in ("token_rejected", "no_refresh_token"):
            return faults.NewTokenRejected(f"{cause}, even with a new token", challenge)
    return faults.SignInNeeded(cause, challenge)


def _lack_of_scope(challenge: oauth.Challenge, tokens: oauth.Tokens | None) -> Fault:
    wanted = f"the scope {' '.join(challenge.scopes)}" if challenge.scopes else "more scope"
    cause = f"HTTP 403 Forbidden: the server demands {wanted}"
    if tokens and not challenge.scopes:
        advice = "If you know which, add it to oauth.scopes and run narya login"
        return Declined(f"{cause}, but does not say which. {advice}", http_status=403)
    if tokens and set(challenge.scopes) <= {*tokens.requested_scopes, *tokens.scopes}:
        return Declined(f"{cause}, which the last sign-in already asked for", http_status=403)
    return faults.ScopeNeeded(cause, challenge)


def oauth_fault(error: OAuthError, options: OAuth) -> Fault:
    fault = _described(error)
    if options.send_resource and _may_be_about_resource(error):
        # The advice comes first, since a provider's long description is cut short.
        return Rejected(
            f"if the provider takes no resource parameter, set oauth.send_resource = false: {fault.cause}"
        )
    advice = _OUR_ADVICE.get(error.reason)
    # The SDK suggests its setting only for a provider that lists no method at all.
    if error.reason == "pkce_not_advertised" and "assume_pkce" in str(error):
        advice = "if you know that it supports that, set oauth.assume_pkce = true"
    return Rejected(f"{fault.cause}; {advice}") if advice else fault


def _may_be_about_resource(error: OAuthError) -> bool:
    """RFC 8707 says `invalid_target`. Providers that predate it refuse the parameter in other words."""
    if error.reason not in ("authorization_refused", "token_request_refused"):
        return False
    said = f"{error.error_code} {error.description}"
    return bool(re.search(r"invalid_target|invalid_request|resource(?! owner)", said, re.IGNORECASE))


def _described(error: OAuthError) -> Fault:
    said = _ADVICE_FOR_PROGRAMMERS.sub("", str(error))
    said = f"{said[:1].lower()}{said[1:]}" + (f" ({error.description})" if error.description else "")
    if isinstance(error, oauth.PreRegistrationRequiredError):
        return Rejected(f"{error.issuer} does not register clients by itself; set oauth.client_id")
    if isinstance(error, AuthorizationFailedError):
        return Rejected(_refusal(error) or f"the sign-in failed: {_OUR_WORDS.get(error.reason, said)}")
    if isinstance(error, oauth.OAuthUnavailableError):
        return NotRun(f"{_UNAVAILABLE}: {said}")
    if error.reason == "scope_excluded":
        said = "the server demands a scope that is not in oauth.scopes"
    if error.error_code == "insufficient_scope":
        return Declined(f"HTTP 403 Forbidden: {said}", http_status=403)
    return Rejected(said)


def _refusal(error: AuthorizationFailedError) -> str | None:
    details = ": ".join(filter(None, (error.error_code, error.description)))
    if error.reason == "access_denied":
        return f"the sign-in was refused ({details})"
    return f"the provider refused the sign-in ({details})" if error.error_code else None
