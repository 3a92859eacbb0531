"""A scratch HOME, the processes started in it, and what they cost. Linux only."""

import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.benchmark.client import check
from tests.benchmark.fronts import PATIENCE, Stdio

# Where Narya's host and mcporter's daemon, which both detach, write their pids.
_REGISTRATIONS = (".config/narya/host.json", ".mcporter/daemon/daemon-*.json")


class Sandbox(ExitStack):
    def __init__(self, servers):
        super().__init__()
        self.servers = servers
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="nb-", dir="/tmp")))
        self._log = self.enter_context((self.home / "output.log").open("ab"))
        self.directory, self._children = self.home, []
        self.environment = {"HOME": str(self.home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        self.callback(self._end)

    def spawn(self, *command, **streams):
        streams = {"stdin": subprocess.DEVNULL, "stdout": self._log, "stderr": self._log} | streams
        self._children.append(subprocess.Popen(command, env=self.environment, cwd=self.directory, **streams))
        return self._children[-1]

    def stdio(self, *command):
        return Stdio(self.spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    def time_command(self, *command, expect, **streams):
        """The milliseconds of a whole process, whose output must contain each text in `expect`."""
        began = time.perf_counter()
        process = self.spawn(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **streams)
        # With a timeout, `wait` would poll at growing intervals.
        with process:
            output = process.stdout.read().decode()
        taken = (time.perf_counter() - began) * 1000
        check(process.returncode == 0 and all(each in output for each in expect), output[-160:])
        return taken

    def processes(self):
        pids = [child.pid for child in self._children if child.poll() is None]
        for pattern in _REGISTRATIONS:
            pids += [json.loads(path.read_text())["pid"] for path in self.home.glob(pattern)]
        found = set()
        for pid in pids:
            with suppress(psutil.NoSuchProcess):
                root = psutil.Process(pid)
                found |= {root, *root.children(recursive=True)}
        return found

    def helpers(self):
        """The contender's own processes: all but the servers."""
        commands = [entry["args"] for entry in self.servers.values() if "args" in entry]
        return [process for process in self.processes() if process.cmdline()[1:] not in commands]

    def _end(self):
        processes = self.processes()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for child in self._children:
            with suppress(BrokenPipeError), child:
                child.wait(PATIENCE)


def cpu_seconds(processes):
    """From each process's CPU clock, as clock_getcpuclockid(3) numbers it. /proc counts in steps of 10 ms."""
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def megabytes(processes, kind="rss"):
    return sum(getattr(process.memory_full_info(), kind) for process in processes) / 1e6


def peak_megabytes(processes):
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in processes)
    return sum(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses) * 1024 / 1e6
