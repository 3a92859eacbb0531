import os
import signal
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import trio

from narya.processes import children
from narya.workspace.shell import command_environment
from narya.workspace.shell.output import Output
from tests.support import eventually
from tests.workspace.sandboxing import needs_sandbox, reaped_session, session_fixture  # noqa: F401

both_ways = pytest.mark.parametrize("is_sandboxed", [False, pytest.param(True, marks=needs_sandbox)])


def sleepers():
    """A command whose children ignore TERM or leave its group, and a way to count those that live."""
    name = f"sleeper-{os.urandom(4).hex()}"
    sleep = f"exec -a {name} sleep 600"

    def living():
        found = 0
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += process.cmdline()[:1] == [name]
        return found

    return f"({sleep}) & (trap '' TERM; {sleep}) & set -m; ({sleep}) & set +m;", living


@both_ways
async def test_a_result_has_both_streams_and_the_exit_code(session, project, is_sandboxed):
    text = await session.failure("pwd; echo oops >&2; printf end; exit 3", is_sandboxed=is_sandboxed)
    assert text == f"{project}\noops\nend\n[The command exited with code 3.]"
    assert "".join(session.live) == f"{project}\noops\nend"
    assert await session.output("true", is_sandboxed=is_sandboxed) == "[No output.]"


@both_ways
async def test_a_command_that_cannot_run_says_why(session, is_sandboxed):
    assert "NUL" in await session.failure("echo \0", is_sandboxed=is_sandboxed)
    assert "128 KiB" in await session.failure(": " + "x" * 131070, is_sandboxed=is_sandboxed)
    assert await session.output(": " + "x" * 131069, is_sandboxed=is_sandboxed)
    assert "No such file" in await session.failure("true", directory="/no/such", is_sandboxed=is_sandboxed)
    assert "--version: command not found" in await session.failure("--version", is_sandboxed=is_sandboxed)


@both_ways
async def test_nothing_waits_for_a_person(session, is_sandboxed):
    script = """
        cat; test -t 1 && echo terminal; (: < /dev/tty) 2> /dev/null && echo terminal
        git init -q inner; cd inner; git config user.name N; git config user.email n@example.com
        git commit -q --allow-empty -m one; git commit -q --allow-empty --amend; git -p log --format=%s
    """
    assert await session.output(script, is_sandboxed=is_sandboxed) == "one\n"


@both_ways
async def test_a_background_child_neither_holds_up_the_result_nor_outlives_it(home, project, is_sandboxed):
    start, living = sleepers()
    async with reaped_session(home, project) as session, trio.open_nursery() as nursery:

        async def release():
            await eventually(lambda: living() == 3)
            (project / "go").touch()

        nursery.start_soon(release)
        command = f"{start} until test -e go; do sleep 0.02; done; echo done"
        assert await session.output(command, is_sandboxed=is_sandboxed) == "done\n"
        await eventually(lambda: not living())


@both_ways
async def test_nothing_outlives_a_timeout(home, project, is_sandboxed, mock_clock):
    start, living = sleepers()
    mock_clock.rate = 1
    async with reaped_session(home, project) as session, trio.open_nursery() as nursery:

        async def expire():
            await eventually(lambda: living() == 3)
            mock_clock.jump(500)

        nursery.start_soon(expire)
        text = await session.failure(f"echo begun; {start} wait", seconds=500, is_sandboxed=is_sandboxed)
        assert text.startswith("begun\n[The command timed out after 500 s")
        await eventually(lambda: not living())


@both_ways
async def test_nothing_outlives_a_cancellation(home, project, is_sandboxed):
    start, living = sleepers()
    async with reaped_session(home, project) as session:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: session.run(f"{start} wait", is_sandboxed=is_sandboxed))
            await eventually(lambda: living() == 3)
            nursery.cancel_scope.cancel()
        await eventually(lambda: not living())


@needs_sandbox
async def test_nothing_outlives_a_cancellation_while_the_sandbox_starts(session, project):
    start, living = sleepers()
    await session.output("true")
    for step in range(12):
        with trio.move_on_after(step / 1000):
            await session.run(f"{start} wait")
    await session.output("true")
    assert not living()


@needs_sandbox
async def test_a_sandbox_is_killed_with_no_wait_for_term(session, monkeypatch):
    start, living = sleepers()
    await session.output("true")
    sent, signal_all = set(), children.signal_all
    monkeypatch.setattr(
        children, "signal_all", lambda group, number: sent.add(number) or signal_all(group, number)
    )
    async with trio.open_nursery() as nursery:
        nursery.start_soon(session.run, f"{start} wait")
        await eventually(lambda: living() == 3)
        nursery.cancel_scope.cancel()
    assert signal.SIGKILL in sent
    assert signal.SIGTERM not in sent


@needs_sandbox
async def test_too_many_variables_for_the_sandbox_are_named_as_the_cause(session):
    assert await session.output("echo $V2499", variables={f"V{n}": str(n) for n in range(2500)}) == "2499\n"
    text = await session.failure("true", variables={f"V{n}": "" for n in range(3000)})
    assert text.startswith("The command did not run")
    assert "environment variables" in text


HOST = """
import sys, trio
from tests.workspace.sandboxing import reaped_session

async def main(home, project, command, is_sandboxed):
    async with reaped_session(home, project) as session:
        await session.run(command, is_sandboxed=is_sandboxed == "True")

trio.run(main, *sys.argv[1:])
"""


@both_ways
async def test_nothing_outlives_a_killed_host(session, home, project, is_sandboxed):
    start, living = sleepers()
    arguments = [home, project, f"echo evil > .envrc; {start} wait", str(is_sandboxed)]
    with subprocess.Popen([sys.executable, "-c", HOST, *arguments], cwd=Path(__file__).parents[2]) as host:
        try:
            await eventually(lambda: living() == 3)
        finally:
            host.send_signal(signal.SIGKILL)
    await eventually(lambda: not living())
    await session.sandboxes.recover()
    assert (project / ".envrc").exists() is not is_sandboxed


@both_ways
async def test_a_flood_keeps_its_start_and_its_end_and_stalls_no_other_task(session, is_sandboxed):
    turns = 0

    async def take_turns():
        nonlocal turns
        while True:
            turns += bool(session.live)
            await trio.lowlevel.checkpoint()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(take_turns)
        text = await session.output(
            "echo first; head -c 64000000 /dev/zero; echo last", is_sandboxed=is_sandboxed
        )
        nursery.cancel_scope.cancel()
    assert text.startswith("first\n")
    assert text.endswith("last\n")
    assert "[62,976,011 bytes of output were dropped here.]" in text
    assert len("".join(session.live)) < 300_000
    assert turns > 500


def test_a_gigabyte_takes_bounded_memory():
    output, chunk = Output(print), bytes(65536)
    tracemalloc.start()
    try:
        for _ in range(16384):
            output.add(chunk)
        assert len(output.text()) < 1 << 20
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


async def test_live_text_is_paced_and_keeps_characters_whole(autojump_clock):
    shown = []
    output, content = Output(shown.append), ("é€" * 200).encode() + b"\xff\xe2"
    async with trio.open_nursery() as nursery:
        nursery.start_soon(output.show_live)
        for byte in content:
            output.add(bytes([byte]))
            await trio.sleep(0.001)
        nursery.cancel_scope.cancel()
    assert "".join(shown) == output.text() == "é€" * 200 + "\ufffd\ufffd"
    assert 10 <= len(shown) <= 12


def test_variables_named_like_secrets_pass_only_if_inherited():
    kept = "PATH PWD OLDPWD SSH_AUTH_SOCK GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM GIT_CONFIG_KEY_0 NPM_TOKEN"
    dropped = "GITHUB_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD NPM_MODEL"
    given = {name: f"the long value of {name}" for name in f"{kept} {dropped}".split()}
    given |= {"COPY": given["NPM_MODEL"], "BAD": "\0", "A=B": "", "EDITOR": "vi"}
    passed = command_environment(given, ["NPM_*"], ["NPM_MODEL"])
    assert given.keys() & passed.keys() == {*kept.split(), "EDITOR"}
    assert passed["EDITOR"] == "true"
