"""The terminal. Its thread only reads keys and draws, so that nothing else can delay a key's echo.

Finished output is printed above the region that is redrawn, and so becomes the terminal's own scrollback.
"""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any, cast

import click
from prompt_toolkit.application import Application, run_in_terminal
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output

from narya.home import Home
from narya.terminal.dialogs import Prompt
from narya.terminal.frames import Frame, Item
from narya.terminal.keys import key_bindings
from narya.terminal.layout import Region

_BEGIN_UPDATE, _END_UPDATE = "\x1b[?2026h", "\x1b[?2026l"
_ESCAPE_SECONDS = 0.05
# How long another thread may keep the interpreter from this one. An echo needs it several times.
_SWITCH_SECONDS = 0.0005


class _Output(Vt100_Output):
    _is_updating = False

    @contextmanager
    def one_update(self) -> Iterator[None]:
        """Erasing, printing and redrawing reach the terminal together, so that nothing flickers."""
        self._is_updating = True
        self.write_raw(_BEGIN_UPDATE)
        try:
            yield
        finally:
            self._is_updating = False
            self.write_raw(_END_UPDATE)
            self.flush()

    def flush(self) -> None:
        if not self._is_updating:
            super().flush()

    def disable_bracketed_paste(self) -> None:
        if not self._is_updating:
            super().disable_bracketed_paste()


class Screen:
    def __init__(self, home: Home) -> None:
        # What the person sends, to be taken in order; and what must not wait behind that.
        self.typed = SimpleQueue[str]()
        self.urgent = SimpleQueue[str | Callable[[], None]]()
        self._output = cast(_Output, _Output.from_pty(sys.stdout, os.environ.get("TERM")))
        self._output.enable_cpr = False
        self._region = Region(home, self._output, lambda: self._app.invalidate())
        self.draft = self._region.draft
        self._app: Application[None] = Application(
            self._region.layout,
            key_bindings=key_bindings(self._region, self),
            color_depth=ColorDepth.DEPTH_1_BIT if os.environ.get("NO_COLOR") else ColorDepth.DEPTH_4_BIT,
            include_default_pygments_style=False,
            erase_when_done=True,
            max_render_postpone_time=None,
            output=self._output,
        )
        self._app.ttimeoutlen = _ESCAPE_SECONDS
        self._app.key_processor.before_key_press += self._before_key
        self.draft.buffer.on_text_changed += self._on_typing
        self._unprinted: list[str] = []
        self._error: Exception | None = None
        self._is_aside = self._is_leaving = False

    def run(self, work: Callable[[], None]) -> None:
        """`work` starts in a thread, once the screen is drawn."""

        def begin() -> None:
            self._loop = asyncio.get_running_loop()
            self._loop.call_soon(self.start_thread, work)

        sys.setswitchinterval(_SWITCH_SECONDS)
        # A terminal that was closed ends the client, and nothing else.
        with suppress(EOFError, OSError):
            self._app.run(pre_run=begin, set_exception_handler=False)
        if self._error:
            raise self._error

    # For any thread.

    @property
    def columns(self) -> int:
        return max(self._output.get_size().columns, 10)

    def start_thread(self, work: Callable[[], None]) -> None:
        """An error in it ends the client."""

        def run() -> None:
            try:
                work()
            except Exception as error:
                self.leave(error)

        Thread(target=run, daemon=True).start()

    def show(self, printed: str, frame: Frame) -> None:
        """`printed` goes to the terminal as it is."""
        self._soon(self._show, printed, frame)

    def prompt(self, title: str, items: Sequence[Item] | None = None, **options: Any) -> str | None:
        """Wait for the person to type a line, or to choose one of `items`. None if they cancel."""
        answers = SimpleQueue[str | None]()
        self._soon(self._region.open, Prompt(title, answers.put, items, **options))
        return answers.get()

    def give_back(self, text: str) -> None:
        self._soon(self.draft.give_back, text)

    def redraw(self) -> None:
        self._app.invalidate()

    def leave(self, error: Exception | None = None) -> None:
        self._error = self._error or error
        self._soon(self._app.exit)

    # For the keys.

    def send(self, text: str) -> None:
        self.typed.put(text)

    def do_at_once(self, action: str | Callable[[], None]) -> None:
        self.urgent.put(action)

    def quit(self) -> None:
        """What was typed is sent first, unless the person insists."""
        if self._is_leaving:
            self._app.exit()
        self._is_leaving, self._region.hint = True, "Leaving. Press Ctrl-D not to wait."
        self.send("/quit")

    def step_aside(self, program: Callable[[], str | None]) -> None:
        """Lend the terminal. Any text that the program returns becomes the draft."""

        async def run() -> None:
            try:
                if (text := await run_in_terminal(program)) is not None:
                    self.draft.replace(text.removesuffix("\n"))
            except click.ClickException as error:
                self._region.hint = error.message
            finally:
                self._is_aside = False
                self._region.asking.show(self._region.frame.question)
                self._show("", self._region.frame)

        self._is_aside = True
        self._app.create_background_task(run())

    def _soon(self, function: Callable[..., None], *arguments: Any) -> None:
        def call() -> None:
            if self._app.is_running and not self._app.is_done:
                function(*arguments)
                self._app.invalidate()

        # The loop is closed once the client has left.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(call)

    def _show(self, printed: str, frame: Frame) -> None:
        self._region.update(frame)
        self._unprinted += filter(None, [printed])
        if self._unprinted and not self._is_aside:
            with self._output.one_update():
                self._app.renderer.erase()
                self._output.write_raw("".join(self._unprinted))
                self._unprinted.clear()
                self._app.render_counter += 1
                self._app.renderer.render(self._app, self._app.layout)
            # Writing can take long, and keys that were pressed meanwhile have not been read.
            self._region.asking.wait_anew()

    def _before_key(self, _: object) -> None:
        self._region.asking.wait_anew()

    def _on_typing(self, _: object) -> None:
        self._region.asking.is_turned_to, self._region.hint = False, ""
