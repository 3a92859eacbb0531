import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from narya import NaryaError
from narya._util.masking import Secrets
from narya.config.loading import load_config
from narya.config.oauth import OAuth
from narya.config.types import HttpTarget, StdioTarget, Timing, Unusable
from narya.home import Home


@pytest.fixture
def load(home):
    def load(config, dotenv="", **environment):
        (home / ".env").write_text(dotenv)
        if isinstance(config, dict):
            return load_config(Home(home), environment, Secrets(), config)
        (home / "config.toml").write_bytes(config if isinstance(config, bytes) else config.encode())
        return load_config(Home(home), environment, Secrets())

    return load


def test_the_files_are_optional(home):
    config = load_config(Home(home), {}, Secrets())
    assert (config.servers, config.budget, config.diagnostics) == ({}, 20_000, ())


def test_a_file_from_windows_is_read_with_defaults_and_in_name_order(load):
    text = """\ufeff[servers.web]
        url = "https://tracker.example/mcp"
        transport = "sse"
        headers = { X-Team = "core" }
        [servers.git]
        command = "uvx"
        args = ["--python", 3.10, 80, true]
        pin = ["git_status"]
        [servers.off]
        enabled = false
        anything = "${UNSET}"
    """
    config = load(text.replace("\n", "\r\n"))
    git, web = config.servers.values()
    assert git.target == StdioTarget(command="uvx", args=("--python", "3.10", "80", "true"))
    assert git.pin == ("git_status",)
    assert git.timing == Timing(
        ping_timeout=2, ping_interval=5, connect_timeout=120, call_timeout=600, sign_in_window=300
    )
    assert web.target == HttpTarget(
        url="https://tracker.example/mcp", transport="sse", headers={"X-Team": "core"}, oauth=OAuth()
    )
    assert (web.timing.ping_interval, config.diagnostics) == (30, ())


def test_a_server_overrides_the_host(load):
    entry = {"url": "http://localhost", "ping_timeout": 0.5}
    timing = (
        load({"host": {"ping_timeout": 9, "ping_interval": 7}, "servers": {"s": entry}}).servers["s"].timing
    )
    assert (timing.ping_timeout, timing.ping_interval) == (0.5, 7)


@pytest.mark.parametrize("content", [b"[host]\nx = = 1\n\n", b"[host]\nx = [", b'[host]\nx = "\xe9"'])
def test_what_cannot_be_parsed_is_fatal_with_its_file_and_line(load, content):
    with pytest.raises(NaryaError, match=r"config\.toml: .*line 2"):
        load(content)


@pytest.mark.parametrize("bad", ["0", "-1", '"2s"', "true", "nan", "inf", "1e-999", "1" + "0" * 400])
def test_a_bad_host_value_is_a_diagnostic_and_the_default_applies(load, bad):
    config = load(f"[host]\nping_timeout = {bad}\n[servers.s]\ncommand = 'x'")
    assert config.servers["s"].timing.ping_timeout == 2
    assert ["host.ping_timeout" in line for line in config.diagnostics] == [True]


def test_unknown_keys_name_the_nearest_known_one(load):
    config = load({"sever": {}, "host": {"ping_timout": 1}, "catalogue": {"budget": 10}})
    first, second, third = config.diagnostics
    assert 'did you mean "servers"' in first
    assert 'did you mean "ping_timeout"' in second
    assert "at least 3000" in third
    assert config.budget == 20_000


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"command": "x", "arg": []}, 'did you mean "args"'),
        ({"command": "x", "args": "a b"}, "expected a list"),
        ({"command": "x", "enabled": "false"}, "true or false"),
        ({"command": "x", "call_timeout": 0}, "seconds"),
        ({"command": "${UNSET}"}, "${UNSET} is not set"),
        ({"command": "${env:X}"}, "is not ${NAME}"),
        ({"command": "${A:-${B}}"}, "another variable"),
        ({"command": "x", "env": {"A=B": "c"}}, "environment variable"),
        ({"command": "x", "headers": {}}, "headers does not apply"),
        ({"command": "x", "url": "http://localhost"}, "either"),
        ({}, "either"),
        ("uvx", "expected a table"),
        ({"url": "localhost:80"}, "http://"),
        ({"url": "http://localhost", "transport": "ws"}, '"sse"'),
        ({"url": "http://localhost", "headers": {"A": "b\r\nC: d"}}, "one line"),
    ],
)
def test_a_mistake_makes_only_its_own_server_unusable(load, entry, words):
    config = load({"servers": {"bad": entry, "good": {"command": "x"}}})
    assert words in config.servers["bad"].target.reason
    assert [words in line for line in config.diagnostics] == [True]
    assert config.servers["good"].target == StdioTarget(command="x")


def test_variables_come_from_dotenv_and_then_the_environment(load):
    args = ["${A}", "${B}", "${C:-c}", "${EMPTY:-d}", "${EMPTY}", "$${A}", "$A", "${KEPT}"]
    dotenv = "export A='from file'\n\nnonsense\nKEPT=${B}\n"
    config = load({"servers": {"s": {"command": "x", "args": args}}}, dotenv, A="a", B="b", EMPTY="")
    assert config.servers["s"].target.args == ("from file", "b", "c", "d", "", "${A}", "$A", "${B}")
    assert config.diagnostics == (".env: line 3 is not NAME=value; it is ignored",)


def test_too_many_servers_names_the_limit(load):
    with pytest.raises(NaryaError, match="limit of 1,024"):
        load({"servers": {f"s{number}": {} for number in range(1025)}})


KEYS = st.sampled_from(
    [
        "command",
        "args",
        "env",
        "inherit_env",
        "cwd",
        "url",
        "transport",
        "headers",
        "pin",
        "enabled",
        "ping_timeout",
    ]
)
SCALARS = st.one_of(
    st.sampled_from(
        [None, True, 10**400, "\ud800", "\0", "${", "${A}", "http://[", "http://a:b", "http://a"]
    ),
    st.text(max_size=5),
    st.floats(),
    st.decimals(),
    st.dates(),
)
VALUES = (
    SCALARS
    | st.lists(SCALARS, max_size=2)
    | st.dictionaries(st.text(max_size=2) | st.none(), SCALARS, max_size=2)
)
TABLES = st.dictionaries(KEYS | st.integers(), VALUES, max_size=3) | VALUES
SERVERS = st.dictionaries(st.text(max_size=3) | st.integers(), TABLES, max_size=3) | VALUES


@settings(max_examples=200, suppress_health_check=list(HealthCheck))
@given(
    st.fixed_dictionaries(
        {"host": TABLES, "catalogue": st.fixed_dictionaries({"budget": VALUES}), "servers": SERVERS}
    )
)
def test_no_mapping_crashes_the_reader(home, declared):
    config = load_config(Home(home), {}, Secrets(), declared)
    unusable = sum(isinstance(server.target, Unusable) for server in config.servers.values())
    assert sum("is not started" in line for line in config.diagnostics) == unusable
    assert list(config.servers) == sorted(config.servers)
    assert config.budget >= 3000


def test_a_number_may_be_in_quotes(home):
    declared = {
        "catalogue": {"budget": "5000"},
        "servers": {"s": {"command": "true", "ping_timeout": "0.5", "call_timeout": "60"}},
    }
    config = load_config(Home(home), {}, Secrets(), declared)
    timing = config.servers["s"].timing
    assert (config.budget, timing.ping_timeout, timing.call_timeout, config.diagnostics) == (
        5000,
        0.5,
        60,
        (),
    )


def test_a_dangling_link_is_not_an_empty_config(home):
    (home / "config.toml").symlink_to(home / "moved.toml")
    with pytest.raises(NaryaError, match=r"link to .*moved\.toml, which does not exist"):
        load_config(Home(home), {}, Secrets())
