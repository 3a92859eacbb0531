"""`narya chat`."""

import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from narya._util.startup import loading_code
from narya.cli.options import command, current_home
from narya.cli.session_options import given_settings, session_options


@command("chat", "chat -c", 'chat --agent plan "How would we add retries?"')
@click.argument("prompt", required=False)
@session_options
def chat(prompt: str | None, continues: bool, session_id: str | None, **options: Any) -> None:
    """Talk with a model that works in this directory.

    The host runs the conversation, so the work goes on if you close the terminal. Type /help for the
    commands and keys.
    """
    settings = given_settings(options, continues, session_id)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("This needs a terminal. In a script or a pipe, use: narya run")
    (home := current_home()).check()
    with _holding_keys():
        with loading_code():
            from narya.terminal.screen import Screen
        screen = Screen(home)

        def converse() -> None:
            # Imported once the screen takes keys, since rich and the API take as long again to load.
            from narya.terminal.main import serve

            serve(screen, home, settings, continues=continues, session_id=session_id)

        if prompt:
            screen.typed.put(prompt)
        screen.run(converse)


@contextmanager
def _holding_keys() -> Iterator[None]:
    """Keys that are typed while the client loads wait, unechoed and unchanged, until it reads them."""
    before, mode = termios.tcgetattr(0), termios.tcgetattr(0)
    mode[tty.IFLAG] &= ~termios.ICRNL
    mode[tty.LFLAG] &= ~(termios.ECHO | termios.ICANON)
    termios.tcsetattr(0, termios.TCSANOW, mode)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSANOW, before)
