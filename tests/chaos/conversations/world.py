"""The host, its config, and what the host has acknowledged."""

import random
import sys
from collections import defaultdict
from contextlib import suppress
from itertools import count
from pathlib import Path
from subprocess import PIPE

import psutil
import trio
from attrs import asdict

import narya
from narya.model import Limits
from narya.testing import sample_server
from tests.chaos.census import read_line
from tests.chaos.ledger import Ledger
from tests.sessions.support import PRICED, WIRES, make_repository
from tests.support import write_config

MODELS = [f"my-{api}/sample" for api in WIRES]
# No message, schedule or workflow is given more.
DEFAULT_LIMITS = Limits(steps=12, tokens=60_000, cost=2)
_WORKFLOW = """
async def run(flow, token):
    await flow.map(lambda number: flow.bash(f"echo {token}-{number} >> ran; sleep 0.3"), range(3))
    return await flow.agent("Look around.")
"""


class World:
    def __init__(self, folder, seed, model, script):
        self.folder, self.home, self.journal = folder, folder / "home", folder / "journal"
        self.script, self._seed, self._serials = script, seed, count()
        self.client, self.ledger, self.guards = narya.AsyncClient(self.home), Ledger(), {}
        self.host, self.ends_at = None, 0
        # The texts that each session has acknowledged, and the limits that each turn was given.
        self.acknowledged, self.limits = defaultdict(list), {}
        self.intercom, self.schedules, self.runs, self.followed = [], [], [], []
        # The host's temporary folder, and when each cron schedule was cancelled.
        self.tmp, self.cancelled_at = folder / "tmp", {}
        for each in (self.home, self.tmp, folder / "user"):
            each.mkdir(mode=0o700)
        servers = {f"s{number}": sample_server() for number in (1, 2)}
        servers["s0"] = sample_server(journal=self.journal) | {"allow": ["echo"]}
        entry = {"timeout": 2, "models": {"sample": PRICED}}
        providers = {f"providers.my-{api}": model.provider(api) | entry for api in WIRES}
        limits = asdict(DEFAULT_LIMITS, filter=lambda _, value: value is not None)
        write_config(self.home, servers, sessions={"model": MODELS[0], "limits": limits}, **providers)
        self.repository = str(make_repository(Path(self.new_project())))

    def token(self, kind):
        return f"{kind}-{next(self._serials)}"

    def random_for(self, actor):
        return random.Random(f"{self._seed} {actor}")

    @property
    def goes_on(self):
        return trio.current_time() < self.ends_at

    def new_project(self):
        project = self.folder / self.token("project")
        (project / ".narya/workflows").mkdir(parents=True)
        (project / ".narya/workflows/w.py").write_text(_WORKFLOW)
        return str(project)

    async def start_host(self):
        """Its environment has none of the user's keys or settings."""
        self.host = await trio.lowlevel.open_process(
            [sys.executable, "-m", "tests.chaos.host", self.home],
            stdout=PIPE,
            start_new_session=True,
            env={
                "PATH": "/usr/local/bin:/usr/bin:/bin",
                "HOME": str(self.folder / "user"),
                "TMPDIR": str(self.tmp),
            },
        )
        await read_line(self.host)

    async def end_host(self, signal):
        """Returns the processes that it had."""
        self.ledger.check(self.host.poll() is None, f"the host exited with {self.host.returncode}")
        processes = []
        with suppress(psutil.NoSuchProcess):
            processes = psutil.Process(self.host.pid).children(recursive=True)
        self.host.send_signal(signal)
        await self.host.wait()
        await self.host.stdout.aclose()
        return processes
