"""The config, imports and arguments."""

import json
import subprocess

import pytest

from narya.testing import sample_server
from tests.bad_input.capped import capped_host, refusal_by
from tests.support import wait_until

MANY = range(1025)
TOML = {
    "servers": ("1,024", "".join(f'[{{root}}.s{n}]\ncommand = "false"\n' for n in MANY)),
    "size": ("4 MiB", "#" * ((64 << 20) + 1)),
    "201 levels": ("200 levels", "a = " + "[" * 200 + "]" * 200),
    "endless lists": ("200 levels", "a = " + "[" * 1_000_000),
    "endless key": ("200 levels", "a." * 1_000_000 + "a = 1"),
    "endless header": ("200 levels", "[" + '"a" . ' * 500_000 + "a]"),
    "endless inline key": ("200 levels", "a = {" + "a." * 1_000_000 + "a = 1}"),
}
JSON = {
    "servers": ("1,024", json.dumps({"mcpServers": {f"s{n}": {"command": "false"} for n in MANY}})),
    "201 levels": ("200 levels", '{"a":' + "[" * 200 + "]" * 200 + "}"),
    "endless lists": ("200 levels", '{"a":' + "[" * 30_000_000),
    "endless lists after a comment": ("200 levels", '// a\n{"a":' + "[" * 30_000_000),
}


@pytest.mark.parametrize("case", TOML)
def test_a_config_past_a_limit_stops_the_start_and_an_import(home, scratch, case):
    limit, text = TOML[case]
    (scratch / "theirs.toml").write_text(text.replace("{root}", "mcp_servers"))
    assert limit.replace("4 MiB", "64 MiB") in refusal_by(home, "import", scratch / "theirs.toml")
    (home / "config.toml").write_text(text.replace("{root}", "servers"))
    assert limit in refusal_by(home, "start")


def test_a_config_one_byte_past_4_mib_stops_the_start(home):
    (home / "config.toml").write_text("#" * ((4 << 20) + 1))
    assert " 4 MiB" in refusal_by(home, "start")


def test_a_config_past_a_limit_leaves_a_running_host_as_it_was(home):
    with capped_host(home, {"s": sample_server()}) as client:
        for limit, text in TOML.values():
            (home / "draft").write_text(text.replace("{root}", "servers"))
            (home / "draft").replace(home / "config.toml")
            client.reload_config()
            wait_until(lambda limit=limit: limit in (client.config().error or ""))
            assert [each.status for each in client.tool_servers()] == ["connected"]


@pytest.mark.parametrize("case", JSON)
def test_json_past_a_limit_is_not_imported(home, scratch, case):
    limit, text = JSON[case]
    (path := scratch / "theirs.json").write_text(text)
    assert limit in refusal_by(home, "import", path)
    with path.open() as pasted:
        assert limit in refusal_by(home, "import", "-", stdin=pasted)
    assert not (home / "config.toml").exists()


@pytest.mark.parametrize(
    "command", [["import", "-"], ["import", "/dev/stdin"], ["call", "s", "t", "--args", "-"]], ids=" ".join
)
def test_input_with_no_end_is_cut_off(home, command):
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        assert "64 MiB" in refusal_by(home, *command, stdin=endless.stdout)


def test_a_value_of_unclosed_variables_does_not_hold_up_the_start(home):
    with capped_host(home, {"s": sample_server() | {"env": {"A": "${" * 500_000}, "mistake": 1}}) as client:
        assert "mistake" in client.tool_server("s").last_error


def test_the_server_after_1024_is_not_added(home):
    full = "".join(f'[servers.s{n}]\ncommand = "false"\n' for n in range(1024))
    (home / "config.toml").write_text(full)
    assert "1,024" in refusal_by(home, "add", "more", "--", "true")
    (home / "more.json").write_text('{"more": {"command": "true"}}')
    assert "1,024" in refusal_by(home, "import", home / "more.json")
    assert (home / "config.toml").read_text() == full


def test_an_edit_does_not_take_a_config_past_4_mib(home, scratch):
    (scratch / "big.json").write_text(json.dumps({"big": {"command": "true", "args": ["x" * (4 << 20)]}}))
    assert "4 MiB" in refusal_by(home, "import", scratch / "big.json")
    assert not (home / "config.toml").exists()


def test_a_config_full_of_mistakes_starts_and_counts_those_that_it_does_not_list(home):
    with capped_host(home, {"s": sample_server()}) as client:
        (home / ".env").write_text("no value\n" * 100_000)
        client.reload_config()
        assert "97,952 more mistakes" in (home / "logs/host.log").read_text()
