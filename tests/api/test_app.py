import os

import pytest

from narya._util import limits
from narya.api.services import HANDLERS
from narya.operations import GetCatalogue
from narya.testing import sample_server
from tests.api.raw import ask
from tests.store.locking import refusing_writes
from tests.support import ready_host, text_of


async def test_the_handshake_describes_the_host(home):
    async with ready_host({}, home=home) as host:
        info = (await ask(host, "GET /v1/host")).json
    assert (info["mode"], info["pid"], info["storePath"]) == ("local", os.getpid(), str(home / "narya.db"))
    assert info["diagnostics"] == info["signIns"] == []


@pytest.mark.parametrize(("mistakes", "last"), [(64, "unknown key"), (65, "2 more diagnostics")])
async def test_diagnostics_are_bounded_and_stderr_has_them_whole(mistakes, last, capsys):
    keys = [f"key{number}\n{'é' * 600}end" for number in range(mistakes)]
    async with ready_host({}, host=dict.fromkeys(keys, 1)) as host:
        lines = (await host.client.host()).diagnostics
    assert len(lines) == 64
    assert all(len(line) <= 512 and line.isprintable() for line in lines)
    assert all(f"key{number} " in line for number, line in enumerate(lines[:63]))
    assert last in lines[-1]
    assert capsys.readouterr().err.count("é" * 600 + "end") == mistakes


@pytest.mark.parametrize(
    ("line", "body", "status", "code", "words"),
    [
        ("GET /v2/host", b"", 404, "NRY-1001", "openapi.json"),
        ("GET /v1//host", b"", 404, "NRY-1001", "openapi.json"),
        ("GET /v1/tool-servers/" + "x" * 5000, b"", 404, "NRY-1010", "No server"),
        ("DELETE /v1/host", b"", 405, "NRY-1002", "takes GET"),
        ("POST /v1/tool-calls", b'{"arguments":' + b"[" * 300 + b"]" * 300 + b"}", 413, "NRY-1004", "200"),
    ],
    ids=["path", "slashes", "long-name", "method", "nesting"],
)
async def test_errors_come_in_the_envelope(line, body, status, code, words):
    async with ready_host({}) as host:
        answer = await ask(host, line, body)
    assert (answer.status, answer.json["code"]) == (status, code)
    assert answer.json.keys() == {"code", "title", "message"}
    assert words in answer.json["message"]
    assert len(answer.json["message"]) <= 4096
    assert ("allow" in answer.headers) == (status == 405)


async def test_a_body_over_the_limit_is_refused_before_it_is_sent():
    async with ready_host({}) as host:
        answer = await ask(host, "POST /v1/tool-calls", b"", f"Content-Length: {limits.MESSAGE_BYTES + 1}")
    assert answer.status == 413
    assert "64 MiB" in answer.json["message"]


async def test_a_422_names_each_field_that_is_wrong():
    cases = [
        ("POST /v1/tool-calls", b"", {"server", "tool"}),
        ("POST /v1/tool-calls", b"{oops", {"body"}),
        ("POST /v1/tool-calls", b"[]", {"body"}),
        ("POST /v1/tool-calls", b'{"server":"\xff"}', {"body"}),
        (
            "POST /v1/tool-calls",
            {"server": 1, "tol": "x", "arguments": []},
            {"server", "tol", "tool", "arguments"},
        ),
        ("GET /v1/tools?limit=0&cursr=x", b"", {"limit", "cursr"}),
        ("GET /v1/tools?cursor=%C3%A9", b"", {"cursor"}),
        ("GET /v1/tools?cursor=MTIz", b"", {"cursor"}),
        ("GET /v1/tool-calls/x?wait=nan", b"", {"wait"}),
        ("GET /v1/tool-calls/x?wait=-1", b"", {"wait"}),
    ]
    async with ready_host({}) as host:
        for line, body, fields in cases:
            answer = await ask(host, line, body)
            assert (answer.status, answer.json["code"]) == (422, "NRY-1003"), line
            assert answer.json["fields"].keys() == fields


async def test_a_bug_is_a_500_with_its_cause_in_the_log(monkeypatch, home):
    async def broken(services, request):
        raise RuntimeError("the cause")

    monkeypatch.setitem(HANDLERS, GetCatalogue, broken)
    async with ready_host({}, home=home) as host:
        answer = await ask(host, "GET /v1/catalogue")
    assert (answer.status, answer.json["code"]) == (500, "NRY-1000")
    assert "the cause" in host.home.host_log.read_text()


async def test_a_store_that_refuses_writes_stops_calls_but_not_health():
    async with ready_host({"good": sample_server()}) as host:
        with refusing_writes(host.home.store):
            answer = await ask(host, "POST /v1/tool-calls", {"server": "good", "tool": "mirror"})
            assert (answer.status, answer.json["code"]) == (500, "NRY-0012")
            assert (await ask(host, "GET /v1/host")).status == 200
            (health,) = await host.client.tool_servers()
            assert (health.status, health.calls) == ("connected", 0)
        assert text_of(await host.client.call("good", "echo", {"text": "back"})) == "back"


async def test_pages_give_every_tool_once_in_order():
    entry = sample_server(tools=6, default_tools=False)
    async with ready_host({"b": entry, "a é": entry}) as host:
        pages = [await host.client.tools(limit=4)]
        while pages[-1].next_cursor:
            pages.append(await host.client.tools(limit=4, cursor=pages[-1].next_cursor))
        assert [(len(page.items), page.limit) for page in pages] == [(4, 4)] * 3
        assert [(tool.server, tool.name) for page in pages for tool in page.items] == [
            (server, f"tool_{number}") for server in ("a é", "b") for number in range(6)
        ]
        (only,) = (await host.client.tools(server="a é", name="tool_2")).items
        assert (only.server, only.definition["name"]) == ("a é", "tool_2")
        costs = {server.name: server.characters for server in (await host.client.catalogue()).servers}
        assert {each.name: each.catalogue_bytes for each in await host.client.tool_servers()} == costs
