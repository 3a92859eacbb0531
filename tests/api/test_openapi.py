import shutil

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from narya._util import limits
from narya.api.openapi import describe_api
from narya.testing import Call, Reply, sample_model, sample_server
from narya.workspace import blocking
from narya.workspace.checkpoints import Checkpoints
from narya.workspace.checkpoints import limits as checkpoint_limits
from tests.api.raw import ask
from tests.api.witness_intercom import check_intercom
from tests.api.witness_monitors import check_monitors
from tests.api.witness_schedules import check_schedules
from tests.api.witness_workflows import check_workflows
from tests.records.reading import open_stream
from tests.sessions.support import Chat, calling, make_repository
from tests.signin.loopback import consent
from tests.signin.person import asked
from tests.signin.protected import protected_server
from tests.signin.provider import running_provider
from tests.store.locking import refusing_reads, refusing_writes
from tests.support import reaches, ready_host
from tests.workspace.support import write


class Witness:
    """Validates each real answer against the document, and remembers which responses it has seen."""

    def __init__(self, host):
        self.host, self.seen = host, set()

    async def check(self, operation, status, body=b"", *headers, query="", **in_path):
        answer = await ask(self.host, operation.format(**in_path) + query, body, *headers)
        assert (answer.status, answer.headers["content-type"]) == (status, "application/json"), answer
        method, path = operation.split()
        response = describe_api()["paths"][path][method.lower()]["responses"][str(status)]
        fits(answer.json, response["content"]["application/json"]["schema"])
        if status >= 400:
            assert answer.json["code"] in response["description"]
        self.seen.add((operation, status))
        return answer.json

    async def check_stream(self):
        response = describe_api()["paths"]["/v1/events"]["get"]["responses"]["200"]
        async with open_stream(self.host.home, after=0) as stream:
            described = response["content"][stream.headers["content-type"].partition(";")[0]]
            for event in await stream.until("turn.finished"):
                fits(event, described["x-data-schema"])
        self.seen.add(("GET /v1/events", 200))


def fits(value, schema):
    schema = schema | {"components": describe_api()["components"]}
    Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER).validate(value)


def documented_responses():
    return {
        (f"{method.upper()} {path}", int(status))
        for path, methods in describe_api()["paths"].items()
        for method, operation in methods.items()
        for status, response in operation["responses"].items()
        # Only a bug causes NRY-1000.
        if response["description"] != "NRY-1000: Internal error."
    }


def test_the_document_is_valid_openapi():
    validate(describe_api())


@pytest.fixture
def tracker():
    with running_provider() as provider, protected_server(provider) as server:
        yield server


async def check_sign_in(host, check):
    start, get, finish, sign_out = (
        "POST /v1/tool-servers/{name}/sign-in",
        "GET /v1/tool-servers/{name}/sign-in",
        "POST /v1/tool-servers/{name}/sign-in/redirect",
        "POST /v1/tool-servers/{name}/sign-out",
    )
    for operation, body in ((start, b""), (get, b""), (finish, {"url": "x"}), (sign_out, b"")):
        await check(operation, 404, body, name="nobody")
        await check(operation, 409, body, name="good")
    waiting = await asked(host)
    for decision, health, status in (("deny", "down", "failed"), ("allow", "connected", "succeeded")):
        await check(start, 202, name="tracker")
        waiting = await asked(host, other_than=waiting.url)
        assert (await check(get, 200, name="tracker"))["url"] == waiting.url
        await check(finish, 202, {"url": consent(waiting.url, decision)}, name="tracker")
        await reaches(host, "tracker", health)
        assert (await check(get, 200, name="tracker"))["status"] == status
    with refusing_writes(host.home.store):
        await check(sign_out, 500, name="tracker")
    await check(sign_out, 202, name="tracker")


async def check_permissions(host, check):
    submit, decide = "POST /v1/tool-calls", "POST /v1/permissions/{id}/decision"
    await check(submit, 403, {"server": "good", "tool": "crash"})
    await check(submit, 202, {"server": "good", "tool": "echo"})
    (waiting,) = (await check("GET /v1/permissions", 200))["items"]
    with refusing_writes(host.home.store):
        await check(decide, 500, {"decision": "deny"}, id=waiting["id"])
    await check(decide, 202, {"decision": "deny"}, id=waiting["id"])
    await check(decide, 404, {"decision": "deny"}, id=waiting["id"])


async def check_sessions(host, check, settings):
    create, one, turn = "POST /v1/sessions", "/v1/sessions/{id}", "GET /v1/turns/{id}"
    submit, compact = f"POST {one}/messages", f"POST {one}/compact"
    session = {"id": (await check(create, 201, {"directory": "/"}))["id"]}
    first = await check(submit, 202, {"text": "Read."}, **session)
    assert (await check(turn, 200, query="?wait=30", id=first["turnId"]))["status"] == "completed"
    await check(compact, 202, **session)
    for operation, body in ((submit, {"text": "More."}), (compact, b"")):
        await check(operation, 429, body, **session)
    about_one = {
        f"GET {one}": (200, b""),
        f"PATCH {one}": (200, {"title": "New", "effort": None}),
        f"GET {one}/messages": (200, b""),
        f"POST {one}/lanes": (201, {"kind": "side"}),
        f"GET {one}/lanes": (200, b""),
        f"POST {one}/fork": (201, b""),
        f"POST {one}/interrupt": (202, b""),
        f"POST {one}/unarchive": (200, b""),
        f"POST {one}/archive": (200, b""),
        submit: (409, {"text": "More."}),
        compact: (409, b""),
    }
    for operation, (status, body) in about_one.items():
        await check(operation, status, body, **session)
        await check(operation, 404, body, id="nothing")
    await check(turn, 404, id="nothing")
    await check(f"POST {one}/lanes", 409, **session)
    await check(create, 404, {"directory": "/", "agent": "nobody"})
    write(host.home.path / "agents/binary.md", b"\0")
    await check(f"PATCH {one}", 409, {"agent": "binary"}, **session)
    lists = dict.fromkeys(("GET /v1/sessions", "GET /v1/usage"), (200, b""))
    for operation in lists:
        await check(operation, 200)
    with refusing_reads(host.home.store):
        for operation, (_, body) in (about_one | lists | {turn: (200, b"")}).items():
            await check(operation, 500, body, id="nothing")
    with refusing_writes(host.home.store):
        await check(create, 500, {"directory": "/"})
    settings["policy"] = "read-ony"
    await check("POST /v1/config/reload", 202)
    await check(create, 409, {"directory": "/"})


async def check_changes(host, check, model, project):
    diff, undo, apply = (
        "GET /v1/sessions/{id}/diff",
        "POST /v1/sessions/{id}/undo",
        "POST /v1/sessions/{id}/apply",
    )
    grants, revoke = "GET /v1/permissions/grants", "POST /v1/permissions/grants/{id}/revoke"
    session = await host.client.create_session(str(make_repository(project)), worktree=True)
    chat = Chat(host.client, model, session.id, project)
    await check(diff, 404, query="?turnId=nothing", id=chat.id)
    await check(undo, 409, id=chat.id)
    await chat.results_of(calling("write", path="new", content="new"))
    for operation in (diff, apply, undo):
        assert (await check(operation, 200, id=chat.id))["files"]
        await check(operation, 404, id="nothing")
        with refusing_reads(host.home.store):
            await check(operation, 500, id="nothing")
    [turn] = await chat.records("turn.started")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoint_limits, "KEPT_SECONDS", -1)
        await Checkpoints(host.home, None).prune()
    await check(diff, 409, query=f"?turnId={turn.data['turnId']}", id=chat.id)
    await check(apply, 409, id=(await chat.new()).id)
    await chat.decided(calling("write", path=f"{project}/other", content=""), "allow", remember="session")
    [grant] = (await check(grants, 200))["items"]
    with refusing_reads(host.home.store):
        await check(grants, 500)
        await check(revoke, 500, id=grant["id"])
    await check(revoke, 202, id=grant["id"])
    await check(revoke, 404, id=grant["id"])
    shutil.rmtree(project / ".git")
    await check("POST /v1/sessions/{id}/fork", 409, id=chat.id)


async def check_ladder(host, check, project):
    expand, agent, trust = "POST /v1/ladder/expand", "GET /v1/agents/{name}", "POST /v1/trust"
    write(project / ".claude/commands/review.md", "---\nargument-hint: [file]\n---\nReview $1.")

    async def check_each(status, directory):
        for operation in ("GET /v1/ladder", "GET /v1/trust", "GET /v1/agents", agent):
            await check(operation, status, query=f"?directory={directory}", name="code")
        await check(trust, status, {"directory": str(directory), "trusted": True})
        await check(expand, status, {"directory": str(directory), "name": "review"})

    await check_each(200, project)
    await check("GET /v1/trust", 200)
    await check(agent, 404, query=f"?directory={project}", name="nobody")
    await check(expand, 404, {"directory": str(project), "name": "nothing"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocking, "SECONDS", 0)
        await check_each(409, project / ".claude")
    await check(trust, 200, {"directory": str(project), "trusted": False})
    with refusing_writes(host.home.store):
        await check(trust, 500, {"directory": str(project), "trusted": True})
    with refusing_reads(host.home.store):
        await check_each(500, project)


async def check_packages(host, check):
    write(host.home.packages / "notes/narya-package.toml", 'version = "1"\nextensions.title = "true"')
    write(host.home.packages / "notes/hooks/hooks.json", '{"Stop": [{"hooks": [{"command": "true"}]}]}')
    write(host.home.packages / "broken/.mcp.json", "{")
    assert len((await check("GET /v1/packages", 200))["items"]) == 2
    await check("GET /v1/packages/{name}", 200, name="notes")
    await check("GET /v1/packages/{name}", 404, name="nothing")
    shutil.rmtree(host.home.packages)


async def check_providers(check):
    await check("GET /v1/providers", 200)
    await check("POST /v1/providers/query", 200, {"environment": {"A": "b"}})
    for provider, status in (("sample", 200), ("openai", 409), ("wrong-key", 502)):
        await check("GET /v1/models", status, query=f"?provider={provider}")
        await check("POST /v1/models/query", status, {"provider": provider})


@pytest.fixture
def model():
    script = [
        Reply(reasoning="Look.", calls=[Call("read", {"path": "nothing"})]),
        "None.",
        Reply(fault="silent"),
    ]
    with sample_model(script, api_key="the-right-key") as model:
        yield model


async def test_every_documented_response_really_occurs_and_fits_its_schema(
    monkeypatch, tracker, model, scratch
):
    monkeypatch.setattr(limits, "QUEUED_TURNS", 0)
    monkeypatch.setattr(limits, "CALLS_IN_FLIGHT", 1)
    servers = {"good": sample_server(), "missing": {"command": "no-such-program"}, "typo": {"comand": "x"}}
    servers["good"] |= {"deny": ["crash"], "ask": ["echo"]}
    servers["tracker"] = tracker.entry
    sections = model.config()
    sections["providers"]["wrong-key"] = model.provider() | {"api_key": "another-key"}
    async with ready_host(servers, **sections) as host:
        witness = Witness(host)
        check = witness.check
        await check("GET /v1/host", 200)
        await check("GET /v1/tool-servers", 200)
        for name in servers:
            await check("GET /v1/tool-servers/{name}", 200, name=name)
        await check("GET /v1/tool-servers/{name}", 404, name="nobody")
        await check("GET /v1/tool-servers/{name}/logs", 200, name="missing")
        await check("GET /v1/tool-servers/{name}/logs", 404, name="nobody")
        await check("POST /v1/tool-servers/{name}/restart", 202, name="missing")
        await check("POST /v1/tool-servers/{name}/restart", 404, name="nobody")
        await check("GET /v1/config", 200)
        await check("POST /v1/config/reload", 202)
        await check("GET /v1/tools", 200)
        await check("GET /v1/tools", 200, query="?limit=1")
        await check("GET /v1/tools", 404, query="?server=nobody")
        await check("POST /v1/tools/query", 200, {"directory": "/", "environment": {"A": "b"}})
        await check("POST /v1/tools/query", 404, {"server": "nobody"})
        await check("POST /v1/tools/query", 503, {"server": "typo", "required": True})
        await check("GET /v1/catalogue", 200)
        assert await check("GET /v1/openapi.json", 200) == describe_api()

        submit, get, cancel = (
            "POST /v1/tool-calls",
            "GET /v1/tool-calls/{id}",
            "POST /v1/tool-calls/{id}/cancel",
        )
        for server, status in (("good", "succeeded"), ("typo", "failed")):
            accepted = await check(submit, 202, {"server": server, "tool": "mirror"})
            assert (await check(get, 200, query="?wait=30", **accepted))["status"] == status
        slow = {"server": "good", "tool": "sleep", "arguments": {"seconds": 60}}
        accepted = await check(submit, 202, slow)
        assert "limit of 1 calls in flight" in (await check(submit, 429, slow))["message"]
        assert (await check(get, 200, **accepted))["status"] == "pending"
        await check(cancel, 202, **accepted)
        assert (await check(get, 200, **accepted))["status"] == "cancelled"
        await check(get, 404, id="nothing")
        await check(cancel, 404, id="nothing")
        await check(submit, 404, {"server": "nobody", "tool": "echo"})
        await check(submit, 404, {"server": "good", "tool": "nothing"})
        with refusing_writes(host.home.store):
            await check(submit, 500, slow)
        await check_sign_in(host, check)
        await check_permissions(host, check)
        await check_providers(check)
        await check_packages(host, check)
        await check_ladder(host, check, scratch / "cloned")
        script, model.script[:] = list(model.script), []
        await check_changes(host, check, model, write(scratch / "project/notes.txt").parent)
        for witnessed in (check_intercom, check_monitors, check_schedules, check_workflows):
            await witnessed(host, check, model, write(scratch / witnessed.__name__ / "notes.txt").parent)
        model.script[:] = script
        await check_sessions(host, check, sections["sessions"])
        await check("GET /v1/records", 200)
        await check("GET /v1/records", 200, query="?limit=1")
        with refusing_reads(host.home.store):
            for operation in (get, cancel, "GET /v1/records"):
                assert (await check(operation, 500, id="nothing"))["code"] == "NRY-1104"
        await witness.check_stream()

        for operation in {operation for operation, _ in documented_responses()}:
            anywhere = {"id": "x", "name": "x"}
            if operation.startswith(("POST", "PATCH")):
                await check(operation, 422, {"surplus": 1}, **anywhere)
                await check(operation, 413, b"", f"Content-Length: {limits.MESSAGE_BYTES + 1}", **anywhere)
            else:
                await check(operation, 422, query="?surplus=1", **anywhere)
    assert witness.seen == documented_responses()
