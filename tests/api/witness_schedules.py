"""Each documented response of the tag, for test_openapi.py."""

import pytest

from narya._util import limits
from tests.store.locking import refusing_reads, refusing_writes
from tests.support import eventually


async def check_schedules(host, check, model, project):
    create, listed = "POST /v1/schedules", "GET /v1/schedules"
    reads = [f"{listed}/{{id}}", f"{listed}/{{id}}/fires"]
    changes = {f"{create}/{{id}}/{verb}": 200 for verb in ("pause", "resume", "fire", "cancel")}
    changes[f"{create}/{{id}}/fire"] = 202
    body = {"directory": str(project), "prompt": "Look.", "rule": "2999-01-01T00:00", "limits": {"tokens": 1}}
    body |= {"worktree": False, "model": "sample/sample"}
    await check(create, 404, body | {"agent": "nothing"})
    await check(create, 409, body | {"model": "openai/none"})
    made = (await check(create, 201, body))["id"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "SCHEDULES", 1)
        await check(create, 429, body)
    with refusing_writes(host.home.store):
        await check(create, 500, body)
    for operation, status in changes.items():
        await check(operation, 404, id="nothing")
        await check(operation, status, id=made)
    for operation in changes:
        await check(operation, 409, id=made)
    await check(listed, 200)
    for operation in reads:
        await check(operation, 200, id=made)
        await check(operation, 404, id="nothing")

    async def has_ended():
        return (await host.client.fires(made)).items[0].finished_at

    await eventually(has_ended)
    with refusing_reads(host.home.store):
        await check(listed, 500)
        for operation in (*reads, *changes):
            await check(operation, 500, id=made)
