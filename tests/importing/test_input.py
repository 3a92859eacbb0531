import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from narya._util import limits
from narya._util.masking import Secrets
from narya.config.servers import mistake_in
from narya.config.variables import Variables
from narya.importing.convert_variables import Translator
from narya.importing.dialects import DIALECTS, SNIPPET, locate
from tests.importing.conftest import save, servers_in

ENTRY = '{"command": "uvx", "args": ["mcp-server-time"]}'
WHOLE = f'{{"mcpServers": {{"time": {ENTRY}}}}}'
CURSOR = ".cursor/mcp.json"


@pytest.mark.parametrize(
    "snippet",
    [
        WHOLE,
        ENTRY,
        f'"time": {ENTRY},',
        f'// add this\n"mcpServers": {{"time": {ENTRY}}} // here',
        f'{{"mcp": {{"servers": {{"time": {ENTRY}}}}}}}',
        f"Run:\n```sh\nuv sync\n```\nThen add:\n```json\n{WHOLE}\n```\nDone.",
        f"\ufeff```json\r\n{WHOLE}\r\n```\r\n",
        '[mcp_servers.time]\ncommand = "uvx"\nargs = ["mcp-server-time"]',
    ],
)
def test_a_snippet_may_take_any_shape_that_a_readme_gives_it(snippet, run_import, home):
    assert "Would edit" not in run_import("-", paste=snippet.encode())
    assert servers_in(home) == {"time": json.loads(ENTRY) | {"scope": "host"}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"mcpServers": {\n  "a": {} "b": {}}}', "line 2, column 11: a comma"),
        ('{"a":' + "[" * 200 + "]" * 200 + "}", "limit of 200 levels"),
        ('{"mcpServers": ["a"]}', "not a table of servers"),
        ("", "declares no servers"),
        ('{"a": {"command": "x",\n "args": ["^\\d+\\.txt$"]}}', "line 2, column 13: JSON has no such escape"),
        ('// C:\\x\n{"a": {"command": "C:\\\\bin\\x41"}}', "line 2, column 27: JSON has no such escape"),
    ],
    ids=["comma", "deep", "list", "empty", "pattern", "path"],
)
def test_nothing_is_written_if_a_named_file_is_broken(content, message, run_import, home):
    shown = run_import(save("good.json", WHOLE), save("bad.json", content), exit_code=1)
    assert "bad.json: " in shown
    assert message in shown
    assert servers_in(home) == {}


def test_a_file_over_the_limit_is_refused(run_import):
    os.truncate(path := save("big.json", ""), limits.MESSAGE_BYTES + 1)
    assert "64 MiB" in run_import(path, exit_code=1)


def test_a_broken_file_of_rules_leaves_out_only_that_agent(run_import, home):
    save(CURSOR, WHOLE)
    save(".claude.json", {"mcpServers": {"notes": {"command": "notes"}}})
    save(".claude/settings.json", '{"permissions": {"deny": ["mcp__notes"')
    assert "settings.json: line 1" in run_import(exit_code=1)
    assert list(servers_in(home)) == ["time"]


def test_a_history_with_half_an_emoji_does_not_matter(run_import, home):
    save(".claude.json", json.loads(WHOLE) | {"history": ["cut \ud83d"] * 1000})
    run_import()
    assert list(servers_in(home)) == ["time"]


def test_the_report_names_what_is_left_to_do_and_no_secret(run_import, monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", "hunter2")
    servers = {
        "notes": {"command": "notes", "env": {"A": "hunter2", "B": "${input:b}"}, "extra": "hunter2"},
        "bad": {"url": "ftp://me:hunter2@127.0.0.1"},
        "proxy": {"command": "npx", "args": ["mcp-remote", "http://127.0.0.1:9/?k=hunter2", "--key=hunter2"]},
    }
    save(CURSOR, {"mcpServers": servers})
    shown = run_import()
    assert "hunter2" not in shown
    for part in ("NOTES_INPUT_B", "inherits NOTES_TOKEN", "narya mcp notes", "narya mcp proxy"):
        assert part in shown


@given(st.text("${}aX:-"), st.text("${}:-"))
def test_text_around_a_variable_stays_as_it_was(before, after):
    translated = Translator(["{env:X}"], "server", None)(before + "{env:X}" + after)
    assert Variables({"X": "value"}, {}, Secrets()).expand(translated) == before + "value" + after


def test_a_snippets_user_home_is_the_folder_and_not_a_variable(run_import, home):
    run_import("-", paste='"a": {"command": "notes", "args": ["${userHome}", "${OTHER}"]}')
    assert servers_in(home)["a"]["args"] == [os.environ["HOME"], "${OTHER}"]


KEYS = """command args env cwd url headers oauth type transport timeout disabled enabled tools path env_vars
    includeTools disabled_tools bearer_token_env_var env_http_headers clientId scopes permissions deny ask
    permission projects mcp excluded agent profiles a""".split()  # noqa: SIM905
WORDS = [
    "npx",
    "mcp-remote",
    "--header",
    "A: ${B}",
    "${env:A}",
    "${",
    "'a b",
    "\ud800",
    "\x1b",
    "\x7f",
    "/",
    "~x",
]
words = st.sampled_from([*WORDS, "http://127.0.0.1:9/", "${workspaceFolder}", "mcp__a"]) | st.text(max_size=5)
values = st.recursive(
    words | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=4,
)
tables = st.dictionaries(st.sampled_from(KEYS), values, max_size=2)
sound = st.fixed_dictionaries(
    {"command": words, "args": st.lists(words, max_size=4), "env": st.dictionaries(words, words, max_size=1)}
) | st.just({"url": "http://127.0.0.1:9/"})
entries = st.builds(dict.__or__, sound, tables) | sound | values


@settings(max_examples=200, suppress_health_check=list(HealthCheck))
@given(st.sampled_from([*DIALECTS, SNIPPET]), st.dictionaries(words, entries, max_size=3), tables)
def test_no_input_crashes_it_or_gives_an_entry_that_the_config_rejects(
    run_import, home, dialect, servers, rest
):
    (home / "config.toml").unlink(missing_ok=True)
    is_found = dialect.files and dialect.files[0].endswith(".json")
    path = save(locate(dialect.files[0]) if is_found else "any.json", rest | {dialect.root: servers})
    before = path.read_bytes()
    run_import(path, "--apply", exit_code=None)
    written = servers_in(home)
    assert [mistake for name, entry in written.items() if (mistake := mistake_in(name, entry))] == []
    run_import(path, exit_code=None)
    assert servers_in(home) == written
    run_import("--undo")
    assert path.read_bytes() == before
    path.unlink()


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"url": "http://127.0.0.1:9/", "headers": {"Authorization: Bearer hunter2": ""}}, "headers: "),
        ({"command": "x", "env": {"K=hunter2": ""}}, "env: "),
        ({"command": "x 'hunter2"}, "command: No closing quotation"),
        ({"url": "http://127.0.0.1:9/", "oauth": {"clientId": ["hunter2"]}}, "oauth.clientId: expected text"),
    ],
)
def test_a_malformed_field_is_named_and_not_quoted(run_import, entry, cause):
    shown = run_import("-", paste=json.dumps({"a": entry}), exit_code=1)
    assert cause in shown
    assert "hunter2" not in shown
