import json
import math

import pytest

from narya import NaryaError
from narya.testing import sample_server
from tests.api.raw import ask
from tests.store.locking import refusing_writes
from tests.support import eventually, ready_host, received, text_of

QUESTIONS = json.dumps({"name": {"method": "elicitation/create", "params": {"message": "Who?"}}})


async def outcome_of(host, body):
    accepted = await ask(host, "POST /v1/tool-calls", body)
    assert accepted.status == 202, accepted
    return await ask(host, f"GET /v1/tool-calls/{accepted.json['id']}?wait=30")


async def test_arguments_and_results_pass_unchanged():
    async with ready_host({"s": sample_server()}) as host:
        for arguments in ({"big": 10**30, "a": [None, {"é": "\n"}]}, {"lone": "\ud83d"}):
            body = json.dumps({"server": "s", "tool": "mirror", "arguments": arguments}, indent=2)
            result = (await outcome_of(host, body.replace("\n", "\r\n").encode())).json["result"]
            assert result["structuredContent"] == arguments
            assert "unknownField" in result
        for text in ('{"n":1.10000000000000000001,"m":1e999,"x":{}}', '{"n":NaN,"s":"\\ud83d"}'):
            answer = await outcome_of(host, {"server": "s", "tool": "raw", "arguments": {"result": text}})
            assert text.encode() in answer.body


async def test_the_client_carries_odd_json_and_numbers_that_are_not_json_are_refused():
    arguments = {"lone": "\ud83d", "big": 10**30, "text": "NaN"}
    async with ready_host({"s": sample_server()}) as host:
        assert (await host.client.call("s", "mirror", arguments))["structuredContent"] == arguments
        for number in (math.nan, -math.inf):
            with pytest.raises(NaryaError, match="is not JSON"):
                await host.client.call("s", "mirror", {"n": [number]})


async def test_a_result_with_is_error_has_succeeded():
    async with ready_host({"s": sample_server()}) as host:
        call = (await outcome_of(host, {"server": "s", "tool": "fail"})).json
    assert (call["status"], call["result"]["isError"]) == ("succeeded", True)


@pytest.mark.parametrize(
    ("tool", "arguments", "code", "words"),
    [
        ("crash", {}, "NRY-1021", "3"),
        ("raw", {"result": "[]"}, "NRY-1023", "not a JSON object"),
        ("raw", {"result": '{"resultType":"input_required","inputRequests":{}}'}, "NRY-1023", "not valid"),
        (
            "raw",
            {"result": f'{{"resultType":"input_required","inputRequests":{QUESTIONS}}}'},
            "NRY-1024",
            "input",
        ),
        ("ecko", {}, "NRY-1011", 'did you mean "echo"'),
    ],
)
async def test_a_failure_names_its_cause(tool, arguments, code, words):
    async with ready_host({"s": sample_server(revisions=["2026-07-28"])}) as host:
        with pytest.raises(NaryaError, match=words) as caught:
            await host.client.call("s", tool, arguments)
    assert caught.value.code == code


async def test_cancelling_ends_the_wait_and_tells_the_server(scratch):
    journal = scratch / "journal"
    async with ready_host({"s": sample_server(journal=journal)}) as host:
        call_id = (await host.client.submit_call("s", "sleep", {"seconds": 60})).id
        assert (await host.client.tool_call(call_id, 0.05)).status == "pending"
        await host.client.cancel_call(call_id)
        assert (await host.client.tool_call(call_id, 600)).status == "cancelled"
        await eventually(lambda: received(journal, "notifications/cancelled"))


async def test_counts_and_outcomes_survive_a_restart(home):
    servers = {"s": sample_server()}
    async with ready_host(servers, home=home) as host:
        done = (await outcome_of(host, {"server": "s", "tool": "echo", "arguments": {"text": "kept"}})).json
        await host.client.cancel_call(done["id"])
        cut_short = await host.client.submit_call("s", "sleep", {"seconds": 60})
    async with ready_host(servers, home=home) as host:
        assert (await host.client.tool_server("s")).calls == 2
        assert text_of((await host.client.tool_call(done["id"])).result) == "kept"
        assert (await host.client.tool_call(cut_short.id)).error.code == "NRY-1021"


async def test_an_outcome_is_given_while_the_store_refuses_it_and_is_saved_later(home):
    async with ready_host({"s": sample_server()}, home=home) as host:
        call_id = (await host.client.submit_call("s", "sleep", {"seconds": 60})).id
        with refusing_writes(host.home.store):
            await host.client.cancel_call(call_id)
            assert (await host.client.tool_call(call_id)).status == "cancelled"
    async with ready_host({}, home=home) as host:
        assert (await host.client.tool_call(call_id)).status == "cancelled"
