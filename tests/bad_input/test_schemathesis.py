"""Generated requests, sound and not, against the document that the host serves."""

import os
import socket
import tempfile
from pathlib import Path

import pytest
import requests
import schemathesis
import urllib3
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from narya import operations
from narya.api.openapi import all_operations, describe_api
from narya.model import Limits
from narya.operations import ApplyChanges, RevokeGrant, StreamEvents
from narya.testing import http_sample_server, sample_model, sample_server
from tests.sessions.support import calling, make_repository
from tests.support import PATIENCE, background_host, wait_until
from tests.workspace.support import write

BASE = "http://localhost"
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


class OnSocket(requests.adapters.HTTPAdapter):
    def __init__(self, path):
        class Connection(urllib3.connection.HTTPConnection):
            def _new_conn(self):
                connection = socket.socket(socket.AF_UNIX)
                connection.connect(str(path))
                return connection

        super().__init__()
        self._pool = urllib3.HTTPConnectionPool("localhost")
        self._pool.ConnectionCls = Connection

    def get_connection_with_tls_context(self, *args, **options):
        return self._pool

    def build_response(self, request, raw):
        response = super().build_response(request, raw)
        if response.headers["Content-Type"].startswith("text/event-stream"):
            # It never ends, so it is judged by its status and headers.
            response.close()
            response._content = b""
        return response


def real_values(client, operation, project):
    """Sets up what an operation can name, and returns the parameters that name it."""
    tag, real = operation.__module__.rpartition(".")[2], {"directory": [str(project)]}
    if tag in ("sessions", "messages", "changes", "lanes", "permissions", "intercom", "monitors"):
        session = client.create_session(str(project), worktree=operation is ApplyChanges).id
        turn = client.run(session, "Write made.txt").id
        real |= {"to": [session]} if tag in ("permissions", "intercom") else {"id": [session, turn]}
    if operation is RevokeGrant:
        client.submit_message(session, "Write ../outside.txt")
        [ask] = wait_until(lambda: [each for each in client.all_permissions() if each.grants])
        client.decide(ask.id, "allow", remember="session")
        real["id"] = [grant.id for grant in client.all_grants()]
    if tag in ("ladder", "agents", "workflows"):
        for kind in ("commands", "agents"):
            write(project / f".claude/{kind}/own.md", "Review $1 and !`echo $ARGUMENTS`.")
            write(project / f".claude/{kind}/broken.md", b"\xff")
        write(project / ".claude/workflows/own.py", "async def run(flow, **inputs):\n    return inputs\n")
        client.set_trust(str(project), True)
        real["name"] = ["own", "broken"]
    if tag == "packages":
        write(client.home.packages / "own/narya-package.toml", 'version = "1"')
        client.reload_config()
        real["name"] = ["own"]
    if tag == "monitors":
        real["id"] = [session, client.send(operations.StartMonitor(session, "echo one")).id]
    if tag == "schedules":
        made = operations.CreateSchedule(str(project), "Hello.", "0 0 1 1 *", Limits(tokens=100_000))
        real |= {"id": [client.send(made).id], "rule": [made.rule], "limits": [{"tokens": 100_000}]}
    if tag == "workflows":
        run = client.send(operations.StartWorkflowRun(str(project), "own")).id
        client.send(operations.GetWorkflowRun(run, PATIENCE))
        real["id"] = [run]
    return real


def confine(parameters, project):
    """No generated command is run, no generated address is reached, and no real folder is worked in."""
    for key in ("command", "setup"):
        if isinstance(parameters.get(key), str):
            parameters[key] = "true"
    if isinstance(directory := parameters.get("directory"), str) and os.path.isdir(directory):  # noqa: PTH112
        parameters["directory"] = str(project)
    if isinstance(entries := parameters.get("toolServers"), dict):
        for entry in (each for each in entries.values() if isinstance(each, dict)):
            entry |= {key: None for key in ("command", "url") if key in entry}


def answer(request):
    path = request.messages[-1].text.partition("Write ")[2]
    return calling("write", path=path, content="") if path.endswith(".txt") else "Done."


@pytest.fixture(scope="module")
def client():
    with tempfile.TemporaryDirectory(prefix="nt-", dir="/tmp") as home, http_sample_server() as remote:
        servers = {
            "local": sample_server(faults={"odd-schemas", "awkward-names"}),
            "remote": remote.entry,
            "asking": sample_server() | {"ask": ["*"]},
            "down": sample_server(faults={"missing-key"}),
            "unusable": {"command": "true", "mistake": 1},
        }
        with pytest.MonkeyPatch.context() as patch, sample_model(answer) as model:
            patch.setenv("HOME", home)
            for name in [name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL"))]:
                patch.delenv(name)
            # The preset for Ollama needs no key, so a generated request could reach its real port.
            sections = {"providers.ollama": model.provider(), "sessions": {"model": "ollama/sample"}}
            with background_host(Path(home), servers, **sections) as client:
                yield client
        assert "Traceback" not in client.home.host_log.read_text()


@pytest.mark.parametrize("operation", all_operations(), ids=lambda each: each.__name__)
def test_no_request_gets_a_500_or_an_answer_outside_the_schema(client, operation, scratch):
    session = requests.Session()
    session.trust_env = False
    session.adapters.clear()  # So that no request can leave for a TCP port.
    session.mount(BASE, OnSocket(client.home.socket))
    document = session.get(BASE + "/v1/openapi.json").json()
    assert document == describe_api()
    described = schemathesis.openapi.from_dict(document)[operation.path][operation.http_method]
    ended = client.submit_call("local", "echo", {"text": "done"}).id
    held = client.submit_call("asking", "echo", {"text": "held"}).id
    servers = [each.name for each in client.tool_servers()]
    # Generated names alone would get little but 404.
    real = {
        "name": servers,
        "server": servers,
        "tool": ["echo", "mirror", "fail"],
        "id": [ended, *(ask.id for ask in client.permissions().items)]
        + [held] * ("cancel" in operation.path),
        "type": ["tool-call", "host,permission"],
    }
    project = make_repository(write(scratch / "project/notes.txt").parent)
    real |= real_values(client, operation, project)
    real |= {"provider": ["ollama"], "model": ["ollama/sample"]}
    modes = list(schemathesis.GenerationMode) if operation.__attrs_attrs__ else []
    cases = st.one_of(
        described.as_strategy(), *(described.as_strategy(generation_mode=each) for each in modes)
    )
    statuses = set()

    @settings(max_examples=150, suppress_health_check=list(HealthCheck))
    @given(cases, st.data())
    def check(case, data):
        for part in (case.path_parameters, case.query, case.body):
            for key in sorted(part.keys() & real.keys()) if isinstance(part, dict) else ():
                part[key] = data.draw(st.sampled_from([*real[key], part[key]]))
        for part in (case.query, case.body):
            if isinstance(part, dict):
                confine(part, project)
        response = case.call(base_url=BASE, session=session, timeout=PATIENCE)
        statuses.add(response.status_code)
        is_stream = operation is StreamEvents and response.status_code == 200
        # With `required`, the documented answer about a server that is down is a 503.
        is_down = operation is operations.QueryTools and response.status_code == 503 and case.body["required"]
        case.validate_response(
            response, checks=CHECKS[:-1] if is_stream else CHECKS[1:] if is_down else CHECKS
        )

    check()
    # Only a real redirect finishes a sign-in.
    assert operation.http_status in statuses or operation.path.endswith("/redirect")
