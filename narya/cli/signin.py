"""`narya login` and `narya logout`."""

import os
import sys
import time
import webbrowser
from queue import Empty, SimpleQueue
from threading import Thread

import click

from narya._util.text import count
from narya.cli.client import CommandClient
from narya.cli.health import read_health
from narya.cli.options import command, server_argument
from narya.cli.output import duration, note, say, waiting
from narya.errors import NaryaError, Problem
from narya.model.sign_in import SignIn, SignInStatus
from narya.operations.sign_in import FinishSignIn, GetSignIn, SignOut, StartSignIn

_POLL = 0.1
_REPLACED = "another login or logout took this one's place"


@command("login tracker")
@server_argument()
@click.option("--no-browser", is_flag=True, help="Only print the address of the page.")
def login(name: str, no_browser: bool) -> None:
    """Sign in to a server, in a browser."""
    client = CommandClient(start=True, quiet_about=name)
    client.fetch(StartSignIn(name))
    with waiting("Asking the provider"):
        while (sign_in := client.send(GetSignIn(name))).status is SignInStatus.STARTING:
            time.sleep(_POLL / 4)
    if sign_in.url and sign_in.expires_at:
        time_left = duration(sign_in.expires_at.timestamp() - time.time() + 1)
        say(f"To sign in to {name}, open this page within {time_left}:\n\n  {sign_in.url}\n")
        say("If the browser is on another machine, it ends on a page that fails to load.")
        say("Paste that page's address here, and press Enter.")
        if not no_browser:
            _open_browser(sign_in.url)
        sign_in = _wait_for_sign_in(client, name, sign_in.url)
    if sign_in.status is not SignInStatus.SUCCEEDED:
        raise NaryaError(Problem.SIGN_IN_NEEDED, f'Not signed in to "{name}": {sign_in.reason or _REPLACED}')
    _, (health,) = read_health(client, name, settle=True)
    if health["status"] != "connected":
        reason = health.get("lastError", "it does not accept the token")
        raise NaryaError(Problem.SERVER_DOWN, f'Signed in, but "{name}" is {health["status"]}: {reason}')
    say(f"Signed in. {name} is connected, with {count(health['tools'], 'tool')}.", "green")


@command("logout tracker")
@server_argument()
def logout(name: str) -> None:
    """Forget a server's tokens."""
    CommandClient(start=True, quiet_about=name).fetch(SignOut(name))
    say(f"Signed out of {name}.")


def _open_browser(url: str) -> None:
    # With no display, `webbrowser` would take over the terminal with a text browser.
    has_display = sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if has_display or os.environ.get("BROWSER"):
        Thread(target=webbrowser.open, args=[url], daemon=True).start()


def _wait_for_sign_in(client: CommandClient, name: str, url: str) -> SignIn:
    pasted = SimpleQueue[str]()
    if sys.stdin:
        Thread(target=_read_lines, args=[pasted], daemon=True).start()
    while (sign_in := client.send(GetSignIn(name))).url == url:
        try:
            client.fetch(FinishSignIn(name, pasted.get(timeout=_POLL)))
        except Empty:
            pass
        except NaryaError as error:
            if not error.fields:
                raise
            note(f"That did not work: {error.fields['url']}.")
    return sign_in


def _read_lines(lines: SimpleQueue[str]) -> None:
    # Reading `sys.stdin` instead would leave this thread holding its lock when the interpreter exits.
    with open(0, "rb", buffering=0, closefd=False) as stdin:
        for line in stdin:
            if line.strip():
                lines.put(line.decode(errors="replace"))
