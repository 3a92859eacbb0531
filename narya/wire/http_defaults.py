"""What all of the host's HTTP clients share, whether they reach a server or its sign-in provider."""

import ssl
from functools import cache
from typing import Any

import httpx2

from narya.version import VERSION

USER_AGENT = {"user-agent": f"narya/{VERSION}"}
# Every other deadline is the supervisor's.
CONNECT_TIMEOUT = 30
# Common servers drop an idle connection at 5 s, and a call that meets that close has an unknown outcome.
KEEP_ALIVE = 4


@cache
def tls_context() -> ssl.SSLContext:
    """Honours `SSL_CERT_FILE` and `SSL_CERT_DIR`. Loading the certificates takes about 30 ms."""
    return httpx2.create_ssl_context()


def port_of(url: httpx2.URL) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def client_options() -> dict[str, Any]:
    return {"verify": tls_context(), "headers": USER_AGENT}
