"""Narya beside other agent hosts, with one scripted model. It needs `unshare` and `ip`.

The peers would call home, so all of it runs in a child that has only loopback and an empty environment.
The child has its own process ids too, so no daemon outlives it.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from time import perf_counter

import psutil

from tests.benchmark.agent_hosts import AGENT_HOSTS, AGENT_PEERS, FILES, Crush, NaryaHost
from tests.benchmark.client import check
from tests.benchmark.fronts import ContenderError
from tests.benchmark.installed import VARIABLE, peers
from tests.benchmark.report import Row
from tests.benchmark.rounds import as_failure
from tests.benchmark.sandbox import megabytes
from tests.benchmark.scripted import ScriptedModel

DELTAS, SESSIONS, STEPS, HISTORY, MOST_FIRST_DELTA_MS = 20_000, 32, 20, 2_000_000, 5
# Crush can exit before it prints a reply that ends at once, so one that is not timed ends late.
_PAUSE = 0.3
_ALONE = ("unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc")
# The shell stays as process 1, which collects the daemons that have ended.
_WITH_LOOPBACK = ("sh", "-c", 'PATH="$PATH:/usr/sbin" ip link set lo up && "$@"; exit', "sh")


def agents(run):
    command = *_ALONE, *_WITH_LOOPBACK, sys.executable, "-m", __name__
    output = subprocess.check_output(
        command,
        input=pickle.dumps(replace(run, report=None)),
        env={"PATH": os.environ["PATH"], VARIABLE: str(peers())},
        cwd=Path(__file__).parents[2],
    )
    for row in pickle.loads(output):
        run.report.agents[row.work] = row
        if row.work.startswith("A reply's first delta"):
            limit = run.report.limit(f"A reply's first delta, against {MOST_FIRST_DELTA_MS}, ms", 1)
            for figure in row.figures.get("narya", ()):
                limit.add(narya=figure, baseline=MOST_FIRST_DELTA_MS)


def _submit(host):
    if isinstance(host, Crush):
        return [None]
    return [median((host.turn(host.first).asked[0] - host.first.sent_at) * 1000 for _ in range(7))]


def _first_delta(host):
    def once():
        job = host.turn(host.first, pause=0.1)
        return (host.first.first_at - job.answered[0]) * 1000

    return [median(once() for _ in range(3))]


def _read(host):
    return [median(host.turn(host.open(), steps=host.reads(FILES), pause=_PAUSE).step_times())] * 2


def _command(host):
    def timed(**options):
        job = host.turn(host.open(**options), steps=host.commands(STEPS), pause=_PAUSE)
        return median(job.step_times())

    usual = timed()
    return usual, usual, timed(policy="unrestricted") if isinstance(host, NaryaHost) else usual


def _deltas(host):
    conversation = host.open()
    job = host.turn(conversation, deltas=[f"w{number}," for number in range(DELTAS)])
    return [(conversation.ended_at - job.answered[0]) * 1000]


def _one_shot(host):
    def once():
        command, job = host.one_shot(), host.model.job()
        return host.time_command(*command, job.prompt, expect=job.deltas)

    return [median(once() for _ in range(3))]


def _idle(host):
    if isinstance(host, Crush):
        return [None]
    time.sleep(1)
    return [_memory(host)]


def _memory(host):
    total = 0
    for process in host.processes():
        with suppress(psutil.Error):
            total += megabytes([process], "pss")
    return total


def _many(host):
    conversations = [host.first, *(host.open() for _ in range(SESSIONS - 1))]
    samples, done = [], threading.Event()

    def sample():
        # Reading PSS is costly, so this takes at most a tenth of a core.
        pause = 0
        while not done.wait(pause):
            began = time.thread_time()
            samples.append(_memory(host))
            pause = max(0.05, (time.thread_time() - began) * 10)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        began = perf_counter()
        jobs = [host.begin(each, steps=host.reads(STEPS), pause=_PAUSE) for each in conversations]
        for conversation, job in zip(conversations, jobs, strict=True):
            conversation.finish(job)
    finally:
        done.set()
        sampler.join()
    return max(job.asked[-1] for job in jobs) - began, max(samples)


def _history(host):
    filling, steps = 10, host.reads(10 + STEPS)
    for step in steps[:filling]:
        step.text = "Some words to keep. " * (HISTORY // filling // 20 + 1)
    job = host.turn(host.open(), steps=steps, pause=_PAUSE)
    check(min(job.sizes[filling:]) >= HISTORY, "it did not send the whole history")
    return [median(job.step_times()[filling:])]


def _row(work, at_most=None, against=None):
    return Row(work, at_most, against=against, peers=tuple(AGENT_PEERS))


def _plan():
    """Groups that share a start of the hosts. Each has measures: function, whether it is long, and rows."""
    read, command = f"A step that reads a file, over {FILES} steps, ms", "A step that runs a command"
    many = f"{SESSIONS} sessions of {STEPS} steps"
    yield [
        (_idle, True, [_row("Idle after a turn: PSS, MB", 0.75)]),
        (_submit, False, [_row("Submit to first request, ms", 0.5)]),
        (_first_delta, False, [_row("A reply's first delta, from model to client, ms")]),
        (_one_shot, False, [_row("The one-shot command, with any server running, ms", 1, "codex")]),
    ]
    commands = [
        _row(f"{command}, Narya sandboxed, ms", 0.2, "codex"),
        _row(f"{command}, Narya sandboxed, against pi, ms", 1, "pi"),
        _row(f"{command}, Narya unrestricted, ms", 0.5, "pi"),
    ]
    yield [
        (_read, True, [_row(read, 0.5, "pi"), _row("The same, against Crush", 1, "crush")]),
        (_command, False, commands),
    ]
    yield [
        (_deltas, True, [_row(f"{DELTAS:,} deltas to a client, ms", 0.33)]),
        (_history, True, [_row("A step that reads a file, with 2 MB of history, ms", 0.5)]),
    ]
    yield [(_many, True, [_row(f"{many}, s", 0.5), _row(f"{many}: peak PSS, MB", 0.5)])]


def _started(stack, name, model):
    """The host after one turn, or its error."""
    try:
        host = stack.enter_context(AGENT_HOSTS[name](model))
        host.start()
        host.first = host.open()
        host.turn(host.first, pause=_PAUSE)
    except (ContenderError, OSError) as error:
        return as_failure(error)
    return host


def _measure(run):
    model, briefly = ScriptedModel(), run.briefly()
    for group in _plan():
        with ExitStack() as stack:
            field = {name: _started(stack, name, model) for name in run.agents}
            for measure, is_long, rows in group:
                began = perf_counter()
                (briefly if is_long else run).interleave(field, rows, measure, warm_up=0)
                shown = {name: round(each, 2) for name, each in rows[0].medians().items()} | rows[0].failures
                print(f"  {rows[0].work}: {shown}, in {perf_counter() - began:.0f} s", file=sys.stderr)
                yield from rows


if __name__ == "__main__":
    # The model's threads read the clock, and must not wait long for a client's.
    sys.setswitchinterval(0.0002)
    pickle.dump(list(_measure(pickle.load(sys.stdin.buffer))), sys.stdout.buffer)
