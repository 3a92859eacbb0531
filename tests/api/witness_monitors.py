"""Each documented response of the tag, for test_openapi.py."""

import pytest

from narya._util import limits
from tests.store.locking import refusing_reads, refusing_writes


async def check_monitors(host, check, model, project):
    start, listed = "POST /v1/sessions/{id}/monitors", "GET /v1/monitors"
    output, kill = "GET /v1/monitors/{id}/output", "POST /v1/monitors/{id}/kill"
    session, body = (await host.client.create_session(str(project))).id, {"command": "sleep 600"}
    await check(start, 404, body, id="nothing")
    with refusing_writes(host.home.store):
        await check(start, 500, body, id=session)
    monitor = (await check(start, 201, body, id=session))["id"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "MONITORS", 1)
        await check(start, 429, body, id=session)
    assert (await check(listed, 200, query=f"?session={session}"))["items"]
    for operation in (output, kill):
        await check(operation, 404, id="nothing")
        await check(operation, 200, id=monitor)
    await host.client.archive_session(session)
    await check(start, 409, body, id=session)
    with refusing_reads(host.home.store):
        await check(listed, 500)
        for operation in (output, kill):
            await check(operation, 500, id=monitor)
