"""Bad input gets an error that names its cause, and the session goes on."""

import pytest

from narya.testing import sample_server
from tests.gateway.agents import bridged
from tests.support import ready_host, text_of


@pytest.fixture
async def agent():
    async with ready_host({"s": sample_server()}) as host, bridged(host) as agent:
        yield agent


def mirror(value, id_last=False):
    call = b'"jsonrpc":"2.0","method":"tools/call","params":{"name":"s__mirror","arguments":{"a":%b}}' % value
    return b'{%b,"id":"x"}' % call if id_last else b'{"id":"x",%b}' % call


async def refusal_of(agent, line, request_id="x"):
    await agent.write(line)
    error = (await agent.reply_to(request_id))["error"]
    assert text_of(await agent.call("s__echo", {"text": "next"})) == "next"
    return error["message"]


async def test_a_message_over_64_mib_is_refused_and_a_large_one_passes(agent):
    for id_last in (False, True):
        assert "64 MiB" in await refusal_of(agent, mirror(b'"%b"' % (b"x" * (64 << 20)), id_last))
    text = "é" * (1 << 20)
    assert text_of(await agent.call("s__echo", {"text": text})) == text


async def test_nesting_past_200_levels_is_refused(agent):
    await agent.write(mirror(b"[" * 197 + b"]" * 197))
    assert "structuredContent" in (await agent.reply_to("x"))["result"]
    for depth in (198, 100_000):
        for id_last in (False, True):
            assert "200 levels" in await refusal_of(agent, mirror(b"[" * depth + b"]" * depth, id_last))


async def test_the_call_after_1024_in_flight_is_refused(agent):
    calls = [await agent.begin("s__sleep", {"seconds": 60}) for _ in range(1024)]
    refused = await agent.call("s__echo", {"text": "too many"})
    assert (refused["isError"], "1,024 calls" in text_of(refused)) == (True, True)
    await agent.cancel(calls[0])
    assert text_of(await agent.call("s__echo", {"text": "room"})) == "room"


async def test_malformed_messages_are_refused(agent):
    assert "not JSON" in await refusal_of(agent, b"{nonsense", None)
    assert "JSON-RPC" in await refusal_of(agent, b"[]", None)
    assert "NaN" in await refusal_of(agent, mirror(b"NaN"))
    for method, params, code in [
        ("no/such", {}, -32601),
        ("tools/call", {"name": 3}, -32602),
        ("tools/call", {"name": "s__echo", "_meta": 3}, -32602),
        ("resources/read", {}, -32602),
        ("completion/complete", {"ref": 3}, -32602),
        ("logging/setLevel", {"level": "loud"}, -32602),
    ]:
        assert (await agent.ask(method, params))["error"]["code"] == code
    await agent.begin("s__sleep", {"seconds": 60}, request_id="x")
    assert "still in flight" in await refusal_of(agent, mirror(b"1"))
