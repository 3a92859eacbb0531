"""The design's times, with default settings, on the virtual clock."""

from itertools import groupby, pairwise
from math import inf

import pytest
import trio

from narya.config.types import HttpTarget
from narya.toolservers.protocol.faults import Exited, Fault, Rejected, StaleSession, Throttled
from narya.toolservers.supervision.sweep import sweep
from tests.toolservers.in_memory import Call, Server, supervised


def statuses(supervisor):
    return [status for status, _ in groupby(snapshot.status for _, snapshot in supervisor.history)]


async def read(supervisor):
    (reading,) = await sweep([supervisor])
    return reading


async def test_a_60_second_start_is_connecting_and_is_not_cut_short(home, autojump_clock):
    server = Server(start_delay=60)
    async with supervised(home, server) as supervisor:
        await trio.sleep(59)
        assert supervisor.snapshot.status == "connecting"
        await trio.sleep(2)
        assert (supervisor.snapshot.status, len(server.processes)) == ("connected", 1)


async def test_retries_stay_down_and_since_moves_only_with_the_status(home, autojump_clock):
    server = Server(start_delay=inf)
    async with supervised(home, server) as supervisor:
        await trio.sleep_until(120.1)
        first = supervisor.snapshot
        assert (first.status, first.last_error) == ("down", "connect: no reply to the handshake within 120 s")
        await trio.sleep(500)
        assert (supervisor.snapshot.attempts, supervisor.snapshot.since) == (5, first.since)
        server.start_delay = 0
        await trio.sleep(200)
        assert (supervisor.snapshot.status, supervisor.snapshot.attempts) == ("connected", 0)
        for (_, before), (_, after) in pairwise(supervisor.history):
            assert (before.since == after.since) == (before.status == after.status)
        assert "connecting" not in statuses(supervisor)[statuses(supervisor).index("down") :]


@pytest.mark.parametrize("frozen_at", [0.01, 2.5, 4.99, 5.01])
async def test_a_frozen_server_is_down_within_8_seconds_with_nobody_asking(home, autojump_clock, frozen_at):
    server = Server()
    async with supervised(home, server) as supervisor:
        await trio.sleep_until(frozen_at)
        server.freeze()
        await trio.sleep(8)
        snapshot = supervisor.snapshot
        assert (snapshot.status, snapshot.last_error) == ("down", "ping: no reply within 2 s")
        assert not snapshot.tools


async def test_a_late_reply_brings_it_back_with_no_restart(home, autojump_clock):
    server = Server()
    async with supervised(home, server) as supervisor:
        server.freeze()
        await trio.sleep_until(14.9)
        server.thaw()
        await trio.sleep(60)
        assert statuses(supervisor)[-3:] == ["connected", "down", "connected"]
        assert len(server.processes) == 1


async def test_it_is_restarted_after_10_seconds_of_silence(home, autojump_clock):
    server = Server()
    async with supervised(home, server) as supervisor:
        await trio.sleep_until(41)
        server.freeze()
        await trio.sleep(20)
        first_unanswered = next(time for time in server.times("ping") if time > 41)
        assert server.processes[1].started_at == pytest.approx(first_unanswered + 10)
        assert supervisor.snapshot.status == "connected"


async def test_a_serial_server_in_a_30_second_call_is_left_alone(home, autojump_clock):
    server = Server(serial=True)
    async with supervised(home, server) as supervisor:
        assert await Call(supervisor, 30).end() == ("result", 30)
        assert server.times("ping") == [0]
        assert "down" not in statuses(supervisor)


async def test_a_busy_server_reads_down_but_stays_listed_and_later_calls_wait(home, autojump_clock):
    server = Server(serial=True)
    async with supervised(home, server) as supervisor:
        running = Call(supervisor, 30)
        snapshot = (await read(supervisor)).snapshot
        assert (snapshot.status, snapshot.listed, list(snapshot.tools)) == ("down", True, ["work"])
        assert snapshot.last_error == 'ping: no reply within 2 s; busy with a call to "work"'
        held = Call(supervisor, 1)
        assert (await running.end(), await held.end()) == (("result", 30), ("result", 29))
        assert server.times("tools/call")[1] == pytest.approx(30, abs=0.01)
        assert len(server.processes) == 1


async def test_held_calls_do_not_extend_the_protection(home, autojump_clock):
    server = Server()
    async with supervised(home, server) as supervisor:
        server.freeze()
        running = Call(supervisor)
        await read(supervisor)
        await trio.sleep(500)
        held = Call(supervisor)
        assert await running.end() == ("CALL_TIMED_OUT", 600)
        assert (await held.end())[0] == "result"
        assert server.processes[1].started_at == pytest.approx(600, abs=0.3)


async def test_a_cancelled_call_protects_a_server_that_is_still_at_work(home, autojump_clock):
    server = Server(serial=True)
    async with supervised(home, server) as supervisor:
        call = Call(supervisor, 100)
        supervisor.calls.withdraw(call, "no longer wanted")
        await trio.sleep(101)
        assert (supervisor.snapshot.status, len(server.processes), call.outcome) == ("connected", 1, None)
        assert len(server.times("notifications/cancelled")) == 1


@pytest.mark.parametrize(("answers_until", "restarted_at"), [(6, 20), (0, 600)])
async def test_a_cancelled_call_protects_until_a_probe_is_answered_or_it_times_out(
    home, autojump_clock, answers_until, restarted_at
):
    server = Server()
    async with supervised(home, server) as supervisor:
        supervisor.calls.withdraw(Call(supervisor, 5000), "no longer wanted")
        await trio.sleep(answers_until)
        server.freeze()
        await trio.sleep(700)
        assert server.processes[1].started_at == pytest.approx(restarted_at, abs=0.3)


async def test_a_cancelled_call_does_not_keep_a_server_down_after_one_failed_probe(home, autojump_clock):
    server = Server()
    async with supervised(home, server) as supervisor:
        supervisor.calls.withdraw(Call(supervisor, 5000), "no longer wanted")
        await trio.sleep(1)
        server.fault = Fault("HTTP 502")
        assert (await read(supervisor)).snapshot.status == "down"
        server.fault = None
        await trio.sleep(5)
        assert supervisor.snapshot.status == "connected"


async def test_a_cancelled_call_does_not_keep_an_expired_session(home, autojump_clock):
    server = Server()
    async with supervised(home, server) as supervisor:
        supervisor.calls.withdraw(Call(supervisor, 5000), "no longer wanted")
        await trio.sleep(1)
        server.fault = StaleSession("expired")
        call = Call(supervisor)
        await trio.sleep(0.01)
        server.fault = None
        outcome, took = await call.end()
        assert (outcome, len(server.processes)) == ("result", 2)
        assert took < 1


@pytest.mark.parametrize(
    ("seconds", "progress_every", "ending"),
    [
        (601, None, ("CALL_TIMED_OUT", 600)),
        (3500, 500, ("result", 3500)),
        (9000, 500, ("CALL_TIMED_OUT", 3600)),
    ],
)
async def test_progress_restarts_the_call_timeout_up_to_six_times(
    home, autojump_clock, seconds, progress_every, ending
):
    server = Server()
    async with supervised(home, server) as supervisor:
        assert await Call(supervisor, seconds, progress_every).end() == ending
        assert len(server.times("notifications/cancelled")) == (ending[0] != "result")
        assert len(server.times("tools/call")) == 1


@pytest.mark.parametrize(
    ("start_delay", "ending"), [(12, ("result", 11.999)), (200, ("SERVER_DOWN", 129.999))]
)
async def test_a_call_outwaits_a_first_attempt(home, autojump_clock, start_delay, ending):
    server = Server(start_delay=start_delay)
    async with supervised(home, server) as supervisor:
        assert await Call(supervisor).end() == ending
        await trio.sleep(5)
        assert len(server.times("tools/call")) == (ending[0] == "result")


async def test_a_remote_server_that_missed_a_probe_during_a_call_is_probed_again(home, autojump_clock):
    server = Server()
    async with supervised(home, server, target=HttpTarget(url="http://localhost/")) as supervisor:
        long = Call(supervisor, 40)
        await trio.sleep(1)
        server.fault = Fault("HTTP 502")
        assert (await sweep([supervisor]))[0].snapshot.status == "down"
        server.fault = None
        assert await Call(supervisor).end() == ("result", 2)
        assert await long.end() == ("result", 40)


async def test_a_call_waits_for_an_attempt_that_is_due_and_is_otherwise_refused_at_once(home, autojump_clock):
    server = Server(fault=Fault("HTTP 503"))
    async with supervised(home, server) as supervisor:
        await trio.sleep(200)
        await trio.sleep_until(supervisor.snapshot.retry_at + 1)
        server.fault = None
        await trio.sleep_until(supervisor.snapshot.retry_at - 11)
        refused = Call(supervisor)
        assert await refused.end() == ("SERVER_DOWN", 0)
        remedy = "A person can look into it with `narya status memory`."
        assert refused.message == f'Server "memory" is down: connect: HTTP 503. {remedy}'
        await trio.sleep(2)
        assert await Call(supervisor).end() == ("result", 9)


async def test_a_stable_server_that_dies_fails_its_call_and_is_restarted_at_once(home, autojump_clock):
    server = Server()
    async with supervised(home, server) as supervisor:
        call = Call(supervisor, 100)
        await trio.sleep(31)
        server.processes[0].connection.close(Exited("exited with code 1"))
        assert await call.end() == ("OUTCOME_UNKNOWN", 31)
        await trio.sleep(0.01)
        assert (supervisor.snapshot.status, len(server.times("tools/call"))) == ("connected", 1)


async def test_a_requested_restart_is_a_first_attempt_and_never_reads_down(home, autojump_clock):
    server = Server()
    async with supervised(home, server) as supervisor:
        supervisor.restart()
        await trio.sleep(0.01)
        assert statuses(supervisor)[-3:] == ["connected", "connecting", "connected"]
        assert len(server.processes) == 2


async def test_recent_traffic_stands_in_for_a_background_probe(home, autojump_clock):
    server = Server()
    async with supervised(home, server) as supervisor:
        for _ in range(20):
            await Call(supervisor).end()
            await trio.sleep(4)
        assert server.times("ping") == [0]


async def test_after_a_429_it_stays_connected_and_is_not_probed_until_retry_after(home, autojump_clock):
    server = Server()
    async with supervised(home, server) as supervisor:
        server.fault = Throttled("HTTP 429", 60)
        for _ in range(3):
            reading = await read(supervisor)
            assert (reading.snapshot.status, reading.ping_ms) == ("connected", None)
            assert "429" in reading.snapshot.last_error
            server.fault = None
            await trio.sleep(21)
        assert server.times("ping") == pytest.approx([0, 0, 60], abs=0.01)
        assert supervisor.snapshot.last_error is None


async def test_rejected_credentials_back_off_to_15_minutes(home, autojump_clock):
    server = Server(fault=Rejected("HTTP 401", http_status=401))
    async with supervised(home, server):
        await trio.sleep(10_000)
    waits = [later.started_at - earlier.started_at for earlier, later in pairwise(server.processes)]
    assert waits[0] >= 10
    assert all(700 < wait <= 900 for wait in waits[-5:])


async def test_concurrent_sweeps_share_a_probe(home, autojump_clock):
    server = Server()
    async with supervised(home, server) as supervisor, trio.open_nursery() as nursery:
        server.freeze()
        for _ in range(10):
            nursery.start_soon(read, supervisor)
    assert len(server.times("ping")) == 2


async def test_a_server_that_connects_during_a_sweep_is_reported_as_it_was(home, autojump_clock):
    frozen = Server()
    async with supervised(home, frozen) as silent, supervised(home, Server(start_delay=1)) as starting:
        frozen.freeze()
        readings = await sweep([silent, starting])
        assert [each.snapshot.status for each in readings] == ["down", "connecting"]
        assert starting.snapshot.status == "connected"


async def test_calls_that_overlap_do_not_shield_a_frozen_server_for_ever(home, autojump_clock):
    server = Server()
    async with supervised(home, server) as supervisor:
        server.freeze()
        for _ in range(5):
            Call(supervisor)
            await trio.sleep(400)
        assert len(server.processes) == 2
