"""What waiting costs, with many schedules and monitors."""

import time

import narya
from narya.testing import Call, Reply, sample_model
from tests.benchmark.client import check
from tests.benchmark.contenders import Narya
from tests.benchmark.fleets import IDLE_SECONDS
from tests.benchmark.sandbox import Sandbox, cpu_seconds
from tests.support import write_config

SCHEDULES = 1000
MONITORS = 32


def automation(run):
    """The monitors are the model's and may write, since those cost the most."""
    calls = [Call("monitor", {"command": f"touch {number}; sleep 3600"}) for number in range(MONITORS)]
    with sample_model([Reply(calls=calls), "Done."]) as model, Sandbox({}) as sandbox:
        home, project = sandbox.home / ".config/narya", sandbox.home / "project"
        for folder in (home, project):
            folder.mkdir(mode=0o700, parents=True)
        write_config(home, {}, **model.config())
        sandbox.time_command(*Narya.command, "start", expect=[])
        client = narya.Client(home)
        client.run(client.create_session(str(project)).id, "Watch.", unattended=True)
        for number in range(SCHEDULES):
            rule = f"{number % 60} {number % 24} 29 2 *"
            client.create_schedule(str(project), "Check.", rule, narya.model.Limits(tokens=100_000))
        check(len(client.monitors(running=True).items) == MONITORS, "the monitors are not all running")
        time.sleep(2)
        processes = sandbox.processes()
        label = f"Idle, {SCHEDULES:,} schedules and {MONITORS} monitors, against 0.5% of a core, %"
        for _ in range(run.rounds):
            before = cpu_seconds(processes)
            time.sleep(IDLE_SECONDS)
            share = (cpu_seconds(processes) - before) / IDLE_SECONDS * 100
            run.report.limit(label, 1).add(narya=share, baseline=0.5)
