"""Hostile text in everything that a server or a config can set, seen through every command."""

import json
import os
import pty
import re
import select
import subprocess
from contextlib import suppress

import pytest

from narya.testing import sample_server
from tests.support import NARYA, PATIENCE, background_host

ATTACK = "\x1b]0;MARK\x07\x1b[2J\x1b[8m\x9b2J\rover\x08\u202e\x7f\nFORGED"
# Narya's own colours, its note that it is waiting, and the screen of --watch.
OURS = re.compile(r"\x1b\[(3\d|0|2)m|\r\x1b\[K|\x1b\[(\?1049[hl]|\?25[hl]|[HKJ])|\r\n")
ACTIVE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
JSON_COMMANDS = [
    "status",
    "status dying",
    "tools",
    "tools s",
    "catalogue s",
    "permissions",
    "records",
    "events --after 0",
]


def assert_inert(home, *args):
    """Run a command with both of its outputs on a terminal. One that follows is ended once it has shown."""
    controller, terminal = pty.openpty()
    follows = not {"events", "--watch", "-f"}.isdisjoint(args)
    environment = os.environ | {"COLUMNS": "400"}
    with subprocess.Popen(
        [*NARYA, "--home", home, *args],
        stdin=subprocess.DEVNULL,
        stdout=terminal,
        stderr=terminal,
        env=environment,
    ) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while select.select([controller], [], [], 0.5 if follows and b"MARK" in shown else PATIENCE)[0]:
                shown += (chunk := os.read(controller, 65536))
                if not chunk or (follows and shown.count(b"\x1b[H") > 1):
                    break
        process.terminate()
    os.close(controller)
    text = OURS.sub("\n", shown.decode())
    assert ("MARK" in text, "Traceback" in text) == (True, False), (args, text)
    assert not ACTIVE.search(text), (args, text)


def toml_text(text):
    return json.dumps(text).replace("\x7f", "\\u007f")


@pytest.fixture
def host(home, scratch):
    schema = {"type": "object", "properties": {ATTACK: {"enum": [ATTACK]}}, "required": [ATTACK]}
    tools = [
        {"name": name, "title": ATTACK, "description": ATTACK, "inputSchema": schema}
        for name in (ATTACK, "needy")
    ]
    (scratch / "tools.json").write_text(json.dumps(tools))
    (scratch / "said").write_text(ATTACK)
    servers = {
        "s": sample_server(tools=scratch / "tools.json") | {"ask": ["mirror"]},
        "dying": {"command": "sh", "args": ["-c", f"cat {scratch}/said >&2; exit 1"]},
    }
    with background_host(home, servers) as client:
        attack = toml_text(ATTACK)
        with (home / "config.toml").open("a") as config:
            config.write(f"[servers.{attack}]\n[servers.key]\n{attack} = 1\n")
            config.write(f"[servers.lost]\ncommand = {attack}\n[{attack}]\n")
        client.reload_config()
        client.call("s", "stderr", {"text": ATTACK})
        client.call("s", ATTACK)
        client.submit_call("s", "mirror", {ATTACK: ATTACK})
        yield client


def test_no_listing_drives_the_terminal(host, home):
    for command in JSON_COMMANDS:
        assert_inert(home, *command.split())
        assert_inert(home, *command.split(), "--json")
    for command in ("status s", "status lost", "status --watch", "logs", "logs s", "logs dying -f"):
        assert_inert(home, *command.split())


def test_no_result_or_error_drives_the_terminal(host, home):
    link = {"type": "resource_link", "uri": ATTACK, "name": ATTACK}
    results = [
        json.dumps({"content": [link, {"type": ATTACK}, {"type": "image", "mimeType": ATTACK}]}),
        json.dumps({"content": [], "structuredContent": {ATTACK: ATTACK}}, ensure_ascii=False),
        '{"content":\r[{"type":"text","text":"MARK"}],\r"isError":true}',
    ]
    for result in results:
        for options in ([], ["--json"]):
            assert_inert(home, "call", "s", "raw", "--args", json.dumps({"result": result}), *options)
    for command in (["call", "s", "needy", "a=1"], ["call", "dying", "a"], ["restart", "dying"]):
        assert_inert(home, *command)
    for command in ("login", "logout", "remove", "approve", "status", "mcp"):
        assert_inert(home, command, ATTACK)


def test_no_text_forges_an_entry_of_the_hosts_log_or_names_a_file(host, home):
    host.tool_servers()
    log = host.home.host_log.read_text()
    assert "FORGED" in log
    assert all(re.match(r"\d{4}-\d\d-\d\d |  ", line) for line in log.splitlines())
    assert not ACTIVE.search(log)
    assert all(re.fullmatch(r"[a-z0-9_.-]+", path.name) for path in host.home.server_logs.iterdir())


def test_no_imported_text_drives_the_terminal(home, scratch):
    entries = {
        ATTACK: {"command": "false"},
        "odd": {"command": "false", ATTACK: 1, "env": {"A": "${MARK_" + ATTACK + "}"}},
        "lost": {"command": ATTACK.replace("\x1b", "")},
        "typed": {"type": ATTACK, "url": ATTACK},
    }
    path = scratch / f"{ATTACK}.json"
    path.write_text(json.dumps({"mcpServers": entries}))
    assert_inert(home, "import", "--dry-run", path)
    assert_inert(home, "import", path)
    path.write_text("{" + ATTACK)
    assert_inert(home, "import", path)


def test_query_syntax_in_a_name_stays_a_name(home):
    names = ["a", "a' OR '1'='1", '%"); DROP TABLE records; --', "_"]
    with background_host(home, dict.fromkeys(names, sample_server())) as client:
        for name in names:
            client.call(name, "echo", {"text": name})
        for name in names:
            assert [each.data["server"] for each in client.all_records(type="tool-call", server=name)] == [
                name
            ]
            assert {each.server for each in client.tools(server=name, query=f"echo {name}").items} == {name}
