"""Reaching the host, and passing on what its handshake has to tell a person."""

from collections.abc import Iterator
from shlex import quote
from typing import Any

from narya.cli.options import current_home
from narya.cli.output import note, waiting
from narya.client.blocking import Client
from narya.client.methods import next_page
from narya.errors import NoHostError
from narya.operations import GetHost, Operation
from narya.version import VERSION
from narya.wire.codec import decode

_HANDSHAKE_WAIT = 10


class Link:
    """A command's client. It deals in plain JSON, which loads faster than the typed model does."""

    def __init__(self, *, start: bool = False, quiet_about: str | None = None) -> None:
        self.home = current_home()
        self.client = Client(self.home)
        self.started = False
        try:
            self.handshake = self.client.fetch(GetHost(), _HANDSHAKE_WAIT)
        except NoHostError:
            if not start:
                raise
            from narya.client.lifecycle import start_host

            with waiting("Starting the host"):
                self.started = start_host(self.home)
            self.handshake = self.client.fetch(GetHost(), _HANDSHAKE_WAIT)
        self.host = decode(self.handshake)
        if self.host["version"] != VERSION:
            note(
                f"The host is Narya {self.host['version']}, and this command is {VERSION}. Run: narya restart"
            )
        for line in self.host["diagnostics"]:
            note(line)
        for sign_in in self.host["signIns"]:
            if (name := sign_in["server"]) != quiet_about:
                login = f"narya login {quote(name)}"
                note(f"{name} waits for a sign-in. Run `{login}`, or open:\n  {sign_in['url']}")

    def get(self, operation: Operation[Any]) -> Any:
        return decode(self.client.fetch(operation))

    def pages(self, operation: Any) -> Iterator[tuple[bytes, list[Any]]]:
        """Each page's body, and its items."""
        while operation:
            body = self.client.fetch(operation)
            page = decode(body)
            yield body, page["items"]
            operation = next_page(operation, page.get("nextCursor"))
