"""What a supervisor publishes."""

from collections.abc import Mapping
from datetime import datetime
from shlex import quote

from attrs import field, frozen

from narya._util.masking import Secrets
from narya.errors import NaryaError, Problem
from narya.model import SignInStatus, SignInWaiting, Status, TransportKind
from narya.tools.source import Tool
from narya.toolservers.protocol.handshake import ServerInfo

NO_TOOLS: Mapping[str, Tool] = {}


@frozen(kw_only=True)
class Snapshot:
    name: str
    # The directory that it serves, unless its scope is the host.
    directory: str | None = None
    status: Status
    since: datetime
    attempts: int = 0
    last_error: str | None = None
    # After a failure during a call, a line of stderr in `last_error` may quote the call's arguments.
    failed_in_a_call: bool = False
    # A server that is only busy reads `down`, but stays in the listings.
    listed: bool = False
    tools: Mapping[str, Tool] = field(default=NO_TOOLS, eq=id)
    info: ServerInfo | None = None
    # How often this session's prompts and resources have changed.
    changes: Mapping[str, int] = {}
    transport: TransportKind | None = None
    revision: str | None = None
    pid: int | None = None
    # A sign-in may wait while the server is connected, if only a call needs it or a person asked for it.
    sign_in: SignInWaiting | None = None
    sign_in_is_for_scope: bool = False
    sign_in_status: SignInStatus = SignInStatus.NONE
    sign_in_failure: str | None = None
    # The call that a restart, and so every new call, is waiting for.
    restart_waits_for: str | None = None
    # When the next attempt is due, on trio's clock.
    retry_at: float | None = None

    def refusal(self, secrets: Secrets) -> NaryaError:
        """Why the server cannot take a call now, and what a person can do about it."""
        server, name = f'Server "{self.name}"', quote(self.name)
        needs = f"{server} needs {'more scope' if self.sign_in_is_for_scope else 'a sign-in'}"
        if self.listed:
            needs += " for this call"
        if self.sign_in and (self.listed or self.last_error is None):
            message, url = f"{needs}, and waits for a person to run `narya login {name}`", self.sign_in.url
            # The sign-in URL is left out if it holds a secret, since it would not work once masked.
            message += f" or open {url}" if secrets.mask(url) == url else "."
            return NaryaError(Problem.SIGN_IN_NEEDED, message)
        if self.sign_in_failure and (self.listed or self.last_error == self.sign_in_failure):
            message = f"{needs}, but {self.sign_in_failure}. A person can run `narya login {name}`."
            return NaryaError(Problem.SIGN_IN_NEEDED, message)
        if self.last_error is None:
            return NaryaError(Problem.SERVER_DOWN, f"{server} is still connecting. Try again soon.")
        remedy = f"A person can look into it with `narya status {name}`."
        return NaryaError(Problem.SERVER_DOWN, f"{server} is down: {self.last_error}. {remedy}")
