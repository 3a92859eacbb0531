import math
import socket
from contextlib import ExitStack, asynccontextmanager
from functools import partial

import pytest

from narya.errors import NaryaError, Problem
from narya.testing import http_sample_server, sample_server
from narya.wire.protocol import MODERN_REVISIONS, OLDER_REVISIONS
from tests.support import PATIENCE, eventually, reaches, ready_host, received, text_of

OLDER = {"revisions": ["2025-11-25"]}
REMOTES = {
    "modern": ("http", {}),
    "older": ("http", OLDER),
    "streamed": ("http", OLDER | {"replies": "sse"}),
    "sse": ("sse", {}),
}
# On a loaded machine, a healthy server can miss the default.
PATIENT = {"ping_timeout": PATIENCE}
every_remote = pytest.mark.parametrize("kind", REMOTES)
every_kind = pytest.mark.parametrize("kind", ["stdio", *REMOTES])


@asynccontextmanager
async def hosted(kind, config=(), **options):
    """A host with one server, "s", and that server's controls if it is remote."""
    with ExitStack() as stack:
        remote = None
        if kind != "stdio":
            remote = stack.enter_context(http_sample_server(REMOTES[kind][0], **REMOTES[kind][1], **options))
        entry = remote.entry if remote else sample_server(**options)
        async with ready_host({"s": entry | dict(config)}, host=PATIENT) as host:
            yield host, remote


async def echoes(host):
    return text_of(await host.client.call("s", "echo", {"text": "héllo"})) == "héllo"


@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
async def test_every_revision_connects_and_is_probed_in_its_own_way(scratch, transport):
    revisions = OLDER_REVISIONS + (() if transport == "sse" else MODERN_REVISIONS)
    with ExitStack() as stack:
        servers = {}
        for revision in revisions:
            options = {"revisions": [revision], "journal": scratch / revision}
            if transport == "stdio":
                servers[revision] = sample_server(**options)
            else:
                servers[revision] = stack.enter_context(http_sample_server(transport, **options)).entry
        async with ready_host(servers, host=PATIENT) as host:
            for revision in revisions:
                probe = "server/discover" if revision in MODERN_REVISIONS else "ping"
                await eventually(partial(received, scratch / revision, probe))
                about = await host.client.call(revision, "about")
                assert about["structuredContent"]["revision"] == revision
                probes = len(received(scratch / revision, probe))
                health = await host.client.tool_server(revision)
                assert (health.status, health.transport, health.revision) == (
                    "connected",
                    transport,
                    revision,
                )
                assert len(received(scratch / revision, probe)) > probes


@pytest.mark.parametrize(("forced", "posts"), [(None, 1), ("sse", 0)])
async def test_streamable_http_is_tried_before_sse_unless_sse_is_forced(scratch, forced, posts):
    async with hosted("sse", {"transport": forced} if forced else {}, journal=scratch / "j") as (host, _):
        assert (await host.client.tool_server("s")).status == "connected"
    assert len([each for each in received(scratch / "j", "initialize") if "refused" in each]) == posts


@every_kind
async def test_a_20_megabyte_result_is_delivered_whole(kind):
    async with hosted(kind) as (host, _):
        text = text_of(await host.client.call("s", "big", {"size": 20_000_000}))
    assert (len(text), text.count("x")) == (20_000_000, 20_000_000)


@every_kind
async def test_an_endless_line_is_cut_off_at_the_limit(kind):
    async with hosted(kind) as (host, _):
        with pytest.raises(NaryaError, match="64 MiB"):
            await host.client.call("s", "endless_line")
        assert await echoes(host)


@every_kind
async def test_nan_and_lone_surrogates_pass_through(kind):
    async with hosted(kind, {"call_timeout": PATIENCE}) as (host, _):
        assert math.isnan((await host.client.call("s", "raw", {"result": '{"a":NaN}'}))["a"])
        assert (await host.client.call("s", "raw", {"result": r'{"a":"\ud83d"}'}))["a"] == "\ud83d"


@every_kind
async def test_a_result_that_is_nested_too_deeply_fails_only_its_own_call(kind):
    async with hosted(kind, {"call_timeout": PATIENCE}) as (host, _):
        before = await host.client.tool_server("s")
        for inside in ("1", "NaN"):
            assert await host.client.call("s", "raw", {"result": '{"a":' * 199 + inside + "}" * 199})
            with pytest.raises(NaryaError, match="200 levels"):
                await host.client.call("s", "raw", {"result": '{"a":' * 200 + inside + "}" * 200})
        after = await host.client.tool_server("s")
    assert (after.status, after.since) == ("connected", before.since)


@every_kind
async def test_the_registry_follows_a_change_of_tools(kind):
    async with hosted(kind) as (host, _):
        before = (await host.client.tool_server("s")).tools
        await host.client.call("s", "add_tool", {"name": "fresh"})

        async def grew():
            return (await host.client.tool_server("s")).tools == before + 1

        await eventually(grew)
        assert (await host.client.call("s", "fresh"))["structuredContent"]["tool"] == "fresh"


@every_remote
async def test_a_server_that_accepts_tcp_and_never_replies_is_down_and_keeps_its_session(scratch, kind):
    async with hosted(kind, {"ping_timeout": 0.3}, journal=scratch / "j") as (host, remote):
        await reaches(host, "s", "connected")
        handshakes = len(received(scratch / "j", "initialize"))
        remote.freeze()
        health = await host.client.tool_server("s")
        assert (health.status, health.tools, health.last_error) == ("down", 0, "ping: no reply within 0.3 s")
        remote.thaw()
        await reaches(host, "s", "connected")
        assert len(received(scratch / "j", "initialize")) == handshakes


@every_remote
async def test_a_502_is_down_with_the_status_and_its_call_is_not_repeated(scratch, kind):
    async with hosted(kind, journal=scratch / "j") as (host, remote):
        # So that the 502 meets the next call, and not a stream that the connection is still opening.
        assert await echoes(host)
        remote.answer_with(502)
        with pytest.raises(NaryaError, match="HTTP 502") as caught:
            await echoes(host)
        health = await host.client.tool_server("s")
        assert health.status == "down"
        assert "HTTP 502 Bad Gateway" in health.last_error
        remote.answer_with(None)
        await reaches(host, "s", "connected")
    assert caught.value.problem is Problem.OUTCOME_UNKNOWN
    assert len(received(scratch / "j", "tools/call")) == 2


@every_remote
async def test_after_a_429_it_stays_connected_and_is_left_alone(scratch, kind):
    async with hosted(kind, journal=scratch / "j") as (host, remote):
        await eventually(
            lambda: received(scratch / "j", "subscriptions/listen" if kind == "modern" else "ping")
        )
        assert await echoes(host)
        remote.answer_with(429, {"Retry-After": "120"})
        for _ in range(3):
            health = await host.client.tool_server("s")
            assert (health.status, health.ping_ms) == ("connected", None)
            assert health.last_error == "ping: paused for 120 s by HTTP 429 Too Many Requests"
    assert (scratch / "j").read_text().count('"refused":429') == 1


@every_remote
async def test_a_call_whose_stream_breaks_has_an_unknown_outcome(scratch, kind):
    async with hosted(kind, journal=scratch / "j") as (host, remote):
        call = await host.client.submit_call("s", "sleep", {"seconds": 600, "progress_every": 0.05})
        await eventually(lambda: received(scratch / "j", "tools/call"))
        remote.kill()
        assert (await host.client.tool_call(call.id, 20)).error.code == Problem.OUTCOME_UNKNOWN.code
        assert (await host.client.tool_server("s")).status == "down"


@pytest.mark.parametrize("kind", ["older", "streamed"])
async def test_a_call_that_meets_an_expired_session_runs_once_in_a_new_one(scratch, kind):
    async with hosted(kind, journal=scratch / "j") as (host, remote):
        await host.client.tool_server("s")
        remote.forget_sessions()
        assert await echoes(host)
        assert (await host.client.tool_server("s")).calls == 1
    refused, ran = received(scratch / "j", "tools/call")
    assert (refused["refused"], "refused" in ran) == (404, False)
    assert refused["headers"]["mcp-session-id"] != ran["headers"]["mcp-session-id"]


async def test_an_ended_sse_session_is_replaced(scratch):
    async with hosted("sse", {"transport": "sse"}, journal=scratch / "j") as (host, remote):
        remote.forget_sessions()
        await eventually(lambda: len(received(scratch / "j", "initialize")) == 2)
        assert await echoes(host)


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_a_rejected_header_is_down_with_the_401(transport):
    with http_sample_server(transport, require_header="X-Key: right-key") as remote:
        servers = {
            name: remote.entry | {"transport": transport, "headers": {"X-Key": f"{name}-key"}}
            for name in ("right", "wrong")
        }
        async with ready_host(servers, host=PATIENT) as host:
            right, wrong = await host.client.tool_servers()
    assert right.status == "connected"
    assert (wrong.status, wrong.last_error) == ("down", "connect: HTTP 401 Unauthorized")


async def test_an_unreachable_server_is_down_with_the_cause():
    with socket.socket() as deaf, http_sample_server() as alive:
        # Bound, so that no other test's server can take the port.
        deaf.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{deaf.getsockname()[1]}"
        servers = {"dead": {"url": f"http://{dead}/mcp"}, "mistyped": {"url": f"{alive.url}x"}}
        async with ready_host(servers) as host:
            errors = [each.last_error for each in await host.client.tool_servers()]
    assert errors == [
        f"connect: cannot reach {dead}: connection refused",
        "connect: HTTP 404 Not Found",
    ]


async def test_no_proxy_lets_a_loopback_server_be_reached_directly(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", "localhost,127.0.0.1")
        async with hosted("modern", {"connect_timeout": 20}) as (host, _):
            assert await echoes(host)
