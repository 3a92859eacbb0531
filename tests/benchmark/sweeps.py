"""The sections that load the host, with sweeps or a huge result, and see what another client suffers."""

import multiprocessing
import time
from contextlib import contextmanager
from itertools import cycle
from statistics import median

from tests.benchmark.calls import MEGABYTE, big_result
from tests.benchmark.client import SMALL, ask_all, check
from tests.benchmark.contenders import Direct, sample, samples
from tests.benchmark.rounds import percentile, running_narya
from tests.support import wait_until

SERVERS = 256
CEILING_MS = 2000
_PAUSE = 0.001


def time_sweep(api, connected):
    taken, servers = api("/v1/tool-servers")
    pings = [server["pingMs"] for server in servers if server["status"] == "connected"]
    check(len(pings) == connected, f"{len(pings)} servers are connected, not {connected}")
    return taken, pings


def sweep(run):
    with running_narya(samples(SERVERS)) as narya, Direct(samples(SERVERS)) as bare:
        bare.start()
        api, label = narya.api(), f"Sweep of {SERVERS} healthy servers"
        for _ in range(run.rounds):
            times, pings = zip(*run.repeat(lambda: time_sweep(api, SERVERS)), strict=True)
            script = run.repeat(lambda: ask_all(bare.sessions, "ping")[0])
            row = run.report.limit(f"{label}, against a bare script, ms", 3)
            row.add(narya=median(times), baseline=median(script))
            reported = [ping for each in pings for ping in each]
            # It waits for a core as a swept server does, but in no queue of ours.
            sessions = cycle(bare.sessions)
            alone = _beside(
                lambda sessions=sessions: next(sessions).ask("ping")[0],
                lambda: run.repeat(lambda: time_sweep(api, SERVERS)),
            )
            for name, share in (("p50", 0.5), ("p99", 0.99)):
                row = run.report.limit(f"{label}: pingMs {name} (whole ms), against a lone ping meanwhile")
                row.add(narya=percentile(reported, share), baseline=percentile(alone, share))


def silent(run):
    with running_narya(samples(SERVERS)) as narya:
        api = narya.api()
        for _ in range(run.rounds):
            with _frozen(narya, api, narya.servers):
                row = run.report.limit(f"Sweep of {SERVERS} silent servers, against the ceiling, ms", 1.05)
                row.add(narya=time_sweep(api, 0)[0], baseline=CEILING_MS)


def beside_sweeps(run):
    fleet = samples(SERVERS)
    with running_narya({"echo": sample(), **fleet}) as narya, Direct(fleet) as bare:
        bare.start()
        api, probes = narya.api(), _probes(narya)
        for _ in range(run.rounds):
            for name, probe in probes.items():
                quiet = _quiet(run, probe)
                times = _beside(probe, lambda: run.repeat(lambda: time_sweep(api, SERVERS + 1)))
                _add(run, f"{name} during sweeps of {SERVERS} healthy servers", times, quiet)
                # The host takes no part in this load, so it shows what sharing the cores costs.
                times = _beside(probe, lambda: run.repeat(lambda: ask_all(bare.sessions, "ping")))
                run.report.limit(f"{name} while a bare script pings {SERVERS} other servers: p99, ms").add(
                    narya=percentile(times, 0.99), baseline=quiet
                )
                with _frozen(narya, api, fleet):
                    times = _beside(probe, lambda: time_sweep(api, 1))
                _add(run, f"{name} during a sweep of {SERVERS} silent servers", times, quiet)


def beside_result(run):
    work = big_result(20 * MEGABYTE)
    with running_narya({"echo": sample(), "other": sample()}) as narya:
        agent, probes = narya.another_agent("other"), _probes(narya)
        for _ in range(run.rounds):
            for name, probe in probes.items():
                quiet = _quiet(run, probe)
                times = _beside(probe, lambda: run.repeat(lambda: agent.call("big", work)))
                _add(run, f"{name} beside another agent's 20 MB results", times, quiet)


def _probes(narya):
    api, agent = narya.api(), narya.another_agent("--only", "echo")

    def handshake():
        taken, host = api("/v1/host")
        check("pid" in host, host)
        return taken

    return {"GET /v1/host": handshake, "A small call": lambda: agent.call("echo__echo", SMALL)}


def _quiet(run, probe):
    return median(_beside(probe, lambda: time.sleep(run.seconds)))


def _add(run, label, times, quiet):
    run.report.limit(f"{label}: p99, against idle p50, ms", 10).add(
        narya=percentile(times, 0.99), baseline=quiet
    )
    # A stall delays only the one probe that is in flight, so p99 can miss it.
    run.report.limit(f"{label}: worst, ms").add(narya=max(times), baseline=quiet)


def _beside(probe, load):
    """The times of `probe`, which another process repeats for as long as `load` runs here."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def watch():
        probe()
        theirs.send("ready")
        times = []
        while not theirs.poll(_PAUSE):
            times.append(probe())
        theirs.send(times)

    process = context.Process(target=watch, daemon=True)
    process.start()
    theirs.close()
    with ours:
        ours.recv()
        load()
        ours.send("stop")
        times = ours.recv()
    process.join()
    return times


@contextmanager
def _frozen(narya, api, names):
    """Stopping healthy servers makes each round's sweep the first to meet their silence."""
    pids = {api(f"/v1/tool-servers/{name}")[1]["pid"] for name in names}
    servers = [process for process in narya.processes() if process.pid in pids]
    for process in servers:
        process.suspend()
    yield
    for process in servers:
        process.resume()
    wait_until(lambda: all(server["status"] == "connected" for server in api("/v1/tool-servers")[1]))
