"""The callers, one kind for each front. They cancel and hang up as they go."""

import json
from contextlib import suppress
from functools import partial

import trio

from narya.errors import NaryaError, NoHostError
from narya.operations import GetToolCall
from tests.chaos.ledger import ANSWER_WITHIN
from tests.gateway.agents import MODERN, OLDER, RawAgent, bridged, on_socket

_TOOLS = ["echo"] * 16 + ["sleep"] * 3 + ["big"]
_AT_ONCE = 6


async def keep_calling(world, random, front, make_call, until, directory=None):
    """`make_call` takes a call, and the seconds after which to abandon it, or None."""
    room, scoped = trio.Semaphore(_AT_ONCE), world.run_in_agents_directories

    async def one(call, patience):
        with trio.move_on_after(ANSWER_WITHIN):
            await make_call(call, patience)
        room.release()

    async with trio.open_nursery() as nursery:
        while world.goes_on and trio.current_time() < until:
            await room.acquire()
            if directory and scoped and random.random() < 0.1:
                call = world.ledger.new_call_from(front, random.choice(scoped), directory)
            else:
                call = world.ledger.new_call(front, random.choice(world.names), random.choice(_TOOLS))
            nursery.start_soon(one, call, random.choice([0, 0.01, 0.3]) if random.random() < 0.1 else None)
            await trio.sleep(random.uniform(0, 0.15))


async def call_over_api(world, call, patience=None):
    client, ledger = world.client, world.ledger
    try:
        call_id = (await client.submit_call(call.server, call.tool, call.arguments)).id
    except NoHostError:
        raise
    except NaryaError as error:
        ledger.answered(call, {"error": f"not run: {error.code} {error.message}"})
        return
    if patience is not None:
        await trio.sleep(patience)
        ledger.faults["cancel over the API"] += 1
        call.abandoned = True
        await client.cancel_call(call_id)
    body = await client.fetch(GetToolCall(call_id, ANSWER_WITHIN))
    if (reply := json.loads(body))["status"] in ("succeeded", "failed"):
        ledger.answered(call, reply)
        again = json.loads(await client.fetch(GetToolCall(call_id)))
        ledger.check(again == reply, f"{call} has two outcomes")


async def api_agent(world, random):
    await keep_calling(world, random, "api", partial(call_over_api, world), world.ends_at)


async def bridge_agent(era, world, random):
    while world.goes_on:
        directory = random.choice(world.directories)
        async with bridged(world.home, era=era, cwd=directory) as agent:
            await _use_bridge(world, random, agent, directory)


async def _use_bridge(world, random, agent, directory):
    ledger, sent, writing = world.ledger, {}, trio.Lock()

    async def make_call(call, patience):
        sent[call.token] = call, (answered := trio.Event())
        async with writing:
            meta = {"progressToken": call.token}
            await agent.send("tools/call", call.params, request_id=call.token, meta=meta)
        if patience is None:
            await answered.wait()
            return
        await trio.sleep(patience)
        ledger.faults["cancel over a bridge"] += 1
        call.abandoned = True
        async with writing:
            await agent.cancel(call.token)

    async def read():
        unread = b""
        async for chunk in agent.process.stdout:
            *lines, unread = (unread + chunk).split(b"\n")
            for message in map(json.loads, lines):
                token = message.get("id") or message.get("params", {}).get("progressToken")
                ledger.check(
                    token is None or token in sent, f"a bridge got another's message: {message!s:.200}"
                )
                if "method" not in message:
                    call, answered = sent[token]
                    ledger.answered(call, message)
                    answered.set()
        raise AssertionError("a bridge ended by itself")

    until, hangs_up = trio.current_time() + random.uniform(3, 20), random.random() < 0.5
    async with trio.open_nursery() as nursery:
        nursery.start_soon(read)
        with trio.move_on_at(until if hangs_up else float("inf")) as hang_up:
            await keep_calling(world, random, f"bridge {agent.era}", make_call, until + hangs_up, directory)
        nursery.cancel_scope.cancel()
    if hang_up.cancelled_caught:
        ledger.faults["kill a bridge"] += 1
        for call in ledger.calls:
            call.abandoned |= call.token in sent


async def http_agent(era, world, random):
    ledger, requests = world.ledger, RawAgent(None, era, {})

    async def make_call(call, patience):
        request = requests.request("tools/call", call.params, request_id=call.token)
        named = {"Mcp-Method": "tools/call", "Mcp-Name": call.params["name"]}
        with trio.move_on_after(float("inf") if patience is None else patience):
            response = await http.post("/v1/mcp", json=request, headers=headers | named, timeout=None)
            _take_replies(ledger, call, response)
            return
        ledger.faults["hang up on an HTTP call"] += 1
        call.abandoned = True

    while world.goes_on:
        async with on_socket(world.home / "narya.sock") as http:
            headers = await _open_session(http) if era == OLDER else _headers(era)
            until = trio.current_time() + random.uniform(3, 20)
            await keep_calling(world, random, f"http {era}", make_call, until)
            if era == OLDER and not world.is_calm and random.random() < 0.5:
                _abandon(world, headers)
            elif era == OLDER:
                (await http.delete("/v1/mcp", headers=headers)).raise_for_status()


async def deserter(world, random):
    """Opens a session and its stream, starts a call, and goes without a word."""
    requests = RawAgent(None, OLDER, {})
    while world.goes_on and not world.is_calm:
        async with on_socket(world.home / "narya.sock") as http:
            headers = await _open_session(http)
            call = world.ledger.new_call("deserter", random.choice(world.names), "sleep")
            call.abandoned = True
            with trio.move_on_after(random.choice([0, 0.01, 0.3, 1])):
                async with http.stream("GET", "/v1/mcp", headers=headers):
                    request = requests.request("tools/call", call.params, request_id=call.token)
                    response = await http.post("/v1/mcp", json=request, headers=headers)
                    _take_replies(world.ledger, call, response)
        _abandon(world, headers)
        await trio.sleep(0.5)


async def check_that_abandoned_sessions_ended(world):
    ping = RawAgent(None, OLDER, {}).request("ping")
    async with on_socket(world.home / "narya.sock") as http:
        for headers in world.abandoned_sessions:
            status = (await http.post("/v1/mcp", json=ping, headers=headers)).status_code
            world.ledger.check(status == 404, f"an abandoned session still answers, with {status}")


def _headers(era):
    return {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": era}


async def _open_session(http):
    """Returns the headers of a request in it."""
    hello = {"protocolVersion": OLDER, "capabilities": {}, "clientInfo": {"name": "chaos", "version": "1"}}
    request = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}
    opened = await http.post("/v1/mcp", json=request, headers=_headers(OLDER))
    headers = _headers(OLDER) | {"Mcp-Session-Id": opened.headers["Mcp-Session-Id"]}
    await http.post(
        "/v1/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"}, headers=headers
    )
    return headers


def _abandon(world, headers):
    world.ledger.faults["abandon an HTTP session"] += 1
    world.abandoned_sessions.append(headers)


def _take_replies(ledger, call, response):
    for reply in _replies_in(response):
        ledger.check(reply["id"] == call.token, f"{call} got the reply to {reply['id']}")
        ledger.answered(call, reply)


def _replies_in(response):
    if response.headers["Content-Type"].startswith("application/json"):
        return [response.json()]
    data = [line.removeprefix("data:").strip() for line in response.text.splitlines() if line[:5] == "data:"]
    return [message for message in map(json.loads, filter(None, data)) if "method" not in message]


async def rude_client(world, random):
    """Sends all or part of a request, and leaves without reading."""
    requests = [
        ("narya.sock", b"GET /v1/tool-servers HTTP/1.1\r\nHost: localhost\r\n\r\n"),
        ("narya.sock", b"GET /v1/events HTTP/1.1\r\nHost: localhost\r\nLast-Event-ID: 0\r\n\r\n"),
        ("narya.sock", b"POST /v1/tool-calls HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"),
        ("narya.sock", b"POST /v1/mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"),
        ("mcp.sock", b'{"jsonrpc": "2.0", "id"'),
    ]
    while world.goes_on:
        socket, request = random.choice(requests)
        async with await trio.open_unix_socket(world.home / socket) as stream:
            with suppress(trio.BrokenResourceError):
                await stream.send_all(request[: random.choice([None, random.randrange(len(request))])])
            await trio.sleep(random.choice([0, 0.01, 0.3]))
        world.ledger.faults["hang up mid-request"] += 1
        await trio.sleep(0.3)


AGENTS = [
    partial(bridge_agent, OLDER),
    partial(bridge_agent, MODERN),
    api_agent,
    partial(http_agent, OLDER),
    partial(http_agent, MODERN),
]
