"""Reaching the host, and passing on what its handshake has to tell a person."""

from collections.abc import Iterator
from shlex import quote
from typing import Any

from narya.cli.options import current_home
from narya.cli.output import note, waiting
from narya.client.blocking import Client
from narya.client.methods import next_page
from narya.errors import NoHostError
from narya.operations import GetConfig, GetHost, Operation, ReloadConfig
from narya.version import VERSION, other_version
from narya.wire.codec import decode

_HANDSHAKE_WAIT = 10


class QuietClient(Client):
    def on_other_version(self, version: str) -> None:
        """A command says this once, from the handshake."""


class CommandClient:
    """A command's client. It deals in plain JSON, which loads faster than the typed model does."""

    def __init__(self, *, start: bool = False, reload: bool = False, quiet_about: str | None = None) -> None:
        self.home = current_home()
        self.client = QuietClient(self.home)
        self.started = False
        try:
            self.handshake = self.client.fetch(GetHost(), _HANDSHAKE_WAIT)
        except NoHostError:
            if not start:
                raise
            from narya.daemon.lifecycle import start_host

            with waiting("Starting the host"):
                self.started = start_host(self.home)
            self.handshake = self.client.fetch(GetHost(), _HANDSHAKE_WAIT)
        self.host = decode(self.handshake)
        if self.host["version"] != VERSION:
            note(other_version(self.host["version"], VERSION))
        if reload:
            self.client.fetch(ReloadConfig(settle=True))
        # Not the handshake's diagnostics, which go on naming a mistake after it has been mended.
        config = self.get(GetConfig())
        for line in config["diagnostics"]:
            note(line)
        for key in ("error", "storeError"):
            if key in config:
                note(config[key], "red")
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
