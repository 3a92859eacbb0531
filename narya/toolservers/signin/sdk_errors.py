"""The SDK's OAuth errors as faults, in words for a user and not for a programmer."""

import re

from mcp.client.oauth import (
    AuthorizationFailedError,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
)

from narya.toolservers.faults import Declined, Fault, ProviderDown, Rejected

_ADVICE_FOR_PROGRAMMERS = re.compile(r"\. [^.]*(?:ServerSettings|\w+=).*", re.DOTALL)
_OUR_ADVICE = {
    "insecure_server_url": "OAuth needs an https:// address",
    "issuer_not_listed": "if you trust the change, set oauth.issuer or run narya logout",
}
_OUR_WORDS = {
    "iss_mismatch": "the answer names a different provider from the one that was asked",
    "iss_missing": "the answer does not name the provider that it came from",
}
_UNAVAILABLE = "the sign-in provider is unavailable"


def refresh_outage(error: OAuthError) -> ProviderDown | None:
    """The SDK takes a long outage, or any error page, for a refusal. Only an OAuth error code is one."""
    is_bare = error.reason in ("token_request_refused", "invalid_response") and not error.error_code
    if is_bare or error.reason == "refresh_keeps_failing":
        return ProviderDown(f"{_UNAVAILABLE}: it fails to refresh the token. If that lasts, run narya login")
    return None


def oauth_fault(error: OAuthError) -> Fault:
    said = _ADVICE_FOR_PROGRAMMERS.sub("", str(error))
    said = f"{said[:1].lower()}{said[1:]}" + (f" ({error.description})" if error.description else "")
    if isinstance(error, PreRegistrationRequiredError):
        return Rejected(f"{error.issuer} does not register clients by itself; set oauth.client_id")
    if isinstance(error, AuthorizationFailedError):
        return Rejected(_refusal(error) or f"the sign-in failed: {_OUR_WORDS.get(error.reason, said)}")
    if isinstance(error, OAuthUnavailableError):
        return ProviderDown(f"{_UNAVAILABLE}: {said}")
    if error.reason == "scope_excluded":
        said = "the server demands a scope that is not in oauth.scopes"
    if error.error_code == "insufficient_scope":
        return Declined(f"HTTP 403 Forbidden: {said}", http_status=403)
    return Rejected(f"{said}; {_OUR_ADVICE[error.reason]}" if error.reason in _OUR_ADVICE else said)


def _refusal(error: AuthorizationFailedError) -> str | None:
    details = ": ".join(filter(None, (error.error_code, error.description)))
    if error.reason == "access_denied":
        return f"the sign-in was refused ({details})"
    return f"the provider refused the sign-in ({details})" if error.error_code else None
