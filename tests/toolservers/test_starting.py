import os
import shlex
from itertools import pairwise

import pytest

import narya
from narya.testing import sample_server
from tests.support import eventually, is_running, reaches, ready_host, received


async def health_of(entry):
    async with ready_host({"s": entry}) as host:
        return await host.client.tool_server("s")


async def test_a_server_that_cannot_start_is_down_with_the_reason(scratch):
    (scratch / "plain").write_text("")
    (scratch / "script").write_text("#!/no/such/interpreter\n")
    (scratch / "script").chmod(0o700)
    cases = [
        ({"command": "no-such-mcp"}, 'executable "no-such-mcp" not found in PATH'),
        (
            {"command": "no-such mcp"},
            'executable "no-such mcp" not found in PATH; its arguments belong in args',
        ),
        ({"command": f"{scratch}/plain"}, f'"{scratch}/plain" is not executable'),
        (
            {"command": f"{scratch}/script"},
            f'the interpreter on the first line of "{scratch}/script" was not found',
        ),
        (sample_server() | {"cwd": f"{scratch}/gone"}, f'cwd "{scratch}/gone" does not exist'),
        (sample_server(faults={"missing-key"}), "exited with code 1: Error: SAMPLE_API_KEY is not set"),
    ]
    async with ready_host({f"s{number}": entry for number, (entry, _) in enumerate(cases)}) as host:
        health = await host.client.tool_servers()
    assert [(each.status, each.last_error) for each in health] == [
        ("down", f"connect: {reason}") for _, reason in cases
    ]
    assert all(each.attempts >= 1 and each.tools == 0 and each.ping_ms is None for each in health)


@pytest.mark.parametrize("mistake", [{"args": ["a\0b"]}, {"env": {"A=B": "c"}}])
async def test_a_command_that_the_system_cannot_take_is_not_an_internal_error(mistake):
    health = await health_of(sample_server() | mistake)
    assert health.status == "down"
    assert "internal" not in health.last_error


async def test_installing_a_missing_server_is_enough(scratch):
    async with ready_host({"s": {"command": "late-mcp", "env": {"PATH": str(scratch)}}}) as host:
        assert (await host.client.tool_server("s")).status == "down"
        entry, draft = sample_server(), scratch / "draft"
        draft.write_text(f"#!/bin/sh\nexec {shlex.join([entry['command'], *entry['args']])}\n")
        draft.chmod(0o700)
        draft.rename(scratch / "late-mcp")
        health = await reaches(host, "s", "connected")
    assert (health.attempts, health.last_error) == (0, None)


async def test_a_slow_start_is_connecting_and_delays_no_other_server(scratch):
    servers = {"fast": sample_server(), "never": sample_server(start_delay=600)}
    for name, revision in (("modern", "2026-07-28"), ("older", "2025-06-18")):
        servers[name] = sample_server(start_delay=2, revisions=[revision], journal=scratch / name)
    async with narya.open_host(config={"servers": servers}) as host:
        for name in ("fast", "modern", "older"):
            await reaches(host, name, "connected")
        assert (await host.client.tool_server("never")).status == "connecting"
    for name in ("modern", "older"):
        assert len(starts(scratch / name)) == 1


async def test_a_server_that_never_shakes_hands_is_down_at_the_timeout_and_its_process_is_gone(scratch):
    entry = sample_server(faults={"no-handshake"}, journal=scratch / "journal") | {"connect_timeout": 0.5}
    async with ready_host({"s": entry}) as host:
        health = await host.client.tool_server("s")
        assert (health.status, health.last_error) == (
            "down",
            "connect: no reply to the handshake within 0.5 s",
        )
        first, *_ = await eventually(lambda: received(scratch / "journal", "server/discover"))
        await eventually(lambda: not is_running(first["pid"]))


@pytest.mark.parametrize("fault", ["exit-unless-initialize", "silent-unless-initialize"])
async def test_a_server_that_needs_initialize_first_connects_with_no_failure(scratch, fault):
    journal = scratch / "journal"
    health = await health_of(sample_server(faults={fault}, journal=journal))
    assert (health.status, health.attempts, health.revision) == ("connected", 0, "2025-11-25")
    assert received(journal, "tools/list")[0]["time"] - received(journal, "server/discover")[0]["time"] < 3


async def test_a_server_that_keeps_dying_is_restarted_ever_more_slowly(scratch):
    journal = scratch / "journal"
    async with ready_host({"s": sample_server(faults={"dies-soon"}, journal=journal)}) as host:

        async def has_exited():
            # A probe that meets the dying process reads `down` a moment before its exit is seen.
            server = await host.client.tool_server("s")
            return server.status == "down" and server.pid is None and server

        health = await eventually(has_exited)
        await eventually(lambda: len(starts(journal)) >= 3)
    assert health.last_error == "session: exited with code 1: fatal: lost the connection to the backend"
    first, second, *_ = (later - earlier for earlier, later in pairwise(starts(journal)))
    assert first >= 1.2
    assert second >= 1.4


def starts(journal):
    # A server that was slow to answer is opened with `initialize` the next time.
    openings = received(journal, "server/discover") + received(journal, "initialize")
    first_seen = {}
    for entry in sorted(openings, key=lambda entry: entry["time"]):
        first_seen.setdefault(entry["pid"], entry["time"])
    return list(first_seen.values())


async def test_a_server_gets_only_the_environment_that_is_meant_for_it(monkeypatch, scratch):
    for name in (
        "OTHER_TOKEN",
        "GIT_AUTHOR",
        "AWS_PROFILE",
        "AWS_SECRET_ACCESS_KEY",
        "VIRTUAL_ENV",
        "SOURCE",
    ):
        monkeypatch.setenv(name, f"value-of-{name}")
    entry = sample_server() | {"env": {"OWN": "${SOURCE}", "TZ": "UTC"}, "inherit_env": ["GIT_*"]}
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    async with ready_host({"s": entry}) as host:
        about = (await host.client.call("s", "about"))["structuredContent"]
        assert os.getpgid(about["pid"]) == about["pid"]
    expected = {
        "OWN": "value-of-SOURCE",
        "TZ": "UTC",
        "GIT_AUTHOR": "value-of-GIT_AUTHOR",
        "AWS_PROFILE": "value-of-AWS_PROFILE",
        "PATH": os.environ["PATH"],
    }
    assert expected.items() <= about["env"].items()
    assert not {"OTHER_TOKEN", "AWS_SECRET_ACCESS_KEY", "VIRTUAL_ENV", "SOURCE"} & about["env"].keys()
    assert about["cwd"] == str(scratch / "user")
