"""No config crashes the loader: it is read, or refused with its cause."""

from datetime import date
from decimal import Decimal

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from narya._util.masking import Secrets
from narya.config.loading import load_config
from narya.errors import NaryaError, Problem
from narya.home import Home

KEYS = """command args env inherit_env cwd url headers transport oauth scope only_in not_in pin allow deny ask
    enabled ping_timeout call_timeout budget max_age max_bytes client_id client_secret scopes grant issuer
    redirect_uri client_metadata_url Authorization""".split()  # noqa: SIM905
WORDS = ["${A}", "${", "~", "~no-one/a", "/", "\0", "\n", "http://127.0.0.1:9/", "http://[", "http://a:99999"]
PIECES = ["[servers.a]", "[", "]", "{", "}", "=", ".", ",", '"', "'''", "\n", "\r", "a", "nan", "1e999", "\\"]

words = st.sampled_from([*WORDS, "sse", "client_credentials"]) | st.text(max_size=4)
keys = st.sampled_from(KEYS)
values = st.recursive(
    words | st.booleans() | st.integers() | st.sampled_from([Decimal("nan"), Decimal("inf"), date.min]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=4,
)
tables = st.dictionaries(keys, values, max_size=2)
sound = st.sampled_from([{"command": "a"}, {"url": "http://127.0.0.1:9/"}])
entries = st.builds(dict.__or__, sound, tables) | values
texts = st.lists(st.sampled_from(PIECES), max_size=12).map(lambda parts: "".join(parts).encode())
quick = settings(max_examples=150, suppress_health_check=list(HealthCheck))


@quick
@given(st.dictionaries(words, entries, max_size=3), st.sampled_from(["host", "catalogue", "records"]), tables)
def test_any_entry_is_usable_or_has_a_diagnostic(home, servers, section, table):
    config = load_config(Home(home), {"A": "a"}, Secrets(), {"servers": servers, section: table})
    for name, server in config.servers.items():
        if reason := getattr(server.target, "reason", None):
            assert any(name in line and reason in line for line in config.diagnostics)
    disabled = {name for name, each in servers.items() if type(each) is dict and each.get("enabled") is False}
    assert config.servers.keys() == servers.keys() - disabled


@quick
@given(texts | st.binary(max_size=8), st.sampled_from(["config.toml", ".env"]))
def test_any_file_is_read_or_refused_with_its_line(home, content, name):
    (home / name).write_bytes(content)
    refusal = None
    try:
        load_config(Home(home), {}, Secrets())
    except NaryaError as error:
        refusal = error
    (home / name).unlink()
    assert refusal is None or (refusal.problem is Problem.BAD_CONFIG and "line" in refusal.message)
