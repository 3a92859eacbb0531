import os
import re
import signal
import subprocess
import sys
import tomllib
from contextlib import contextmanager

import click
import pytest

import narya
from narya.cli import narya as commands
from narya.daemon.lifecycle import stop_host
from narya.home import Home, last_used
from narya.testing import http_sample_server, sample_server
from tests.support import NARYA, background_host, received, run_narya, wait_until, write_config

SAMPLE = [sample_server()["command"], *sample_server()["args"]]


def declared(home):
    return tomllib.loads((home / "config.toml").read_text()).get("servers", {})


@contextmanager
def following(home, scratch, *args):
    """Yields a function that returns what the command has printed so far."""
    with (
        (scratch / "out").open("w") as out,
        subprocess.Popen([*NARYA, "--home", home, *args], stdout=out) as command,
    ):
        try:
            yield (scratch / "out").read_text
        finally:
            command.terminate()


def test_add_shows_the_first_result_and_remove_takes_the_server_away(home):
    with http_sample_server() as remote:
        local = run_narya(home, "add", "local", "-e", "A=b=c", "--", *SAMPLE)
        web = run_narya(home, "add", "web", remote.url, "-H", "X-Team: core")
    missing = run_narya(home, "add", "missing", "--", "no-such-program")
    taken = run_narya(home, "add", "local", "--", "other")

    assert re.search(r'scope = "directory".*^local +connected', local.stdout, re.DOTALL | re.MULTILINE)
    assert re.search(r'scope = "host".*^web +connected', web.stdout, re.DOTALL | re.MULTILINE)
    assert (missing.returncode, "not found in PATH" in missing.stdout) == (1, True)
    assert (taken.returncode, declared(home)["local"]["env"]) == (1, {"A": "b=c"})
    assert declared(home)["web"]["headers"] == {"X-Team": "core"}

    assert run_narya(home, "remove", "web").returncode == 0
    assert 'did you mean "local"' in run_narya(home, "remove", "locl").stderr
    assert [server.name for server in narya.Client(home).tool_servers()] == ["local", "missing"]


def test_add_keeps_a_relative_path_and_a_program_from_this_terminal_working(home, scratch):
    (scratch / "server.py").write_text("import runpy; runpy.run_module('narya.testing', run_name='__main__')")
    (scratch / "only-here").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    (scratch / "only-here").chmod(0o755)
    environment = {**os.environ, "PATH": f"{scratch}:{os.environ['PATH']}"}
    added = run_narya(home, "add", "a", "--", "only-here", "server.py", cwd=scratch, env=environment)
    assert added.returncode == 0, added.stdout


@pytest.mark.parametrize(
    ("words", "is_pinned"),
    [
        (["no-such-program", "--repository", "."], False),
        (["no-such-program", "--db-path=dev.db"], False),
        (["/missing/npx", "-y", "package", "."], False),
        (["/missing/uv", "run", "--directory", ".", "server"], True),
        (["/missing/node", "."], True),
        (["./dev.db"], True),
    ],
)
def test_add_pins_the_folder_only_for_a_servers_own_code(home, scratch, words, is_pinned):
    (scratch / "dev.db").touch()
    run_narya(home, "add", "a", "--", *words, cwd=scratch)
    stop_host(Home(home))
    assert declared(home)["a"].get("cwd") == (str(scratch) if is_pinned else None)
    assert last_used.recall(Home(home), "a") == str(scratch)


def test_disable_and_enable_switch_a_server_and_keep_its_entry(home):
    with background_host(home, {"a": sample_server()}) as client:
        assert run_narya(home, "disable", "a").stdout == "Switched a off.\n"
        assert (client.tool_servers(), declared(home)["a"]) == ([], sample_server() | {"enabled": False})
        assert "off already" in run_narya(home, "disable", "a").stdout
        assert re.search(r"^a +connected", run_narya(home, "enable", "a").stdout, re.MULTILINE)
        assert run_narya(home, "enable", "b").returncode == 1


@pytest.mark.parametrize("args", [["a/b", "--", "x"], ["a", "ftp://x"], ["a", "-H", "A: b", "--", "x"]])
def test_add_writes_nothing_that_the_host_would_reject(home, args):
    assert run_narya(home, "add", *args).returncode == 2
    assert not (home / "config.toml").exists()


def test_a_broken_edit_is_reported_by_the_next_command_and_sighup_reloads(home):
    with background_host(home, {"a": sample_server()}) as client:
        (home / "config.toml").write_text("[servers.a\n")
        os.kill(client.host().pid, signal.SIGHUP)
        wait_until(lambda: client.config().error)
        status = run_narya(home, "status", "--check")
    assert status.returncode == 0
    assert re.search(r"config.toml: .*line 1.* stays in force", status.stderr)


def test_restart_gives_one_server_a_new_process(home):
    with background_host(home, {"a": sample_server(), "b": sample_server()}) as client:
        before = [client.tool_server(name).pid for name in "ab"]
        assert re.search(r"^a +connected", run_narya(home, "restart", "a").stdout, re.MULTILINE)
        assert [client.tool_server(name).pid == pid for name, pid in zip("ab", before, strict=True)] == [
            False,
            True,
        ]


def test_logs_follows_stderr_across_a_full_file_and_needs_no_host(home, scratch):
    with background_host(home, {"a": sample_server(), "b": {"command": "no-such-program"}}) as client:
        client.call("a", "stderr", {"text": "first \x1b]0;title\x07"})
        with following(home, scratch, "logs", "a", "-f") as shown:
            wait_until(lambda: "first \\x1b]0;title\\x07" in shown())
            client.call("a", "stderr", {"text": ("x" * 999 + "\n") * 1200 + "last"})
            wait_until(lambda: "last" in shown())
            assert shown().count("x" * 999) == 1200
    assert "not found in PATH" in run_narya(home, "logs", "b").stdout
    assert "Narya stops" in run_narya(home, "logs").stdout
    assert run_narya(home, "logs", "c").returncode == 1


def test_watch_follows_events_and_sweeps_once(home, scratch):
    journal, held = scratch / "journal", scratch / "held"
    # It stays down until that has been shown, since changes that come close together are drawn as one.
    victim = {"command": "sh", "args": ["-c", '[ ! -e "$0" ] && exec "$@"', str(held), *SAMPLE]}
    servers = {"quiet": sample_server(journal=journal, revisions=["2025-11-25"]), "victim": victim}
    with background_host(home, servers, host={"ping_interval": 600}) as client:
        pings = len(received(journal, "ping"))
        with following(home, scratch, "status", "--watch") as shown:
            wait_until(lambda: "2 connected" in shown())
            held.touch()
            os.kill(client.tool_server("victim").pid, signal.SIGKILL)
            wait_until(lambda: "SIGKILL" in shown())
            held.unlink()
            wait_until(lambda: re.search(r"victim +down.*SIGKILL.*2 connected", shown(), re.DOTALL))
        assert len(received(journal, "ping")) == pings + 1


def test_the_shell_completes_commands_and_server_names(home):
    write_config(home, {"git": {"command": "x"}, "time": {"command": "x"}})

    def completions(*words):
        asked = {
            "_NARYA_COMPLETE": "bash_complete",
            "COMP_WORDS": " ".join(words),
            "COMP_CWORD": str(len(words) - 1),
        }
        return subprocess.check_output(NARYA, env=os.environ | asked, text=True).split()

    assert completions("narya", "--home", str(home), "logs", "g") == ["plain,git"]
    assert completions("narya", "cat") == ["plain,catalogue"]
    assert "_NARYA_COMPLETE" in run_narya(home, "completion", "zsh").stdout


def test_every_command_has_an_example_in_its_help():
    context = click.Context(commands)
    for name in commands.list_commands(context):
        command = commands.get_command(context, name)
        assert f"narya {name}" in command.get_help(click.Context(command))


def test_a_client_that_meets_another_version_says_so(home, monkeypatch):
    with background_host(home, {}) as client:
        script = "import narya.version as v; v.VERSION = '9.9'; from narya.cli import main; main()"
        for command in ("status", "mcp"):
            newer = subprocess.run(
                [sys.executable, "-c", script, "--home", home, command],
                input="",
                capture_output=True,
                text=True,
            )
            assert newer.stderr.count("this client is 9.9") == 1
        with monkeypatch.context() as patch:
            patch.setattr("narya.client.base.VERSION", "9.9")
            with pytest.warns(UserWarning, match="this client is 9.9"):
                client.host()


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        (["http://127.0.0.1:9/", "-H", "Bearer hunter2"], "--header is NAME:VALUE"),
        (["http://127.0.0.1:9/", "-H", "Bearer hunter2:x"], "a header's name"),
        (["-e", "hunter2", "--", "x"], "--env is NAME=VALUE"),
        (["--", "/bin/echo", "caf\udce9"], "not UTF-8"),
        (["npx", "-y", "foo"], "put -- before"),
        (["localhost:9/mcp"], "http://"),
    ],
)
def test_add_explains_a_mistake_and_quotes_no_secret(home, args, advice):
    added = run_narya(home, "add", "a", *args)
    assert (added.returncode, advice in added.stderr, "hunter2" in added.stderr) == (2, True, False)


def test_a_server_that_is_switched_off_is_called_that_and_the_last_one_goes_at_once(home):
    with background_host(home, {"off": {"command": "x", "enabled": False}, "a": sample_server()}) as client:
        for command in ("status", "restart"):
            assert "is switched off" in run_narya(home, command, "off").stderr
        run_narya(home, "remove", "a")
        assert client.tool_servers() == []


def test_watch_shows_a_broken_config_until_it_is_mended(home, scratch):
    with background_host(home, {}), following(home, scratch, "status", "--watch") as shown:
        wait_until(shown)
        (home / "config.toml").write_text("[servers.a\n")
        wait_until(lambda: "stays in force" in shown())
        write_config(home, {"a": sample_server()})
        wait_until(lambda: re.search(r"1 connected.*context\n\n", shown()))


def test_remove_says_so_if_the_host_cannot_follow(home):
    with background_host(home, {"a": sample_server()}):
        (home / ".env").write_bytes(b"\xff")
        removal = run_narya(home, "remove", "a")
    assert removal.returncode == 1
    assert "still runs" in removal.stderr
    assert "not UTF-8" in removal.stderr
