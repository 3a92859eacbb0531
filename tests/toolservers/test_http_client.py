"""What goes out with a request, and by which way."""

import ssl
from base64 import b64encode
from functools import partial

import pytest
import trio

from narya._util import limits
from narya.toolservers.protocol.faults import Fault, NotRun
from narya.wire.codec import Raw, decode_fields, encode
from narya.wire.headers import mirrored_arguments, routing_headers
from narya.wire.protocol import META_REVISION
from tests.support import eventually
from tests.toolservers.scripted_http import connected, response, scripted_server


async def test_a_forgotten_request_gives_up_its_connection():
    async with scripted_server() as server, connected(server.url) as connection:
        answer = connection.ask("tools/call", {})
        await eventually(lambda: server.held_calls)
        connection.forget(answer.request_id)
        await eventually(lambda: not server.held_calls)
    assert server.methods == ["tools/call"]


async def test_a_password_in_the_url_and_the_servers_cookie_are_sent():
    async with (
        scripted_server() as server,
        connected(server.url.replace("//", "//ada:p%40ss@")) as connection,
    ):
        server.post_answer = response(503, headers="Set-Cookie: machine=7\r\nSet-Cookie: odd=é\r\n")
        for _ in range(2):
            with pytest.raises(Fault, match="HTTP 503"):
                await connection.request("ping", {})
    assert f"authorization: basic {b64encode(b'ada:p@ss').decode().lower()}" in server.heads[0]
    assert "cookie: machine=7" in server.heads[1]


async def test_an_error_whose_body_never_ends_fails_with_its_status():
    async with scripted_server() as server, connected(server.url) as connection:
        server.call_answer = b"HTTP/1.1 502 \r\n\r\n"
        with pytest.raises(Fault, match="HTTP 502"):
            await connection.request("tools/call", {})


async def test_arguments_at_the_limit_of_nesting_are_sent():
    nested = Raw(b"[" * limits.NESTING + b"]" * limits.NESTING)
    async with scripted_server() as server, connected(server.url) as connection:
        assert bytes((await connection.request("odd", {"arguments": nested})).result) == b"{}"


@pytest.mark.parametrize(("status", "paths"), [(307, ["/mcp", *["/mcp/"] * 19]), (302, ["/mcp"])])
async def test_a_redirect_on_the_origin_is_followed_if_it_keeps_the_post_but_not_for_ever(status, paths):
    async with scripted_server() as server, connected(server.url) as connection:
        server.post_answer = response(status, headers="Location: /mcp/\r\n")
        with pytest.raises(Fault, match="to /mcp/, which is not followed"):
            await connection.request("ping", {})
    assert [head.split()[1] for head in server.heads] == paths
    assert set(server.methods) == {"ping"}


async def test_the_proxy_variable_is_honoured(monkeypatch):
    async with scripted_server() as proxy, scripted_server() as server:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/mcp"))
        async with connected(server.url) as connection:
            await connection.request("ping", {})
    assert (proxy.heads[0].split()[1], server.heads) == (server.url, [])


@pytest.mark.parametrize(
    ("is_trusted", "host"), [(True, "127.0.0.1"), (False, "127.0.0.1"), (True, "localhost")]
)
async def test_https_needs_a_trusted_certificate_for_the_host(certificate, monkeypatch, is_trusted, host):
    if is_trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    async with scripted_server() as server, trio.open_nursery() as nursery:
        serve = partial(trio.serve_ssl_over_tcp, server.serve, 0, context, host="127.0.0.1")
        (listener,) = await nursery.start(serve)
        port = listener.transport_listener.socket.getsockname()[1]
        async with connected(f"https://{host}:{port}/mcp") as connection:
            if is_trusted and host == "127.0.0.1":
                assert bytes((await connection.request("ping", {})).result) == b"{}"
            else:
                with pytest.raises(NotRun, match="certificate verify failed"):
                    await connection.request("ping", {})
        nursery.cancel_scope.cancel()


def mirroring(name, kind="string"):
    return {"type": kind, "x-mcp-header": name}


@pytest.mark.parametrize(
    ("value", "header"),
    [
        ("eu west", "eu west"),
        ("", ""),
        (True, "true"),
        (42, "42"),
        (" é", "=?base64?IMOp?="),
        ("a\n", "=?base64?YQo=?="),
        ("=?base64?x?=", "=?base64?PT9iYXNlNjQ/eD89?="),
        (None, None),
        ([1], None),
    ],
)
def test_an_argument_is_mirrored_in_a_form_that_a_header_can_carry(value, header):
    tools = {"t": mirrored_arguments({"properties": {"a": {"properties": {"b": mirroring("Region")}}}})}
    params = {"name": "t", "arguments": {"a": {"b": value}}, "_meta": {META_REVISION: "2026-07-28"}}
    headers = routing_headers("tools/call", decode_fields(encode(params)), tools)
    assert (headers["mcp-name"], headers.get("mcp-param-region")) == ("t", header)


@pytest.mark.parametrize(
    ("properties", "mistake"),
    [
        ({"a": mirroring("two words")}, "not the name of a header"),
        ({"a": mirroring("A", "number")}, "only on a string"),
        ({"a": mirroring("A"), "b": mirroring("a")}, "used twice"),
        ({"a": {"items": {"properties": {"b": mirroring("B")}}}}, "`properties` alone"),
    ],
)
def test_a_tool_that_asks_for_a_header_wrongly_is_told_why(properties, mistake):
    with pytest.raises(ValueError, match=mistake):
        mirrored_arguments({"properties": properties})
