import json
import signal
import subprocess

import click
import pytest

from narya.cli.arguments import split_pairs, typed_arguments
from narya.testing import sample_server
from tests.support import NARYA, background_host, received, run_narya, wait_until, write_config

SCHEMA = {
    "properties": {
        "text": {"type": "string"},
        "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "count": {"type": "integer"},
        "ratio": {"type": ["number", "null"]},
        "on": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "level": {"$ref": "#/$defs/level"},
        "free": {},
    },
    "$defs": {"level": {"enum": ["1", "2"]}},
    "additionalProperties": False,
}


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        (["text=007"], {"text": "007"}),
        (["text=true"], {"text": "true"}),
        (["text=a=b"], {"text": "a=b"}),
        (["maybe=null"], {"maybe": "null"}),
        (["count=3", "ratio=0.5", "on=True"], {"count": 3, "ratio": 0.5, "on": True}),
        (["tags=1"], {"tags": ["1"]}),
        (["tags=a", "tags=b"], {"tags": ["a", "b"]}),
        (['tags=["a"]'], {"tags": ["a"]}),
        (["level=1"], {"level": "1"}),
        (['free={"a": 1}'], {"free": {"a": 1}}),
        (["free=NaN"], {"free": "NaN"}),
    ],
)
def test_values_take_the_type_that_the_schema_gives(pairs, expected):
    assert typed_arguments(split_pairs(pairs), SCHEMA) == expected


@pytest.mark.parametrize(
    ("pairs", "complaint"),
    [
        (["count=1.5"], "takes integer"),
        (["on=1"], "takes boolean"),
        (["txet=a"], 'did you mean "text"'),
        (["text=a", "text=b"], "given 2 times"),
        (["text"], "not key=value"),
    ],
)
def test_a_value_that_does_not_fit_is_a_usage_error(pairs, complaint):
    with pytest.raises(click.UsageError, match=complaint):
        typed_arguments(split_pairs(pairs), SCHEMA)


def test_call_starts_the_host_and_waits_for_the_server(home):
    write_config(home, {"a": sample_server(start_delay=0.5)})
    result = run_narya(home, "call", "a", "add", "a=2", "b=3")
    assert (result.returncode, result.stdout) == (0, "5\n")


def test_each_outcome_has_its_exit_code(home):
    with background_host(home, {"a": sample_server(), "typo": {"comand": "x"}}):
        mirrored = run_narya(home, "call", "a", "mirror", "--json", "--args", "-", input='{\n"n": 1}')
        failures = [
            (run_narya(home, "call", "a", "ecko", "text=x"), 1, 'did you mean "echo"'),
            (run_narya(home, "call", "b", "echo"), 1, 'No server is declared as "b"'),
            (run_narya(home, "call", "typo", "echo"), 1, 'Server "typo" is down'),
            (run_narya(home, "call", "a", "echo", "--args", "[]"), 2, "expected a JSON object"),
            (run_narya(home, "call", "a", "fail"), 1, ""),
            (run_narya(home, "call", "a", "crash"), 1, "may have run"),
        ]
    assert json.loads(mirrored.stdout)["result"]["structuredContent"] == {"n": 1}
    for result, code, complaint in failures:
        assert result.returncode == code
        assert complaint in result.stderr
        assert "Traceback" not in result.stderr


def test_an_interrupted_call_is_cancelled(home, scratch):
    journal = scratch / "journal"
    with background_host(home, {"a": sample_server(journal=journal)}):
        with subprocess.Popen([*NARYA, "--home", home, "call", "a", "sleep", "seconds=60"]) as command:
            wait_until(lambda: received(journal, "tools/call"))
            run_narya(home, "host")
            command.send_signal(signal.SIGINT)
        assert wait_until(lambda: received(journal, "notifications/cancelled"))
