"""An MCP server that wants a provider's tokens: a checking proxy in front of a sample server."""

from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from flask import Flask, Response, request

from narya.testing import http_sample_server
from tests.signin.loopback import serving

_METADATA = "/.well-known/oauth-protected-resource"
_HOP_BY_HOP = ("connection", "transfer-encoding", "content-length", "host", "date", "server")


class Protected:
    def __init__(self, provider, sample):
        self.provider, self.url = provider, None
        self._sample = sample
        # The Authorization header, or None, and the JSON-RPC method of each request.
        self.requests = []
        self.scope_of_tool = {}
        self.demands_for_ever = False
        # A function of the Authorization header, which answers in the sample's place unless it gives None.
        self.interfere = lambda authorization: None
        self.app = Flask(__name__)
        self.app.get(_METADATA)(self._describe)
        self.app.route("/<path:path>", methods=["GET", "POST", "DELETE"])(self._guard)

    @property
    def entry(self):
        return {"url": self.url}

    def _describe(self):
        return {"resource": self.url, "authorization_servers": [self.provider.issuer]}

    def _guard(self, path):
        if path.startswith(".well-known"):
            return "", 404
        authorization, message = request.headers.get("Authorization"), request.get_json(silent=True) or {}
        self.requests.append((authorization, message.get("method")))
        if answer := self.interfere(authorization):
            return answer
        issued = self.provider.access_tokens.get((authorization or "").removeprefix("Bearer "))
        if issued is None or issued.resource != self.url:
            return self._challenge(401, "invalid_token", "read")
        needed = self.scope_of_tool.get(message.get("params", {}).get("name"))
        if needed and (self.demands_for_ever or needed not in issued.scope.split()):
            return self._challenge(403, "insufficient_scope", needed)
        return self._forward()

    def _challenge(self, status, error, scope):
        metadata = request.host_url.rstrip("/") + _METADATA
        challenge = f'Bearer error="{error}", scope="{scope}", resource_metadata="{metadata}"'
        return "", status, {"WWW-Authenticate": challenge}

    def _forward(self):
        upstream = HTTPConnection("127.0.0.1", self._sample.port)
        target = request.full_path.rstrip("?")
        upstream.request(request.method, target, request.get_data(), dict(_end_to_end(request.headers)))
        response = upstream.getresponse()

        def body():
            yield b""
            with closing(upstream), closing(response), suppress(OSError, HTTPException):
                yield from iter(response.read1, b"")

        return Response(body(), response.status, _end_to_end(response.headers))


def _end_to_end(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_BY_HOP]


@contextmanager
def protected_server(provider, **sample_options):
    with http_sample_server(**sample_options) as sample:
        server = Protected(provider, sample)
        with serving(server.app) as origin:
            server.url = origin + urlsplit(sample.url).path
            yield server
