"""What a supervisor publishes."""

from collections.abc import Mapping
from datetime import UTC, datetime
from math import inf
from shlex import quote

from attrs import field, frozen

from narya._util.masking import Secrets
from narya._util.text import one_line
from narya.errors import NaryaError, Problem
from narya.model import SignInStatus, SignInWaiting, Status, TransportKind
from narya.tools.source import Tool
from narya.toolservers.protocol.handshake import ServerInfo
from narya.toolservers.protocol.mcp_session import McpSession
from narya.toolservers.signin.sign_in import SignIn
from narya.toolservers.supervision.state import Machine, Phase

NO_TOOLS: Mapping[str, Tool] = {}

_ERROR_LENGTH = 500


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


def next_snapshot(
    before: Snapshot,
    machine: Machine,
    session: McpSession | None,
    sign_in: SignIn | None,
    secrets: Secrets,
    *,
    transport: TransportKind | None,
    oldest_call: str | None,
    waits_for_calls: bool,
) -> Snapshot:
    """`waits_for_calls` says that a stop or a restart is due when the calls in flight have ended."""
    busy_with = oldest_call if machine.phase is Phase.SILENT else None
    listed = session if machine.phase is Phase.UP or busy_with is not None else None
    error = machine.last_error
    if error and busy_with:
        error += f'; busy with a call to "{busy_with}"'
    waiting = sign_in.waiting if sign_in else None
    failure = sign_in.failure if sign_in and sign_in.status is SignInStatus.FAILED else None
    since = before.since if machine.status is before.status else datetime.now(UTC)
    is_resting = machine.phase is Phase.BACKING_OFF and abs(machine.open_at) < inf
    return Snapshot(
        name=before.name,
        directory=before.directory,
        status=machine.status,
        since=waiting.since if waiting and machine.status is Status.WAITING_FOR_SIGN_IN else since,
        attempts=machine.attempts,
        last_error=error and one_line(secrets.mask(error), _ERROR_LENGTH),
        failed_in_a_call=session is None and oldest_call is not None,
        listed=listed is not None,
        tools=listed.tools if listed else NO_TOOLS,
        info=listed.info if listed else None,
        changes=dict(session.changes) if session else {},
        transport=transport,
        revision=session.info.revision if session else None,
        pid=session.connection.transport.pid if session else None,
        sign_in=waiting,
        sign_in_is_for_scope=bool(sign_in and sign_in.is_for_scope),
        sign_in_status=sign_in.status if sign_in else SignInStatus.NONE,
        sign_in_failure=one_line(secrets.mask(failure.cause), _ERROR_LENGTH) if failure else None,
        restart_waits_for=oldest_call if waits_for_calls else None,
        retry_at=machine.open_at if is_resting else None,
    )
