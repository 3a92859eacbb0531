import gzip
import json

import httpx2
import pytest
from mcp_types import jsonrpc_message_adapter

from narya import limits
from narya.toolservers.http_replies import RequestFailedError, for_the_sdk, unwrap

REPLY = b'{"jsonrpc":"2.0","id":7,"result":{"price":1.50}}'


def response(body, content_type):
    headers = {"content-type": content_type, "content-encoding": "gzip"}
    request = httpx2.Request("POST", "http://127.0.0.1/mcp")
    stream = httpx2.ByteStream(gzip.compress(body, compresslevel=1))
    return for_the_sdk(httpx2.Response(200, headers=headers, stream=stream, request=request))


def through_the_sdk(text):
    return unwrap(jsonrpc_message_adapter.validate_json(text))


@pytest.mark.parametrize("body", [REPLY, b"[%b,%b]" % (REPLY, REPLY)])
async def test_a_compressed_message_or_batch_passes_byte_for_byte(body):
    assert through_the_sdk(await response(body, "application/json").aread()) == body


async def test_an_indented_message_comes_out_on_one_line():
    indented = json.dumps(json.loads(REPLY), indent=2).encode()
    text = through_the_sdk(await response(indented, "application/json").aread())
    assert b"\n" not in text
    assert json.loads(text) == json.loads(REPLY)


async def test_events_keep_what_resuming_a_stream_needs():
    stream = response(b"id: a\nretry: 500\ndata:\n\nid: b\ndata: %b\n\n" % REPLY, "text/event-stream")
    priming, reply = [event async for event in httpx2.EventSource(stream)]
    assert (priming.id, priming.retry, priming.data) == ("a", 500, "")
    assert (reply.id, through_the_sdk(reply.data)) == ("b", REPLY)


async def test_the_size_limit_counts_decompressed_bytes():
    with pytest.raises(RequestFailedError, match="64 MiB"):
        await response(bytes(limits.MESSAGE_BYTES + 1), "application/json").aread()
