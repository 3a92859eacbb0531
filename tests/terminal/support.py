"""A program in a real pty, read as a terminal would show it."""

import os
import pty
import select
import subprocess
import sys
import termios
import time
from contextlib import contextmanager, suppress

import pyte

from tests.support import NARYA, PATIENCE

ENTER, ESCAPE, TAB, UP, DOWN = "\r", "\x1b", "\t", "\x1b[A", "\x1b[B"
PLACEHOLDER = "Ask for anything"

_TAKE_THE_TERMINAL = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"


def control(letter):
    return chr(ord(letter.upper()) - 64)


class _Screen(pyte.Screen):
    """It keeps the text of the rows that scroll away."""

    def __init__(self, *size):
        super().__init__(*size)
        self.scrollback, self.bells = [], 0

    def row(self, number):
        return "".join(self.buffer[number][column].data for column in range(self.columns)).rstrip()

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()

    def bell(self):
        self.bells += 1


class Terminal:
    def __init__(self, descriptor, process, columns, rows):
        self.descriptor, self.process, self.raw = descriptor, process, b""
        self.screen = _Screen(columns, rows)
        self._stream = pyte.ByteStream(self.screen)

    @property
    def visible(self):
        return "\n".join(map(self.screen.row, range(self.screen.lines))).rstrip()

    @property
    def text(self):
        """With the scrollback."""
        return "\n".join([*self.screen.scrollback, self.visible])

    def read(self, wait=0.02):
        """Up to the end of any update that has begun, as a terminal would show it."""
        with suppress(OSError):
            while select.select([self.descriptor], [], [], wait)[0] and (
                chunk := os.read(self.descriptor, 1 << 16)
            ):
                self.raw += chunk
                self._stream.feed(chunk)
                wait = 1 if self.raw.rfind(b"\x1b[?2026h") > self.raw.rfind(b"\x1b[?2026l") else 0

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.text
            self.read()

    def shows(self, text, times=1):
        self.until(lambda: self.text.count(text) >= times)

    def hides(self, text):
        self.until(lambda: text not in self.visible)

    def type(self, keys):
        data = keys.encode()
        while data:
            data = data[os.write(self.descriptor, data[:1000]) :]

    def paste(self, text):
        self.type(f"\x1b[200~{text}\x1b[201~")

    def send(self, text, then=None):
        """`then` is waited for, once more than it is shown now."""
        times = self.text.count(then) if then else 0
        self.type(text + ENTER)
        if then:
            self.shows(then, times + 1)

    def answer(self, key):
        self.shows("Press a key.")
        self.type(key)
        self.hides("Press a key.")

    def is_idle(self):
        self.until(lambda: PLACEHOLDER in self.visible and "Working" not in self.visible)

    def resize(self, columns):
        self.screen.resize(self.screen.lines, columns)
        termios.tcsetwinsize(self.descriptor, (self.screen.lines, columns))

    def close(self):
        """As when its window is closed."""
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None

    def ends(self, code=0):
        self.until(lambda: self.process.poll() is not None)
        self.read()
        assert self.process.returncode == code, self.text


@contextmanager
def chat(home, directory, *args, columns=80, rows=24, **variables):
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (rows, columns))
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home.parent / "user"),
        "NARYA_HOME": str(home),
        "TERM": "xterm-256color",
        "LANG": "C.UTF-8",
    }
    command = [sys.executable, "-S", "-c", _TAKE_THE_TERMINAL, *NARYA, "chat", *args]
    with subprocess.Popen(command, cwd=directory, env=environment | variables, stdin=terminal) as process:
        os.close(terminal)
        shown = Terminal(controller, process, columns, rows)
        try:
            shown.shows("──")
            yield shown
        finally:
            process.kill()
            shown.close()
