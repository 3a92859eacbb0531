"""What all of the host's HTTP clients share, whether they reach a server or its sign-in provider."""

import ssl
from base64 import b64encode
from functools import cache
from typing import Any

import httpx2

from narya.version import VERSION

USER_AGENT = {"user-agent": f"narya/{VERSION}"}
# Every other deadline is the supervisor's.
CONNECT_TIMEOUT = 30


@cache
def tls_context() -> ssl.SSLContext:
    """Honours `SSL_CERT_FILE` and `SSL_CERT_DIR`. Loading the certificates takes about 30 ms."""
    return httpx2.create_ssl_context()


def port_of(url: httpx2.URL) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def login_header(url: httpx2.URL) -> dict[str, str]:
    """For an address with a name and a password in it."""
    if not url.userinfo:
        return {}
    return {"authorization": f"Basic {b64encode(f'{url.username}:{url.password}'.encode()).decode()}"}


def client_options() -> dict[str, Any]:
    return {"verify": tls_context(), "headers": USER_AGENT}
