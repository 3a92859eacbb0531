"""A running host with sessions, asks, grants, a ladder, packages and automation, for timing them."""

import sqlite3
import time
from contextlib import closing
from itertools import count, cycle, islice
from typing import NamedTuple

from narya import operations
from narya.model import Limits
from narya.store import grants
from narya.testing import sample_model
from tests.benchmark.conversation_host import ConversationHost, file_name, reads
from tests.benchmark.ladder import fill_ladder
from tests.benchmark.scripted import Step
from tests.support import wait_until

# Daily, and half a day away so that nothing fires.
RULE = f"0 {(time.localtime().tm_hour + 12) % 24} * * *"
LIMITS = Limits(tokens=100_000)
_WORKFLOW = '''"""Ask some agents."""
async def run(flow, prompt: str):
    return await flow.map(lambda _: flow.agent(prompt), range({}))
'''


class Size(NamedTuple):
    sessions: int
    # Of the long session. Each reads another file of the project, and adds two messages.
    steps: int
    # Ladder entries, grants, intercom messages, schedules and models: this many of each.
    entries: int
    # Waiting asks, packages, monitors, agents of a workflow and files that a turn changes.
    few: int
    monitor_lines: int


SIZES = {"small": Size(5, 5, 5, 2, 10), "large": Size(5000, 1000, 900, 50, 100_000)}


class FilledHost(ConversationHost):
    def __init__(self, size):
        super().__init__(size.steps)
        self.size, self._numbers = size, count()
        # The scripted model lists no models, so another provider does.
        models = {f"model-{number}": {"context_window": 100_000} for number in range(size.entries)}
        self.sections["providers.sample"] = self.enter_context(sample_model()).provider() | {"models": models}
        fill_ladder(self.directory / ".claude", size.entries)
        workflows = self.directory / ".narya/workflows"
        workflows.mkdir(parents=True)
        (workflows / "fan.py").write_text(_WORKFLOW.format(size.few))
        (workflows / "wait.py").write_text("import trio\nasync def run(flow):\n    await trio.sleep(600)\n")
        for number in range(size.few):
            fill_ladder(self.narya_home.packages / f"package-{number}", 10)

    def start(self):
        super().start()
        client, size = self.client, self.size
        client.set_trust(self.project, True)
        for _ in range(size.sessions):
            self.send(operations.ForkSession(self.short))
        for _ in range(size.entries):
            self.new_schedule()
        recipients = [self.new_session() for _ in range(size.few)]
        for recipient in islice(cycle(recipients), size.entries):
            self.send(operations.SendIntercomMessage(recipient, "Some news."))
        self.new_grants(size.entries)
        for _ in range(size.few):
            client.kill_monitor(self.new_monitor())
            self.new_ask()
        self.printer = self.new_monitor(f"seq {size.monitor_lines}; echo printed")
        wait_until(lambda: not client.monitors(running=True).items)
        self.run = client.start_workflow(self.project, "fan", {"prompt": self.prompt()}).id
        client.workflow_run(self.run, 60)
        self.schedule = self.new_schedule()
        self.long = self.used_session(reads(size.steps), title="Long")

    def prompt(self):
        """The model answers it however often it is sent."""
        return self.model.job().prompt

    def unique(self):
        return f"unique-{next(self._numbers)}"

    def changing_session(self, **options):
        """A session whose turn has added a line to some files, and that line."""
        line, files = self.unique(), " ".join(map(file_name, range(self.size.few)))
        step = Step("bash", {"command": f"echo {line} | tee -a {files} | rev"}, line[::-1])
        return self.used_session([step], **options), line

    def has_line(self, line):
        return line in (self.directory / file_name(0)).read_text().split()

    def new_ask(self):
        step = Step("bash", {"command": f"touch /tmp/{self.unique()}", "network": True}, "")
        job = self.model.job(steps=[step])
        turn = self.client.submit_message(self.new_session(), job.prompt).turn_id
        return wait_until(lambda: [each for each in self.client.all_permissions() if each.turn_id == turn])[0]

    def new_grants(self, number):
        """Returns the last one's id. They go straight into the store, since each would take a turn."""
        names = [f"{next(self._numbers):08x}" for _ in range(number)]
        with closing(sqlite3.connect(self.narya_home.path / "narya.db")) as db, db:
            grants.add(db, [(name, f"bash(make {name})", self.project, None, 0) for name in names])
        return names[-1]

    def new_monitor(self, command="sleep 600"):
        return self.client.start_monitor(self.new_session(), command).id

    def new_schedule(self):
        creation = operations.CreateSchedule(self.project, self.prompt(), RULE, LIMITS, worktree=False)
        return self.send(creation)[1]["id"]

    def new_package(self):
        """A folder to install, and its name."""
        folder = self.home / self.unique()
        fill_ladder(folder, self.size.entries)
        return folder, folder.name
