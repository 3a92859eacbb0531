"""Running `narya` as a script does, or as a person does at a terminal."""

import io
import json
import os
import pty
import select
import subprocess
import sys
import termios
from contextlib import contextmanager, suppress

import click

from tests.support import NARYA, PATIENCE, wait_until

_TAKE_THE_TERMINAL = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"


class Shell:
    """Its commands see no variable of the user's, and have no terminal unless they are given one."""

    def __init__(self, home, directory):
        self.home, self.directory = home, directory
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(home.parent / "user"),
            "NARYA_HOME": str(home),
        }

    @contextmanager
    def start(self, *args, program=NARYA, **options):
        defaults = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "start_new_session": True,
        }
        with subprocess.Popen(
            [*program, *args], cwd=self.directory, env=self.environment, text=True, **defaults | options
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def __call__(self, *args, piped=None, code=0):
        with self.start(*args, stdin=subprocess.DEVNULL if piped is None else subprocess.PIPE) as process:
            out, err = process.communicate(piped, PATIENCE)
        assert process.returncode == code, out + err
        return subprocess.CompletedProcess(args, code, out, err)

    def json(self, *args):
        return json.loads(self(*args, "--json").stdout)

    @contextmanager
    def at_terminal(self, *args, program=NARYA):
        controller, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (40, 80))
        wrapped = [sys.executable, "-c", _TAKE_THE_TERMINAL, *program]
        with (
            io.FileIO(controller, "r+") as file,
            self.start(*args, program=wrapped, stdin=terminal, start_new_session=False) as process,
        ):
            os.close(terminal)
            yield Terminal(file, process)


class Terminal:
    def __init__(self, file, process):
        self.file, self.process, self.raw = file, process, b""

    @property
    def shown(self):
        with suppress(OSError):
            while select.select([self.file], [], [], 0)[0] and (chunk := self.file.read(65536)):
                self.raw += chunk
        return click.unstyle(self.raw.decode(errors="replace").replace("\r\n", "\n"))

    def wait_for(self, text, times=1):
        wait_until(lambda: self.shown.count(text) >= times)

    def type(self, text):
        self.file.write(text.encode())

    def ends(self, code=0):
        wait_until(lambda: (self.shown, self.process.poll())[1] is not None)
        assert self.process.returncode == code, self.shown
        return self.shown
