"""For tests that run commands: the mark for those that need a sandbox, and a session to run them in."""

import logging
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager, closing

import pytest
from attrs import evolve

from narya.home import Home
from narya.processes.reaper import open_reaper
from narya.workspace.shell import Access, Sandboxes, command_environment


def _bubblewrap_works():
    # Not Narya's own probe, or a fault in that would skip the tests that should find it.
    options = ["--unshare-user", "--unshare-pid", "--unshare-net", "--ro-bind", "/", "/", "--proc", "/proc"]
    program = shutil.which("bwrap")
    return bool(program) and subprocess.run([program, *options, "true"], capture_output=True).returncode == 0


needs_sandbox = pytest.mark.skipif(
    os.environ.get("NARYA_TEST_SANDBOX") != "required" and not _bubblewrap_works(),
    reason="bubblewrap does not work here",
)


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


class Session:
    def __init__(self, home, project, reaper=None):
        self.sandboxes = Sandboxes(Home(home), reaper)
        self.shell = self.sandboxes.shell("one")
        self.live = []
        environment = {name: os.environ[name] for name in ("HOME", "PATH")}
        self.access = Access(
            directory=str(project),
            workspace=str(project),
            environment=command_environment(environment, [], []),
        )

    async def run(self, command, *, seconds=60, shell=None, variables=None, **access):
        access = evolve(self.access, environment=self.access.environment | (variables or {}), **access)
        return await (shell or self.shell).run(command, access, seconds=seconds, on_output=self.live.append)

    async def output(self, command, **options):
        result = await self.run(command, **options)
        assert not result.is_error, result.text
        return result.text

    async def failure(self, command, **options):
        result = await self.run(command, **options)
        assert result.is_error, result.text
        return result.text


@asynccontextmanager
async def reaped_session(home, project):
    async with open_reaper(logging.getLogger(__name__)) as reaper:
        with closing((session := Session(home, project, reaper)).shell):
            yield session


@pytest.fixture(name="session")
def session_fixture(home, project):
    with closing((session := Session(home, project)).shell):
        yield session
