import gzip
import json

import httpx2
import pytest

from narya._util import limits
from narya.toolservers.protocol.faults import Fault
from narya.toolservers.transports.http.client import read_whole
from narya.toolservers.transports.http.streams import EventReader
from tests.toolservers.scripted_http import connected, response, scripted_server

REPLY = b'{"jsonrpc":"2.0","id":null,"result":{"price":1.50}}'
INDENTED = json.dumps(json.loads(REPLY), indent=2).encode()


def compressed(body, content_type):
    headers = {"content-type": content_type, "content-encoding": "gzip"}
    request = httpx2.Request("POST", "http://127.0.0.1/mcp")
    stream = httpx2.ByteStream(gzip.compress(body, compresslevel=1))
    return httpx2.Response(200, headers=headers, stream=stream, request=request)


@pytest.mark.parametrize(
    ("body", "result"),
    [(REPLY, b'{"price":1.50}'), (b"[%b]" % REPLY, b'{"price":1.50}'), (INDENTED, b'{     "price": 1.5   }')],
    ids=["a message", "a batch", "indented"],
)
async def test_a_compressed_result_passes_byte_for_byte_on_one_line(body, result):
    async with scripted_server() as server, connected(server.url) as connection:
        server.post_answer = response(200, gzip.compress(body), "Content-Encoding: gzip\r\n")
        assert bytes((await connection.request("odd", {})).result) == result


async def test_events_keep_what_resuming_a_stream_needs():
    seen = []
    events = EventReader(lambda *event: seen.append(event))
    await events.read(
        compressed(b"id: a\nretry: 500\ndata:\n\nid: b\ndata: %b\n\n" % REPLY, "text/event-stream")
    )
    assert (events.headers["last-event-id"], events.retry, seen) == ("b", 0.5, [("message", REPLY)])


async def test_the_size_limit_counts_decompressed_bytes():
    with pytest.raises(Fault, match="64 MiB"):
        await read_whole(compressed(bytes(limits.MESSAGE_BYTES + 1), "application/json"))
