"""Reaching the host, and passing on what its handshake has to tell a person."""

from collections.abc import Iterator
from shlex import quote
from typing import Any

from narya.cli.options import current_home
from narya.cli.output import note, waiting
from narya.client.base import next_page
from narya.client.connection import Connection
from narya.errors import NoHostError
from narya.operations.common import Operation
from narya.operations.host import GetConfig, GetHost, ReloadConfig
from narya.version import VERSION, other_version
from narya.wire.codec import decode

_HANDSHAKE_WAIT = 10


class QuietClient(Connection):
    """It prints nothing. `get` and `pages` give plain JSON, which saves the time of loading cattrs."""

    def on_other_version(self, version: str) -> None:
        """No warning on each request: `CommandClient` notes another version once, from the handshake."""

    def get(self, operation: Operation[Any]) -> Any:
        return decode(self.fetch(operation))

    def pages(self, operation: Any) -> Iterator[tuple[bytes, list[Any]]]:
        """Each page's body, and its items."""
        while operation:
            body = self.fetch(operation)
            page = decode(body)
            yield body, page["items"]
            operation = next_page(operation, page.get("nextCursor"))

    def every(self, operation: Any) -> list[Any]:
        return [item for _, items in self.pages(operation) for item in items]


class CommandClient(QuietClient):
    """A command's client."""

    def __init__(self, *, start: bool = False, reload: bool = False, quiet_about: str | None = None) -> None:
        super().__init__(current_home())
        self.started = False
        try:
            self.handshake = self.fetch(GetHost(), _HANDSHAKE_WAIT)
        except NoHostError:
            if not start:
                raise
            from narya.daemon.lifecycle import start_host

            with waiting("Starting the host"):
                self.started = start_host(self.home)
            self.handshake = self.fetch(GetHost(), _HANDSHAKE_WAIT)
        self.host = decode(self.handshake)
        if self.host["version"] != VERSION:
            note(other_version(self.host["version"], VERSION))
        if reload:
            self.fetch(ReloadConfig(settle=True))
        # The config's diagnostics are current, while the handshake's still name a mistake that was mended.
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
