"""The HTTP transport over a mock server, on the virtual clock."""

import json
from contextlib import asynccontextmanager
from itertools import pairwise
from types import SimpleNamespace

import httpx2
import pytest
import trio

from narya._util import limits
from narya.toolservers.protocol.connection import Connection
from narya.toolservers.protocol.faults import Fault
from narya.toolservers.protocol.handshake import ServerInfo
from narya.toolservers.protocol.mcp_session import McpSession
from narya.toolservers.transports.http.transport import HttpTransport
from narya.wire import connections, protocol

URL = "http://127.0.0.1/mcp"
NOTICE = protocol.notification("notifications/tools/list_changed", {})


def events(content):
    return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=content)


async def cut_after(seconds, content=b": hello\n\n"):
    yield content
    await trio.sleep(seconds)
    raise httpx2.RemoteProtocolError("cut")


@pytest.fixture
def older_server(monkeypatch):
    """Connects to a server with a handler for each odd method, for "answer" or for "GET"."""

    @asynccontextmanager
    async def connect(handlers):
        async def serve(request):
            body = json.loads(request.content) if await request.aread() else {"method": request.method}
            if handler := handlers.get(body.get("method", "answer")):
                return await handler(body | {"headers": request.headers})
            if "id" not in body:
                return httpx2.Response(202 if request.content else 405)
            reply = {"jsonrpc": "2.0", "id": body["id"], "result": {}}
            return httpx2.Response(200, json=reply, headers={"mcp-session-id": "s"})

        # The way through a proxy is the one that has an httpx2 client to mock.
        monkeypatch.setenv("ALL_PROXY", "http://127.0.0.1:1")
        monkeypatch.setattr(connections, "client_options", lambda: {"transport": httpx2.MockTransport(serve)})
        log = []
        remote = SimpleNamespace(url=URL, headers={})
        transport = HttpTransport(remote, "http", SimpleNamespace(write=log.append), None)
        connection = Connection(transport)
        with trio.fail_after(1000):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(transport.run, connection)
                await connection.ask("initialize", {}).get()
                connection.speak("2025-11-25")
                connection.post(protocol.notification("notifications/initialized", {}))
                yield connection, log
                nursery.cancel_scope.cancel()

    return connect


async def outcome(older_server, respond):
    """Of one request, which must reach the server once."""
    posted = []

    async def odd(body):
        posted.append(body)
        return respond(body["id"])

    async with older_server({"odd": odd}) as (connection, _):
        answer = connection.ask("odd", {})
        await answer.arrived.wait()
        await connection.ask("ping", {}).get()
    assert len(posted) == 1
    return answer.outcome


@pytest.mark.parametrize(
    ("mishap", "pause"), [("cut", 61), ("cut at once", 1), ("503", 5), ("409", 5), ("refused", 5)]
)
async def test_the_stream_of_notices_is_reopened_at_a_steady_pace(
    older_server, autojump_clock, mishap, pause
):
    opened, heard = [], trio.Event()

    async def get(_):
        opened.append(trio.current_time())
        if len(opened) == 6:
            return events(cut_after(1000, b"data: %b\n\n" % NOTICE))
        if mishap == "refused":
            raise httpx2.ConnectError("refused")
        if mishap.isdecimal():
            return httpx2.Response(int(mishap))
        return events(cut_after(60) if mishap == "cut" else cut_after(0, b"retry: 0\ndata:\n\n"))

    async with older_server({"GET": get}) as (connection, _):
        connection.on_message = lambda *_: heard.set()
        await heard.wait()
    assert [later - earlier for earlier, later in pairwise(opened)] == [pause] * 5


async def test_an_oversized_notice_is_not_asked_for_again(older_server, autojump_clock, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 100)
    resumed_from = []

    async def get(request):
        resumed_from.append(request["headers"].get("last-event-id"))
        assert request["headers"]["mcp-session-id"] == "s"
        if len(resumed_from) > 2:
            return httpx2.Response(503)
        return events(b"id: 1\ndata:\n\n" if len(resumed_from) == 1 else b"data: %b\n\n" % (b"x" * 101))

    async with older_server({"GET": get}) as (_, log):
        await trio.sleep(3)
    assert resumed_from == [None, "1", None]
    assert log == [
        f"[narya] lost the stream of notices, and will open it again: {limits.MESSAGE_TOO_LARGE}\n"
    ]


@pytest.mark.parametrize(
    ("answers", "times"),
    [
        ([httpx2.Response(405)], [0]),
        ([httpx2.Response(404)], [0]),
        ([httpx2.Response(200, text="A page.")], [0]),
        ([httpx2.Response(429, headers={"retry-after": "90"})], [0, 90, 180]),
        ([httpx2.Response(500)], [0, 1, 3, 7, 15, 31, 63, 123, 183]),
        ([events(b"")], [0, 1, 3, 7, 15, 31, 63, 123, 183]),
        ([events(b"retry: 70000\n\n")], [0, 70, 140]),
        ([events(b"data:\n\n"), httpx2.Response(404)], [0, 1, 2, 4, 8, 16, 32, 64, 124, 184]),
    ],
    ids=["405", "404", "no stream", "429", "500", "empty", "retry", "404 later"],
)
async def test_a_server_is_not_hammered_for_a_stream_of_notices(older_server, autojump_clock, answers, times):
    asked = []

    async def get(_):
        answer = answers[min(len(asked), len(answers) - 1)]
        asked.append(trio.current_time())
        return httpx2.Response(answer.status_code, headers=answer.headers, content=answer.content)

    async with older_server({"GET": get}):
        await trio.sleep(200)
    assert asked == times


async def test_a_stream_that_closes_often_has_the_lists_read_every_30_seconds(older_server, autojump_clock):
    listed = []

    async def get(_):
        return events(cut_after(6))

    async def tools(body):
        listed.append(trio.current_time())
        return httpx2.Response(200, json={"jsonrpc": "2.0", "id": body["id"], "result": {"tools": []}})

    info = ServerInfo("2025-11-25", {"tools": {"listChanged": True}}, None, {})
    async with (
        older_server({"GET": get, "tools/list": tools}) as (connection, _),
        trio.open_nursery() as nursery,
    ):
        session = McpSession(connection, info, None, print, nursery)
        await session.start()
        await trio.sleep(100)
        nursery.cancel_scope.cancel()
    assert listed == [0, 7, 37, 67, 97]


async def test_a_slow_notification_or_answer_holds_up_nothing_and_is_delivered(older_server, autojump_clock):
    accepted = []

    async def slow(body):
        await trio.sleep(100)
        accepted.append(body.get("result") or body["method"])
        return httpx2.Response(202)

    async with older_server({"notifications/cancelled": slow, "answer": slow}) as (connection, log):
        connection.cancel(5, "enough")
        connection.post(protocol.result_reply("q", {"action": "accept"}))
        await connection.ask("ping", {}).get()
        assert accepted == []
        await trio.sleep(600)
    assert sorted(accepted, key=str) == ["notifications/cancelled", {"action": "accept"}]
    assert log == []


async def test_no_request_overtakes_the_end_of_the_handshake(older_server, autojump_clock):
    async def slow(_):
        await trio.sleep(8)
        return httpx2.Response(202)

    async with older_server({"notifications/initialized": slow}) as (connection, _):
        await connection.ask("ping", {}).get()
        assert trio.current_time() >= 8


@pytest.mark.parametrize(("delay", "cause"), [(0, "HTTP 502 Bad Gateway"), (999, "no reply within 300 s")])
async def test_an_undelivered_answer_is_logged_and_fails_no_call(older_server, autojump_clock, delay, cause):
    async def refuse(_):
        await trio.sleep(delay)
        return httpx2.Response(502)

    async def work(body):
        await trio.sleep(400)
        return httpx2.Response(200, json={"jsonrpc": "2.0", "id": body["id"], "result": {}})

    async with older_server({"answer": refuse, "work": work}) as (connection, log):
        call = connection.ask("work", {})
        connection.post(protocol.result_reply("q", {"action": "accept"}))
        await call.get()
    assert log == [f"[narya] could not deliver an answer: {cause}\n"]


async def test_an_event_that_is_not_json_is_skipped(older_server, autojump_clock):
    stream = b"data: keepalive\n\ndata: %b\n\n"
    reply = await outcome(older_server, lambda id_: events(stream % protocol.result_reply(id_, {})))
    assert bytes(reply.result) == b"{}"


@pytest.mark.parametrize("body", [NOTICE, b"<html>", b""])
async def test_a_json_answer_without_a_reply_fails_at_once_with_an_unknown_outcome(
    older_server, autojump_clock, body
):
    headers = {"content-type": "application/json"}
    fault = await outcome(older_server, lambda _: httpx2.Response(200, headers=headers, content=body))
    assert (type(fault), fault.cause) == (Fault, "the server's answer holds no reply")
    assert trio.current_time() == 0


async def test_a_servers_error_with_status_400_is_passed_on_as_written(older_server, autojump_clock):
    error = {"code": -32602, "message": "Redirect to x is bad"}
    reply = await outcome(
        older_server, lambda id_: httpx2.Response(400, json={"jsonrpc": "2.0", "id": id_, "error": error})
    )
    assert reply.error == error


async def test_a_400_that_is_not_json_rpc_is_a_fault_with_its_status(older_server, autojump_clock):
    fault = await outcome(
        older_server, lambda id_: httpx2.Response(400, json={"id": id_, "error": {"code": -32602}})
    )
    assert (type(fault), fault.cause, fault.http_status) == (Fault, "HTTP 400 Bad Request", 400)
