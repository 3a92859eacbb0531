import json
import re
import signal
import subprocess
from contextlib import suppress

import pytest
import trio

import narya
from narya import NaryaError
from narya.testing import sample_server
from tests.records.filling import fill, past
from tests.records.reading import logged
from tests.support import NARYA, PATIENCE, in_terminal, ready_host, run_narya, write_config


async def run(home, *args):
    return await trio.to_thread.run_sync(run_narya, home, *args)


async def shown(home, *args):
    text = re.sub(r"\x1b\[\d+m", "", await trio.to_thread.run_sync(in_terminal, home, *args))
    assert max(map(len, text.splitlines())) <= 80
    return " ".join(text.split())


async def test_history_errors_and_unused_cost_are_shown_in_80_columns(home):
    async with ready_host(
        {"git": sample_server() | {"deny": ["big"]}, "idle": sample_server()}, home=home
    ) as host:
        for tool in ("mirror", "mirror", "fail", "big", "crash"):
            with suppress(NaryaError):
                await host.client.call("git", tool)
        await host.client.call("git", "mirror")
        records, status = await shown(home, "records", "--server", "git"), await shown(home, "status", "git")
        catalogue = await shown(home, "catalogue")
    assert "big by api: denied (a rule denies it)" in records
    assert re.search(r"crash by api: failed, [\d,]+ ms \(the call's outcome is unknown\)", records)
    assert "idle" not in records
    assert "errors 40% (2 of the last 5 calls)" in status
    assert "down: session: exited with code 3" in status
    assert re.findall(r"(\w+) definitions[ \d,]+ never called", catalogue) == ["idle"]


async def test_changes_of_the_config_are_told_in_words(home):
    async with narya.open_host(home) as host:
        write_config(home, {"git": sample_server()})
        await logged(host, "config.reloaded", at_least=1)
        (home / "config.toml").write_text("[servers")
        await logged(host, "config.rejected", at_least=1)
        records = await shown(home, "records", "--type", "config")
    assert "config reloaded; added: git" in records
    assert "config rejected: " in records


async def test_records_takes_a_span_a_type_and_a_limit(home):
    fill(home, [past(3 * 3600, server="older"), past(3600, server="newer")])
    async with ready_host({}, home=home):
        recent = await run(home, "records", "--since", "2h", "--type", "sign-in", "--json")
        assert [record["data"]["server"] for record in json.loads(recent.stdout)["items"]] == ["newer"]
        few = await run(home, "records", "--limit", "2")
    assert ("newer" in few.stdout, "older" in few.stdout) == (True, False)
    assert "--limit" in few.stderr


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["records", "--since", "lately"], "such as 30m"),
        (["events", "--type", "tool-cal"], "tool-call"),
        (["approve", "0000"], "narya permissions"),
    ],
)
async def test_a_mistake_is_explained(home, args, words):
    async with ready_host({}, home=home):
        done = await run(home, *args)
    assert done.returncode
    assert words in done.stderr
    assert "Traceback" not in done.stderr


async def test_events_follows_across_a_restart_until_it_is_interrupted(home):
    output = b""

    async def read_until(words, times):
        nonlocal output
        with trio.fail_after(PATIENCE):
            while output.count(words) < times:
                chunk = await process.stdout.receive_some()
                assert chunk, output
                output += chunk

    process = None
    try:
        for starts in (1, 2):
            async with ready_host({}, home=home):
                process = process or await trio.lowlevel.open_process(
                    [*NARYA, "--home", home, "events", "--after", "0"],
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                )
                await read_until(b"started", starts)
        await read_until(b"The host is gone", 2)
        process.send_signal(signal.SIGINT)
        output += b"".join([chunk async for chunk in process.stdout])
        assert await process.wait() == 0
    finally:
        process.kill()
        await process.wait()
        await process.stdout.aclose()
    assert re.findall(rb"started|stopped", output)[:3] == [b"started", b"stopped", b"started"]
    assert b"Traceback" not in output
