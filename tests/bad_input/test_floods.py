"""Servers and agents that write without end, or write what is costly to decode."""

import json
import sys

import pytest
import trio

from narya import NaryaError
from narya._util import limits
from narya.testing import sample_server
from narya.toolservers.transports.http.transport import HttpTransport
from narya.wire import pipes
from tests.bad_input.capped import capped_host
from tests.gateway.agents import bridged
from tests.support import eventually, ready_host, text_of, wait_until
from tests.toolservers.scripted_http import chunk, scripted_server

PINGER = """
import sys
while True:
    print('{"jsonrpc":"2.0","id":"%s","method":"ping"}' % ("x" * 50_000))
"""
TOO_LONG_FOR_PYTHON = "1" * 5000


def test_a_server_that_asks_and_never_reads_is_cut_off(home):
    with capped_host(home, {"s": {"command": sys.executable, "args": ["-c", PINGER]}}) as client:
        assert limits.REPLIES_UNREAD in wait_until(lambda: client.tool_server("s").last_error)


async def test_a_remote_server_that_asks_and_never_accepts_a_reply_is_cut_off(monkeypatch):
    post = HttpTransport._post

    async def post_no_reply(transport, body, message):
        return await (post(transport, body, message) if message.method else trio.sleep_forever())

    monkeypatch.setattr(HttpTransport, "_post", post_no_reply)
    ping = b"data: %b\n\n" % json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}).encode()
    async with scripted_server() as server, ready_host({"s": {"url": server.url}}) as host:
        (stream,) = await eventually(lambda: list(server.streams))
        await stream.send_all(chunk(ping * 1001))
        await eventually(lambda: limits.REPLIES_UNREAD in host.home.host_log.read_text())


def test_servers_that_flood_their_output_leave_the_others_working(home):
    floods = {
        f"flood{number}": {"command": "yes", "args": ['{"a"'], "connect_timeout": 3} for number in range(4)
    }
    with capped_host(home, floods | {"s": sample_server()}) as client:
        assert text_of(client.call("s", "echo", {"text": "x"})) == "x"


async def test_what_is_slow_to_handle_is_read_in_small_chunks(monkeypatch, scratch):
    now, sizes = [0], []

    def on_chunk(data):
        sizes.append(len(data))
        now[0] += data.count(b"\n") * 1e-6

    monkeypatch.setattr(pipes, "perf_counter", lambda: now[0])
    (path := scratch / "output").write_bytes(b"y\n" * 200_000 + b"x" * 1_000_000)
    monkeypatch.setattr(trio.lowlevel, "wait_readable", lambda _: trio.lowlevel.checkpoint())
    with path.open("rb") as file:
        await pipes.read_chunks(file.fileno(), on_chunk)
    assert max(sizes[1:50]) <= 8000
    assert sizes[-2] == pipes.READ_BYTES


def test_a_long_word_in_the_config_or_in_last_words_holds_nothing_up(home):
    dying = {"command": sys.executable, "args": ["-c", "import sys; sys.exit((' ' * 60_000 + '-\\n') * 40)"]}
    with capped_host(home, {"s": sample_server() | {"env": {"CERT": "a1" * 60_000}}, "d": dying}) as client:
        assert [server.status for server in client.tool_servers()] == ["down", "connected"]


def test_values_that_are_costly_to_decode_are_refused_by_name(home):
    with capped_host(home, {"s": sample_server() | {"ask": ["mirror"]}}) as client:
        with pytest.raises(NaryaError, match="1,000 members"):
            client.call("s", "raw", {"result": '{%s"":NaN}' % ('"":0,' * 5_000_000)})
        with pytest.raises(NaryaError, match="8 MiB"):
            client.call("s", "mirror", {"text": "x" * (8 << 20)})
        with pytest.raises(NaryaError, match="server: Expected str, got array"):
            client.call([[]] * 12_000_000, "echo")


async def test_a_notice_that_cannot_be_decoded_ends_no_connection():
    def notice(method, key):
        message = {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": {key: None}}
        return json.dumps(message).replace("null", TOO_LONG_FOR_PYTHON)

    async with ready_host({"s": sample_server()}) as host, bridged(host) as agent:
        pid = (await host.client.tool_server("s")).pid
        await agent.write(notice("cancelled", "requestId").encode())
        # The result is written as it is, so it can end its own line and add another.
        await agent.call("s__raw", {"result": "{}}\n" + notice("progress", "progressToken")[:-1]})
        assert text_of(await agent.call("s__echo", {"text": "x"})) == "x"
        assert (await host.client.tool_server("s")).pid == pid
        assert "Traceback" not in host.home.host_log.read_text()
