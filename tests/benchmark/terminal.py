"""`narya chat` in a pty: its start beside pi's, a long session, and a key's echo. It needs `unshare`."""

import json
import os
import pty
import select
import subprocess
import sys
import termios
import tty
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from time import perf_counter

from narya import Client
from narya.testing import Call, Reply, sample_model
from tests.benchmark.client import check
from tests.benchmark.contenders import Narya
from tests.benchmark.fronts import PATIENCE
from tests.benchmark.installed import node, npm_program
from tests.benchmark.rounds import percentile

MESSAGES, MOST_ECHO_MS = 10_000, 50
# With no network, since pi would call home. `setsid` makes the pty the controlling terminal.
_ALONE = ("unshare", "--map-root-user", "--net", "setsid", "--ctty")
_CHAT = (str(Path(sys.executable).with_name("narya")), "chat")
_PI_VARIABLES = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
_SECTION = (
    "## A heading\n\n"
    + "Some **bold** words, some `code` and a [link](https://example.com). " * 8
    + "\n\n- One item\n- Another\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n```python\n"
    + "def double(number):\n    return number * 2  # twice\n" * 10
    + "```\n\n"
)
_SECTIONS = 100


def terminal(run):
    with sample_model() as model, Narya({}) as narya:
        narya.sections = {"providers.sample": model.provider(), "sessions": {"model": "sample/sample"}}
        narya.configure()
        narya.start()
        narya.environment |= {"TERM": "xterm-256color"} | _PI_VARIABLES
        pi = _set_up_pi(narya.home, model)
        short, long = (_session(narya, model, size) for size in (10, MESSAGES))
        ready = run.report.limit("`narya chat` is ready for typing, against pi, ms", 1)
        opening = run.report.limit(f"It opens a session of {MESSAGES:,} messages, against one of 10, ms", 2)
        echo = run.report.limit(f"Its 99th percentile echo in a long reply, against {MOST_ECHO_MS}, ms", 1)
        _until_ready(narya, pi)
        for _ in range(run.rounds):
            for row, measure, ours, other in (
                (ready, _until_ready, _CHAT, pi),
                (opening, _until_open, long, short),
            ):
                pairs = [(measure(narya, ours), measure(narya, other)) for _ in range(5)]
                row.add(
                    **dict(zip(("narya", "baseline"), map(median, zip(*pairs, strict=True)), strict=True))
                )
            echo.add(narya=percentile(_echoes(narya, model), 0.99), baseline=MOST_ECHO_MS)


class _Pty:
    def __init__(self, descriptor):
        self.descriptor, self.output = descriptor, bytearray()

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def shows(self, text, within):
        """Whether it is in what arrives from now on."""
        start, deadline = len(self.output), perf_counter() + within
        while self.output.find(text.encode(), start) < 0:
            if not select.select([self.descriptor], [], [], max(deadline - perf_counter(), 0))[0]:
                return False
            self.output += os.read(self.descriptor, 1 << 16)
        return True


@contextmanager
def _started(narya, command):
    controller, inner = pty.openpty()
    termios.tcsetwinsize(inner, (40, 120))
    # So that only the program can echo a key.
    tty.setcbreak(inner)
    streams = {"stdin": inner, "stdout": inner, "stderr": subprocess.STDOUT}
    with narya.spawn(*_ALONE, *command, **streams) as process:
        try:
            yield _Pty(controller)
        finally:
            process.kill()
            os.close(inner)
            os.close(controller)


def _until_ready(narya, command):
    began = perf_counter()
    with _started(narya, command) as screen:
        while not screen.shows("Ω", 0.005):
            check(perf_counter() - began < PATIENCE, f"no key was echoed: {screen.output[-200:]}")
            screen.type("Ω")
        return (perf_counter() - began) * 1000


def _until_open(narya, session):
    began = perf_counter()
    with _started(narya, (*_CHAT, "--session", session)) as screen:
        check(screen.shows("The end.", PATIENCE), "the last message was not shown")
        return (perf_counter() - began) * 1000


def _echoes(narya, model):
    model.script.append(Reply(_SECTION * _SECTIONS + "Finis", delay=0.0001))
    with _started(narya, (*_CHAT, "Write at length.")) as screen:
        check(screen.shows("heading", PATIENCE), "the reply did not begin")
        times = []
        while b"Finis" not in screen.output:
            # A new character each time, since the draft is redrawn as the reply grows.
            key, began = chr(0x4E00 + len(times)), perf_counter()
            screen.type("\x7f" + key)
            check(screen.shows(key, PATIENCE) and len(times) < 5000, "the reply did not end")
            times.append((perf_counter() - began) * 1000)
            screen.shows("Finis", 0.02)
        return times


def _set_up_pi(home, model):
    provider = {"baseUrl": model.provider()["url"], "api": "openai-completions", "apiKey": "none"}
    (home / ".pi/agent").mkdir(parents=True)
    models = {"providers": {"sample": provider | {"models": [{"id": "sample"}]}}}
    (home / ".pi/agent/models.json").write_text(json.dumps(models))
    return node(), npm_program("pi"), "--model", "sample/sample"


def _session(narya, model, size):
    """Most of a long one's messages are results. Both end in the same turns."""
    client, work = Client(narya.narya_home.path), narya.home / f"work-{size}"
    work.mkdir()
    (work / "lines.txt").write_text("A line.\n" * 100)
    session = client.create_session(str(work)).id
    # With its prompt and two replies, each of these turns has 999 messages.
    calls = [Call("read", {"path": "lines.txt", "limit": 1})] * 996
    for number in range((size - 10) // 999):
        model.script += [Reply(calls=calls), "Read."]
        check(client.run(session, f"Read, {number}.").text == "Read.", "the session could not be filled")
    for text in [_SECTION] * 4 + ["The end."]:
        model.script.append(text)
        client.run(session, "Go on.")
    check(sum(1 for _ in client.all_messages(session, limit=1000)) == size, "the session has another size")
    return session
