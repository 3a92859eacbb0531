import json
import os
import signal
import subprocess

import psutil
import pytest

from narya.testing import sample_server

INITIALIZE = ("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}})
PING = ("ping", {})
LIST = ("tools/list", {})


def call(tool, **arguments):
    return "tools/call", {"name": tool, "arguments": arguments}


def lines(*requests):
    messages = [{"jsonrpc": "2.0", "id": n, "method": m, "params": p} for n, (m, p) in enumerate(requests)]
    return "".join(json.dumps(message) + "\n" for message in messages).encode()


def command(**options):
    entry = sample_server(**options)
    return [entry["command"], *entry["args"]]


def run(*requests, **options):
    return subprocess.run(command(**options), input=lines(*requests), capture_output=True, env={}, cwd="/")


def replies(*requests, **options):
    return [json.loads(line) for line in run(*requests, **options).stdout.splitlines()]


def test_bad_options_are_refused_before_anything_starts():
    with pytest.raises(TypeError, match="colour"):
        sample_server(colour="red")
    with pytest.raises(ValueError, match="sulky"):
        sample_server(faults={"sulky"})


@pytest.mark.parametrize(
    ("fault", "answered"),
    [
        ("no-handshake", []),
        ("silent-unless-initialize", [1, 2, 3, 4]),
        ("silent", [0, 1, 2, 3]),
        ("ignores-ping", [1, 3]),
    ],
)
def test_a_quiet_fault_answers_only_some_requests(fault, answered):
    assert [each["id"] for each in replies(PING, INITIALIZE, PING, LIST, PING, faults={fault})] == answered


@pytest.mark.parametrize(
    ("fault", "last_words"), [("missing-key", b"SAMPLE_API_KEY"), ("exit-unless-initialize", b"initialize")]
)
def test_a_fatal_fault_exits_and_says_why(fault, last_words):
    ended = run(PING, faults={fault})
    assert (ended.returncode, ended.stdout) == (1, b"")
    assert last_words in ended.stderr


def test_dies_soon_exits_after_its_handshake():
    with subprocess.Popen(command(faults={"dies-soon"}), stdin=-1, stdout=-1, bufsize=0) as process:
        process.stdin.write(lines(INITIALIZE))
        assert process.wait() == 1
        assert b"serverInfo" in process.stdout.read()


def test_noisy_faults_surround_real_replies():
    ended = run(PING, faults={"stdout-noise", "stderr-flood", "ping-error"})
    noise, reply = ended.stdout.splitlines()
    assert noise.startswith(b"INFO")
    assert "error" in json.loads(reply)
    assert len(ended.stderr) == 2**20


def test_an_endless_cursor_repeats_the_last_page():
    options = {"faults": {"endless-cursor", "awkward-names", "odd-schemas"}, "default_tools": False}
    _, first, last = replies(INITIALIZE, LIST, ("tools/list", {"cursor": "4"}), page_size=4, **options)
    assert first["result"]["nextCursor"] == last["result"]["nextCursor"] == "4"
    assert [len(tool["name"]) for tool in last["result"]["tools"]] == [9, 9, 90]


def test_no_tools_neither_declares_nor_lists_any():
    greeting, listing = replies(INITIALIZE, LIST, faults={"no-tools"})
    assert "tools" not in greeting["result"]["capabilities"]
    assert listing["error"]["code"] == -32601


def test_a_serial_sample_answers_in_order():
    answered = replies(INITIALIZE, call("sleep", seconds=0.05), PING, serial=True)
    assert [each["id"] for each in answered] == [0, 1, 2]


def test_raw_is_verbatim_and_the_journal_survives_a_crash(tmp_path):
    journal = tmp_path / "journal"
    ended = run(INITIALIZE, call("raw", result='{"n": NaN}'), call("crash"), PING, journal=journal)
    assert ended.returncode == 3
    assert ended.stdout.endswith(b'"result":{"n": NaN}}\n')
    assert [json.loads(line)["message"]["id"] for line in journal.read_text().splitlines()] == [0, 1, 2]


def test_a_stubborn_family_outlives_end_of_input_and_sigterm():
    with subprocess.Popen(command(faults={"stubborn"}), stdin=-1, stdout=-1, process_group=0) as process:
        process.stdin.write(lines(INITIALIZE, call("about")))
        process.stdin.close()
        process.stdout.readline()
        children = json.loads(process.stdout.readline())["result"]["structuredContent"]["children"]
        family = [psutil.Process(pid) for pid in (process.pid, *children)]
        try:
            assert [os.getpgid(pid) for pid in children] == [process.pid, children[1]]
            for member in family:
                member.terminate()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.2)
            assert all(member.status() != psutil.STATUS_ZOMBIE for member in family)
        finally:
            for member in family:
                member.send_signal(signal.SIGKILL)
