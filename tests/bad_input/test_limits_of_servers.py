"""What a server sends, over each transport."""

from contextlib import ExitStack
from itertools import repeat

import pytest
from flask import Flask, Response, request

from narya import NaryaError
from narya.testing import http_sample_server, sample_server
from tests.bad_input.capped import capped_host
from tests.signin.loopback import serving
from tests.support import text_of, wait_until

TRANSPORTS = {"stdio": None, "json": {}, "events": {"replies": "sse"}, "sse": {"transport": "sse"}}


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_server_past_a_limit_is_refused_by_name(home, transport):
    with ExitStack() as stack:

        def server(**options):
            if TRANSPORTS[transport] is None:
                return sample_server(**options)
            return stack.enter_context(http_sample_server(**TRANSPORTS[transport], **options)).entry

        servers = {
            "full": server(default_tools=False, tools=10_000),
            "over": server(default_tools=False, tools=10_001, page_size=3000),
            "s": server(),
        }
        client = stack.enter_context(capped_host(home, servers))
        assert client.tool_server("full").status == "connected"
        assert "10,000 tools" in client.tool_server("over").last_error
        for tool, arguments, limit in [
            ("raw", {"result": '{"a":%s}' % ("[" * 199 + "]" * 199)}, "200 levels"),
            ("raw", {"result": '{"a":%s}' % ("[" * 5_000_000 + "]" * 5_000_000)}, "200 levels"),
            ("endless_line", {}, "64 MiB"),
        ]:
            with pytest.raises(NaryaError, match=limit):
                client.call("s", tool, arguments)
            wait_until(lambda: client.tool_server("s").status == "connected")
            assert text_of(client.call("s", "echo", {"text": "next"})) == "next"


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_a_body_with_no_end_is_cut_off_whatever_its_status(home, transport):
    app = Flask(__name__)

    @app.route("/<int:status>", methods=["GET", "POST"])
    def answer(status):
        headers = {307: {"Location": request.host_url + "500"}, 401: {"WWW-Authenticate": "Bearer"}}
        return Response(repeat(b"x" * 65536), status, headers.get(status), content_type="text/event-stream")

    with serving(app) as origin:
        entry = {"transport": transport}
        servers = {str(status): entry | {"url": f"{origin}/{status}"} for status in (200, 307, 401, 500)}
        # One at a time, since each may hold a whole message.
        for name, server in servers.items():
            with capped_host(home, {name: server}) as client:
                health = client.tool_server(name)
                assert health.status == "down"
                assert "64 MiB" in health.last_error
