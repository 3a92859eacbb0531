import json
import re
import subprocess

from narya.testing import sample_server
from tests.support import background_host, in_terminal, run_narya

SERVERS = {
    "good": sample_server(revisions=["2026-07-28"]),
    "missing": {"command": "no-such-program-with-quite-a-long-name"},
}


def test_status_gives_each_reason_beside_its_server(home):
    with background_host(home, SERVERS):
        piped, checked = run_narya(home, "status"), run_narya(home, "status", "--check", "--json")
        shown, one = in_terminal(home, "status"), run_narya(home, "status", "good", "--check")

    _, good, missing = piped.stdout.splitlines()
    assert re.fullmatch(r"good +connected +\d+s +0 +\d+ +[\d,]+ +<?\d+ ms", good)
    assert re.match(r'missing +down .* connect: executable "no-such-program.*" not found in PATH', missing)
    assert (piped.returncode, checked.returncode, one.returncode) == (0, 1, 0)
    assert [server["name"] for server in json.loads(checked.stdout)] == ["good", "missing"]
    assert re.search(r"^revision +2026-07-28$", one.stdout, re.MULTILINE)
    assert "\x1b[32mconnected" in shown
    assert max(map(len, re.sub(r"\x1b\[\d+m", "", shown).splitlines())) <= 80


def test_with_nothing_declared_status_says_how_to_declare_a_server(home):
    with background_host(home, {}):
        assert "[servers." in run_narya(home, "status").stdout


def test_diagnostics_go_to_stderr_once(home):
    with background_host(home, {}, host={"ping_timout": 1}):
        result = run_narya(home, "status", "--json")
    assert json.loads(result.stdout) == []
    assert result.stderr.count('did you mean "ping_timeout"') == 1


def test_text_from_a_server_cannot_drive_the_terminal(home, scratch):
    attack = "\x1b]0;title\x07\x9b2J"
    (scratch / "tools.json").write_text(json.dumps([{"name": f"t{attack}", "description": attack}]))
    servers = {
        "a": sample_server(tools=scratch / "tools.json"),
        "b": {"command": "sh", "args": ["-c", r"printf '\033]0;title\007' >&2; exit 1"]},
    }
    commands = [
        ["status"],
        ["tools"],
        ["tools", "--json"],
        ["catalogue", "a"],
        ["call", "a", "echo", f"text={attack}"],
    ]
    with background_host(home, servers):
        for command in commands:
            shown = in_terminal(home, *command, columns=200)
            assert "title" in shown
            assert not re.search("\x1b]|\x07|\x9b", shown)


def test_the_catalogue_and_the_tools_are_listed(home):
    with background_host(home, {"a": sample_server(), "b": sample_server(tools=300)}) as client:
        assert re.search(r"^b +names ", run_narya(home, "catalogue").stdout, re.MULTILINE)
        assert "a__echo" in run_narya(home, "catalogue", "a").stdout
        listed = run_narya(home, "tools", "--server", "b").stdout.splitlines()
        assert len(listed) - 1 == client.tool_server("b").tools


def test_curl_reaches_the_socket(home):
    with background_host(home, SERVERS):
        command = ["curl", "-sf", "--unix-socket", home / "narya.sock", "http://localhost/v1/tool-servers"]
        assert [server["status"] for server in json.loads(subprocess.check_output(command))] == [
            "connected",
            "down",
        ]
