"""`narya chat`."""

import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, get_args

import click

from narya._util.startup import loading_code
from narya.cli.options import command, current_home
from narya.model.choices import Effort, PolicyName


@command("chat", "chat -c", 'chat --agent plan "How would we add retries?"')
@click.argument("prompt", required=False)
@click.option("-c", "--continue", "continues", is_flag=True, help="Continue this directory's latest session.")
@click.option("--session", "session_id", metavar="ID", help="Continue this session, in its own directory.")
@click.option("--model", metavar="PROVIDER/MODEL", help="The session's model. See `narya models`.")
@click.option("--agent", metavar="NAME", help="The session's agent. See `narya agents`.")
@click.option("--policy", type=click.Choice(get_args(PolicyName)), help="What the model may do unasked.")
@click.option("--effort", type=click.Choice(get_args(Effort)), help="How hard the model reasons.")
@click.option("--worktree", is_flag=True, default=None, help="Work in a git worktree, on a new branch.")
@click.option("--setup", metavar="COMMAND", help="Run this in the worktree first, with no sandbox.")
def chat(prompt: str | None, continues: bool, session_id: str | None, **options: Any) -> None:
    """Talk with a model that works in this directory.

    The host runs the conversation, so the work goes on if you close the terminal. Type /help for the
    commands and keys.
    """
    if continues and session_id is not None:
        raise click.UsageError("Give -c or --session, not both.")
    settings = {name: value for name, value in options.items() if value is not None}
    if settings.keys() & {"worktree", "setup"} and (continues or session_id is not None):
        raise click.UsageError("--worktree and --setup are for a new session.")
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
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
