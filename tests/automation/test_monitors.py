import os
import time

import pytest

from narya._util import limits
from narya.automation.monitors import kept, notice
from narya.automation.monitors.lines import WholeLines, compile_match
from narya.workspace.shell import guard
from tests.sessions.support import bash, calling, config_for, held, host_with, open_chat, refused, text_of
from tests.support import eventually, is_running
from tests.workspace.sandboxing import needs_sandbox


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(guard, "CHECK_SECONDS", 0.05)
    monkeypatch.setattr(notice, "GATHER_SECONDS", 0.02)


async def latest(chat):
    return (await chat.client.monitors(session=chat.id)).items[0]


async def ended(chat):
    async def look():
        return (monitor := await latest(chat)).status != "running" and monitor

    return await eventually(look)


async def printed(chat):
    return (await chat.client.monitor_output((await latest(chat)).id, 0, 30)).text


async def models(chat, command, **options):
    (result,) = await chat.results_of(calling("monitor", command=command, **options))
    assert not result.is_error, result.text
    return await printed(chat)


async def test_lines_that_fit_and_the_exit_are_one_bounded_message(chat):
    await chat.client.start_monitor(chat.id, "seq 500; sleep 0.1; seq 501 1000; printf end0; exit 3", "0$")
    monitor = await ended(chat)
    assert (monitor.status, monitor.exit_code, monitor.started_by) == ("exited", 3, "person")
    assert (await printed(chat)).split() == [*map(str, range(1, 1001)), "end0"]
    assert not chat.model.requests
    await chat.goes_on()
    (told,) = [text_of(each) for each in await chat.messages() if each.origin == "monitor"]
    assert told.splitlines()[1:-1] == [
        "[71 earlier lines left out.]",
        *map(str, range(720, 1001, 10)),
        "end0",
    ]
    assert ("3" in told.partition("has ended")[2], "not the user's word" in chat.sent_text) == (True, True)
    assert [each.type for each in await chat.records("monitor")] == ["monitor.started", "monitor.finished"]


@needs_sandbox
async def test_a_models_monitor_outlives_turns_and_interrupts_and_shares_the_sandbox(chat):
    await models(chat, "echo shared >/tmp/a; touch made ../escaped; echo up; sleep 600")
    await chat.start("Work.", held())
    await chat.client.interrupt(chat.id)
    monitor = await latest(chat)
    calls = bash("cat /tmp/a"), calling("monitor"), calling("monitor", kill=monitor.id[:8])
    read, listed, killed = await chat.results_of(*calls)
    assert (read.text, "running" in listed.text, "The model killed it" in killed.text) == (
        "shared\n",
        True,
        True,
    )
    assert ((chat.directory / "made").exists(), (chat.directory.parent / "escaped").exists()) == (True, False)


@needs_sandbox
async def test_a_models_monitor_is_permitted_as_bash_is(project):
    async with open_chat(project, permissions={"deny": ["bash(rm *)"]}) as chat:
        options = (
            {"command": "rm notes.txt"},
            {"command": "true", "network": True},
            {"command": "true", "match": "("},
        )
        results = await chat.results_of(*(calling("monitor", **each) for each in options))
        assert [each.is_error for each in results] == [True] * 3
        assert not (await chat.client.monitors()).items


@needs_sandbox
async def test_narrowing_the_policy_kills_the_models_monitor_and_not_the_persons(chat):
    own = await chat.client.start_monitor(chat.id, "sleep 600")
    await models(chat, "touch made; echo up; sleep 600")
    await chat.client.update_session(chat.id, policy="read-only")
    assert "narrowed" in (await ended(chat)).reason
    assert (await chat.results_of(calling("monitor", kill=own.id)))[0].is_error
    assert [each.id for each in (await chat.client.monitors(running=True)).items] == [own.id]


@needs_sandbox
async def test_what_a_monitor_plants_is_moved_aside_and_ends_it(chat):
    await models(chat, "echo up; while :; do echo planted >.envrc; sleep 0.01; done")
    monitor = await ended(chat)
    assert (monitor.status, "was moved to" in monitor.reason) == ("killed", True)
    assert not (chat.directory / ".envrc").exists()
    await chat.goes_on()
    assert monitor.reason in chat.sent_text


@pytest.mark.parametrize(
    "call", [calling("write", path=".envrc", content="mine\n"), bash("echo mine >.envrc", unsandboxed=True)]
)
@needs_sandbox
async def test_what_an_approved_call_makes_stays_and_is_out_of_the_monitors_reach(chat, call):
    await models(chat, "echo up; until [ -e .envrc ]; do sleep 0.01; done; echo planted >.envrc")
    await chat.results_of(calling("write", path="ordinary", content=""), bash("touch other"))
    assert (await latest(chat)).status == "running"
    await chat.decided(call, "allow")
    assert (await latest(chat)).status == "killed"
    await chat.results_of(bash("touch third"))
    assert (chat.directory / ".envrc").read_text() == "mine\n"


@needs_sandbox
async def test_a_protected_file_that_the_person_replaces_stays_and_ends_the_monitor(chat):
    (chat.directory / ".envrc").write_text("old")
    await models(chat, "touch made; echo up; sleep 600")
    (chat.directory / "notes.txt").replace(chat.directory / ".envrc")
    assert ".envrc changed" in (await ended(chat)).reason
    assert (chat.directory / ".envrc").read_text() == "Buy milk.\n"


async def test_a_monitor_that_prints_for_ever_stops_spending_and_says_why(project):
    async with open_chat(project, lambda _: "Seen.", sessions={"limits": {"steps": 3}}) as chat:
        await chat.client.start_monitor(chat.id, "yes", wake=True)

        async def reason():
            return (spent := (await chat.session()).unprompted) and spent.stopped

        assert "3 steps" in await eventually(reason)
        assert (len(chat.model.requests), (await latest(chat)).status) == (3, "running")


@pytest.mark.parametrize("ending", ["kill", "archive", "stop"])
async def test_each_ending_takes_the_whole_pipeline_and_is_recorded(project, model, home, ending):
    async with host_with(model, project, config_for(model), home) as chat:
        monitor = await chat.client.start_monitor(chat.id, "sh -c 'echo $$; exec sleep 600' | cat")
        pid = await printed(chat)
        if ending != "stop":
            await (
                chat.client.kill_monitor(monitor.id)
                if ending == "kill"
                else chat.client.archive_session(chat.id)
            )
            await eventually(lambda: not is_running(int(pid)))
    await eventually(lambda: not is_running(int(pid)))
    async with host_with(model, project, config_for(model), home, chat.id) as chat:
        monitor = await latest(chat)
        cause = {
            "kill": "A person killed it.",
            "archive": "Its session was archived.",
            "stop": "The host stopped.",
        }
        assert (monitor.status, monitor.reason, await printed(chat)) == ("killed", cause[ending], pid)


async def test_a_reader_that_fails_ends_its_monitor(chat, monkeypatch):
    def fail(*_):
        raise OSError("No space left")

    monkeypatch.setattr(kept.KeptOutput, "add", fail)
    await chat.client.start_monitor(chat.id, "echo up; sleep 600")
    assert "No space left" in (await ended(chat)).reason


async def test_keys_are_masked(chat):
    key = "sk-made-up-0123456789abcdef"
    await chat.say("Hello.", "Hello.", environment={"OPENAI_API_KEY": key})
    monitor = await chat.client.start_monitor(chat.id, f"printf {key[:9]}; sleep 0.1; echo {key[9:]} {key}")
    assert (await printed(chat), key in monitor.command) == ("*** ***\n", False)


async def test_a_bad_pattern_is_refused_and_none_stalls(chat):
    for pattern in ("(", r"(a)\1", "a" * 1001, "(a{1000}){1000}"):
        with refused("NRY-1003", "match"):
            await chat.client.start_monitor(chat.id, "true", pattern)
    assert not compile_match("(a+)+$")("a" * 10_000 + "b")


def test_a_line_with_no_end_is_broken():
    lines = WholeLines(str)
    pieces = [lines.add(b"a" * 10_000, index == 9) for index in range(10)]
    assert ("".join(pieces).count("a"), max(map(len, pieces)) < 30_000) == (100_000, True)


def test_only_the_end_of_the_output_is_kept_and_only_for_a_time(scratch, monkeypatch):
    monkeypatch.setattr(limits, "MONITOR_OUTPUT_BYTES", 80)
    output = kept.KeptOutput(folder := scratch / "monitors" / "one")
    for number in range(100):
        output.add(b"%04d\n" % number)
    assert (output.read(0), output.read(495), output.read(500)) == (
        (420, b"0084\n0085\n"),
        (495, b"0099\n"),
        (500, b""),
    )
    kept.prune(folder.parent, ())
    os.utime(folder, (0, time.time() - 8 * 24 * 3600))
    kept.prune(folder.parent, ["one"])
    assert folder.exists()
    kept.prune(folder.parent, ())
    assert not folder.exists()


async def test_a_side_lane_has_no_monitors(chat):
    await chat.goes_on()
    lane = await chat.client.create_lane(chat.id)
    await chat.say("Aside.", calling("monitor", command="sleep 600"), "Done.", lane_id=lane.id)
    assert "no monitors" in (await chat.results(lane.id))[-1].text


async def test_a_daemon_that_clears_its_environment_ends_with_a_persons_monitor(chat):
    daemon = r'echo $$ >pid; printf "\033[31mUP\033[0m!\n"; exec sleep 600'
    command = f"(setsid env -i /bin/sh -c '{daemon}' &); sleep 600"
    chat.model.script.append("Seen.")
    monitor = await chat.client.start_monitor(chat.id, command, match="^UP!$", wake=True)
    await chat.recorded("turn.finished")
    pid = int((chat.directory / "pid").read_text())
    assert is_running(pid)
    await chat.client.kill_monitor(monitor.id)
    await eventually(lambda: not is_running(pid))
