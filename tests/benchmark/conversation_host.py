"""A host with a scripted model and a git project, and the ways to give it work."""

from narya import Client
from narya.client.base import as_http
from narya.model import Limits
from tests.benchmark.client import check
from tests.benchmark.contenders import Narya
from tests.benchmark.sandbox import cpu_seconds
from tests.benchmark.scripted import ScriptedModel, Step

ANSWER = "Finished."
_FOLDER_SIZE = 100


def file_name(number):
    return f"src/{number // _FOLDER_SIZE}/{number}.txt"


def reads(number):
    return [Step("read", {"path": file_name(each)}, f"content-{each}-end") for each in range(number)]


class ConversationHost(Narya):
    def __init__(self, files):
        super().__init__({})
        self.model = self.enter_context(ScriptedModel())
        self.callback(self.model.shutdown)
        # The window is so large that no session compacts by itself.
        models = {"mock": {"context_window": 40_000_000, "max_output": 32_000}}
        provider = {"api": "openai-chat", "url": self.model.url, "models": models}
        self.sections = {"providers.mock": provider, "sessions": {"model": "mock/mock"}}
        self.directory = self.home / "project"
        self.project = str(self.directory)
        for number in range(files):
            path = self.directory / file_name(number)
            if number % _FOLDER_SIZE == 0:
                path.parent.mkdir(parents=True)
            path.write_text("A line.\n" * 20 + f"content-{number}-end\n")

    def start(self):
        self.configure()
        # With the threshold, git packs the files at once, and leaves no repacking to run beside the timings.
        settings = "user.name=Benchmark", "user.email=benchmark@example.com", "core.bigFileThreshold=1"
        git = "git", *(word for setting in settings for word in ("-c", setting))
        for arguments in (["init"], ["add", "."], ["commit", "--quiet", "-m", "Start"]):
            self.time_command(*git, *arguments, expect=[])
        self.time_command(*self.command, "start", expect=[])
        self.client, self._request = Client(self.narya_home.path), self.api()
        self._pid = self.client.host().pid
        # The first turn loads the code of sessions.
        self.short = self.used_session()

    def send(self, operation):
        """The milliseconds and the body of an operation over raw HTTP."""
        method, target, body = as_http(operation)
        return self._request(target, method, body or b"")

    def cpu_milliseconds(self):
        return cpu_seconds([each for each in self.processes() if each.pid == self._pid]) * 1000

    def new_session(self, **options):
        return self.client.create_session(self.project, **options).id

    def used_session(self, steps=(), **options):
        session = self.new_session(**options)
        self.turn(session, steps)
        return session

    def turn(self, session, steps=()):
        """Runs a turn and checks it. Returns the model's job, which has the time of each step."""
        job = self.model.job(steps=list(steps))
        turn = self.client.run(session, job.prompt, limits=Limits(steps=len(steps) + 1))
        check(not job.mistake, job.mistake)
        check(turn.text == ANSWER and len(job.asked) == len(steps) + 1, turn)
        return job
