"""The sections with many servers: starting, listing, memory, idling and whole commands."""

import tempfile
import time
from pathlib import Path
from statistics import median
from typing import ClassVar

from tests.benchmark.contenders import CONTENDERS, Direct, Narya, samples
from tests.benchmark.installed import reference_servers
from tests.benchmark.rounds import running_narya
from tests.benchmark.sandbox import cpu_seconds, megabytes

SERVERS = 64
# Two whole rounds of background probes.
IDLE_SECONDS = 10


def start(run):
    _time_start(run, f"{SERVERS} samples", samples(SERVERS))


def start_reference(run):
    with tempfile.TemporaryDirectory(prefix="nb-") as folder:
        _time_start(run, "five reference servers", reference_servers(Path(folder)))


def _time_start(run, label, servers):
    def measure(kind):
        with kind(servers) as contender:
            return [contender.start()]

    row = run.report.compared(f"Start until all tools are listed, {label}, s", at_most=1)
    run.interleave({name: CONTENDERS[name] for name in run.contenders}, [row], measure, warm_up=0)


class _Unbudgeted(Narya):
    sections: ClassVar = {"catalogue": {"budget": 10_000_000}}


def listing(run):
    def measure(contender):
        return [median(run.repeat(contender.time_listing))]

    label = f"tools/list, {SERVERS} servers"
    budgeted = run.report.compared(f"{label}, Narya's cut to its default budget, ms", at_most=0.5)
    whole = run.report.compared(f"{label}, Narya's whole too, ms")
    with run.started(samples(SERVERS)) as field, _Unbudgeted(samples(SERVERS)) as unbudgeted:
        run.interleave(field, [budgeted], measure)
        if "narya" in field:
            unbudgeted.start()
            run.interleave({**field, "narya": unbudgeted}, [whole], measure)


def memory(run):
    kinds = "rss", "pss"
    label = f"Memory of host and helpers, {SERVERS} servers"
    rows = [
        run.report.compared(f"{label}: {kind.upper()}, MB", at_most=1, against="mcp-hub") for kind in kinds
    ]

    def measure(contender):
        return [
            None if isinstance(contender, Direct) else megabytes(contender.helpers(), kind) for kind in kinds
        ]

    with run.started(samples(SERVERS)) as field:
        run.interleave(field, rows, measure, warm_up=0)


def idle(run):
    with running_narya(samples(SERVERS)) as narya:
        helpers = narya.helpers()
        time.sleep(1)
        for _ in range(run.rounds):
            before = cpu_seconds(helpers)
            time.sleep(IDLE_SECONDS)
            share = (cpu_seconds(helpers) - before) / IDLE_SECONDS * 100
            run.report.limit(f"Idle, {SERVERS} servers, against 0.5% of a core, %", 1).add(
                narya=share, baseline=0.5
            )


def commands(run):
    """mcporter's `list` asks each server, as `narya status` does. Its `daemon status` asks none."""
    servers = samples(5)
    cases = {
        "`narya call`": (
            ["call", "s000", "echo", "text=hello"],
            ["call", "s000.echo", "text=hello"],
            ["hello"],
        ),
        "`narya status`, against `mcporter list`": (["status"], ["list"], servers),
        "`narya status`, against `mcporter daemon status`": (["status"], ["daemon", "status"], servers),
    }
    names = [name for name in run.contenders if name in ("narya", "mcporter")]
    with run.started(servers, names) as field:
        for label, (ours, theirs, expect) in cases.items():

            def measure(contender, ours=ours, theirs=theirs, expect=expect):
                command = *contender.command, *(ours if isinstance(contender, Narya) else theirs)
                return [median(run.repeat(lambda: contender.time_command(*command, expect=expect), 1))]

            row = run.report.compared(f"{label}: whole process, 5 servers, ms", at_most=1 / 3)
            run.interleave(field, [row], measure)
