"""Each documented response of the tag, for test_openapi.py."""

import pytest

from narya._util import limits
from narya.workspace import blocking
from tests.store.locking import refusing_reads, refusing_writes


async def check_workflows(host, check, model, project):
    listed, start, runs = "GET /v1/workflows", "POST /v1/workflow-runs", "GET /v1/workflow-runs"
    get, steps = "GET /v1/workflow-runs/{id}", "GET /v1/workflow-runs/{id}/steps"
    cancel, resume = "POST /v1/workflow-runs/{id}/cancel", "POST /v1/workflow-runs/{id}/resume"
    (file := project / ".narya/workflows/hello.py").parent.mkdir(parents=True)
    file.write_text("async def run(flow, to='you'):\n    return [await flow.bash('echo hello'), to]")
    request = {"directory": str(project), "name": "hello", "policy": "unrestricted"}
    await check(start, 409, request)
    await host.client.set_trust(str(project), True)
    assert (await check(listed, 200, query=f"?directory={project}"))["items"][0]["inputs"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocking, "SECONDS", 0)
        await check(listed, 409, query=f"?directory={file.parent}")
    await check(start, 404, request | {"name": "nothing"})
    with refusing_writes(host.home.store):
        await check(start, 500, request)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "QUEUED_TURNS", 1)
        run = await check(start, 202, request)
        assert (await check(get, 200, query="?wait=30", **run))["result"] == ["hello\n", "you"]
        await check(resume, 202, {}, **run)
        await check(cancel, 202, **run)
        patch.setattr(limits, "RUNNING_TURNS", 0)
        await check(start, 429, request)
        await check(resume, 429, {}, **run)
    assert (await check(runs, 200))["items"]
    assert (await check(steps, 200, **run))["items"]
    await host.client.archive_session(run["id"])
    await check(resume, 409, {}, **run)
    for operation in (get, steps, cancel, resume):
        await check(operation, 404, id="nothing")
    await host.client.set_trust(str(project), False)
    # After a write of trust that fails, the host reads it from the store again.
    with refusing_writes(host.home.store):
        await check("POST /v1/trust", 500, {"directory": str(project), "trusted": True})
    with refusing_reads(host.home.store):
        await check(listed, 500, query=f"?directory={project}")
        for operation in (runs, get, steps, cancel, resume):
            await check(operation, 500, **run)
