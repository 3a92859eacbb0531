"""Credentials stay with the origin that they were meant for."""

import pytest
from flask import Flask, redirect, request

from narya.errors import NaryaError
from tests.signin.loopback import serving
from tests.signin.person import echo, signed_in_host
from tests.signin.test_clients import MACHINE
from tests.support import reaches, ready_host


@pytest.fixture
def elsewhere():
    """The origin of a server that no request may reach."""
    app, reached = Flask(__name__), []
    app.before_request(lambda: reached.append(request.url) or "")
    with serving(app) as origin:
        yield origin
    assert reached == []


async def test_configured_headers_do_not_follow_a_redirect(elsewhere):
    app = Flask(__name__)
    app.route("/<int:status>", methods=["GET", "POST"])(lambda status: redirect(elsewhere, status))
    headers = {"Authorization": "Bearer hunter22", "X-Api-Key": "hunter23"}
    with serving(app) as origin:
        servers = {
            f"{transport}{status}": {"url": f"{origin}/{status}", "transport": transport, "headers": headers}
            for transport in ("http", "sse")
            for status in (302, 307)
        }
        async with ready_host(servers) as host:
            for name in servers:
                cause = (await reaches(host, name, "down")).last_error
                assert "not followed" in cause or f"HTTP {name[-3:]}" in cause


async def test_an_event_stream_cannot_name_an_endpoint_elsewhere(elsewhere):
    app = Flask(__name__)
    app.get("/")(lambda: (f"event: endpoint\ndata: {elsewhere}/\n\n", {"Content-Type": "text/event-stream"}))
    with serving(app) as origin:
        entry = {"url": origin, "transport": "sse", "headers": {"X-Api-Key": "hunter23"}}
        async with ready_host({"s": entry}) as host:
            assert "another origin" in (await reaches(host, "s", "down")).last_error


async def test_a_token_does_not_follow_a_redirect(tracker, elsewhere):
    async with signed_in_host(tracker.entry) as host:
        tracker.interfere = lambda _: redirect(elsewhere, 307)
        with pytest.raises(NaryaError, match="Redirect"):
            await echo(host)


async def test_a_client_secret_does_not_follow_a_redirect(provider, tracker, elsewhere):
    provider.add_client("robot", "robot-secret")
    provider.app.view_functions["_token"] = lambda: redirect(elsewhere, 307)
    async with ready_host({"tracker": tracker.entry | {"oauth": MACHINE}}) as host:
        assert "307" in (await reaches(host, "tracker", "down")).last_error
