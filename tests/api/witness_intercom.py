"""Each documented response of the tag, for test_openapi.py."""

import pytest

from narya._util import limits
from tests.store.locking import refusing_reads, refusing_writes


async def check_intercom(host, check, model, project):
    peers, send, listed = "GET /v1/intercom/peers", "POST /v1/intercom/messages", "GET /v1/intercom/messages"
    one, other = [(await host.client.create_session(str(project), model="openai/none")).id for _ in range(2)]
    message = {"from": one, "to": other, "text": "Hello."}
    await check(peers, 200, query=f"?session={one}")
    await check(peers, 404, query="?session=nothing")
    await check(send, 404, message | {"to": "nothing"})
    await check(send, 429, message)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "QUEUED_TURNS", 1)
        with refusing_writes(host.home.store):
            await check(send, 500, message)
        assert (await check(send, 202, message))["from"] == one
    assert (await check(listed, 200, query=f"?from={one}"))["items"]
    await host.client.archive_session(other)
    await check(send, 409, message)
    with refusing_reads(host.home.store):
        await check(peers, 500)
        await check(listed, 500)
