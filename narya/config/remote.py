"""The values that only a remote server has: its address, its headers and its OAuth client."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from attrs import evolve

from narya._util.masking import is_secret_name
from narya.config.oauth import OAuth
from narya.config.table import Reader, choice, flag, list_of, read_whole, table_of, text
from narya.config.types import HttpTarget

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_OWN_PARAMS = {
    *("client_id", "code_challenge", "code_challenge_method", "redirect_uri"),
    *("resource", "response_type", "scope", "state"),
}
_LOOPBACK_NAMES = ("127.0.0.1", "::1", "localhost")


def remote_readers(expanded: Callable[[Any], str]) -> dict[str, Reader]:
    return {
        "url": lambda value: _url(expanded(value)),
        "transport": choice("http", "sse"),
        "headers": table_of(_header_name, lambda value: _header_value(expanded(value))),
        "oauth": lambda value: _oauth(value, expanded),
    }


def with_sign_in(remote: HttpTarget) -> HttpTarget:
    """Any remote server may demand OAuth. But if it has credentials of its own, a 401 is about those."""
    has_login = "authorization" in map(str.lower, remote.headers) or "@" in urlsplit(remote.url).netloc
    if has_login and remote.oauth:
        raise ValueError("give oauth, or an Authorization header or a password in the url, but not both")
    if has_login or remote.oauth or any(map(is_secret_name, remote.headers)):
        return remote
    return evolve(remote, oauth=OAuth())


def _oauth(table: Any, expanded: Callable[[Any], str]) -> OAuth:
    readers: dict[str, Reader] = {
        "allow_issuer_mismatch": flag,
        "assume_pkce": flag,
        "authorization_params": lambda value: tuple(table_of(_param_name, expanded)(value).items()),
        "client_id": expanded,
        "client_secret": expanded,
        "client_metadata_url": lambda value: _metadata_url(expanded(value)),
        "grant": choice("client_credentials"),
        "issuer": lambda value: _url(expanded(value)),
        "redirect_uri": lambda value: _redirect_uri(expanded(value)),
        "resource": lambda value: _resource(expanded(value)),
        "scopes": lambda value: tuple(" ".join(list_of(text)(value)).split()),
        "send_resource": flag,
    }
    oauth = OAuth(**read_whole(table, readers))
    if oauth.client_secret and not oauth.client_id:
        raise ValueError("client_secret needs client_id")
    if oauth.grant and not oauth.client_secret:
        raise ValueError("grant needs client_id and client_secret")
    if oauth.client_id and oauth.client_metadata_url:
        raise ValueError("give client_id or client_metadata_url, but not both")
    return oauth


def _url(url: str) -> str:
    url = url.strip()
    # The parser's own errors quote parts of the address, which may be a password.
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return url
    raise ValueError("expected an http:// or https:// address, with a valid host and port")


def _metadata_url(url: str) -> str:
    parts = urlsplit(_url(url))
    if parts.scheme != "https" or not parts.path.strip("/") or parts.fragment or "@" in parts.netloc:
        raise ValueError("expected an https:// address with a path")
    return url.strip()


def _redirect_uri(uri: str) -> str:
    parts = urlsplit(_url(uri))
    if parts.scheme != "http" or parts.hostname not in _LOOPBACK_NAMES or not parts.port or "{" in uri:
        raise ValueError("expected a loopback address with a port, such as http://127.0.0.1:8976/callback")
    return uri.strip()


def _resource(uri: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(uri)
        has_dots = {".", ".."} & set(unquote(parts.path).split("/"))
        if (
            uri.isascii()
            and re.fullmatch(r"[^\s#\\]+", unquote(uri))
            and not ("@" in parts.netloc or has_dots)
        ):
            return uri
    raise ValueError("expected the server's identifier at the provider, such as https://tracker.example/mcp")


def _param_name(name: Any) -> str:
    if text(name) in _OWN_PARAMS:
        raise ValueError(f"Narya sets {name} itself")
    return text(name)


def _header_name(name: Any) -> str:
    # The error quotes nothing, since a malformed name often has the secret in it.
    if not _HEADER_NAME.fullmatch(text(name)):
        raise ValueError("a header's name is one word, such as X-Team; give its value separately")
    return text(name)


def _header_value(value: str) -> str:
    value = value.strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("a header's value must be printable ASCII, on one line")
    return value
