"""One connection attempt: trying each way that a server may want to be addressed, until one works."""

from collections.abc import Callable
from typing import Any

import trio
from attrs import evolve, frozen

from narya._util.late_imports import load
from narya.config.types import HttpTarget, StdioTarget
from narya.home.logs import LogFile
from narya.model import TransportKind
from narya.toolservers.protocol.connection import Connection, Transport
from narya.toolservers.protocol.faults import AuthorizationNeeded, Exited, Fault, Rejected, Throttled
from narya.toolservers.protocol.handshake import RevisionRefused, WrongOpening, handshake
from narya.toolservers.protocol.mcp_session import McpSession
from narya.toolservers.signin.sign_in import SignIn
from narya.toolservers.supervision.context import HostContext
from narya.toolservers.supervision.launch import Launch
from narya.toolservers.transports.stdio import StdioTransport
from narya.wire.protocol import OLDER_REVISIONS

# An older server learns its client's capabilities only once, so all that any caller may have are declared.
_RELAYED: dict[str, Any] = {"sampling": {}, "elicitation": {"form": {}, "url": {}}}


@frozen
class Route:
    transport: TransportKind
    older_first: bool
    offer: str = OLDER_REVISIONS[-1]


class Connector:
    """Remembers the route that worked, until it fails."""

    def __init__(
        self, launch: Launch, timeout: float, host: HostContext, log: LogFile, sign_in: SignIn | None = None
    ) -> None:
        target = launch.target
        assert isinstance(target, StdioTarget | HttpTarget)
        self._sign_in, self.launch = sign_in, launch
        self._target, self.timeout, self._host, self._log = target, timeout, host, log
        transport = "stdio" if isinstance(target, StdioTarget) else target.transport or "http"
        self._first_route = self.route = Route(transport, older_first=transport == "sse")
        # The optional requests that this server has not survived, or has never answered.
        self._avoided: set[str] = set()
        if isinstance(target, HttpTarget):
            host.secrets.add_named(target.headers)
            host.secrets.add_embedded(target.url)

    async def hold_session(
        self,
        attempt: trio.CancelScope,
        on_session: Callable[[McpSession], None],
        on_failure: Callable[[Fault], None],
    ) -> None:
        """Connect, and stay until the connection closes. A failure is reported before it is cleaned up."""
        deadline = trio.current_time() + self.timeout
        failures: list[Fault] = []
        route: Route | None = self.route
        while route:
            connection = Connection(await self._transport(route))
            async with trio.open_nursery() as nursery:
                nursery.start_soon(connection.transport.run, connection)
                avoided = len(self._avoided)
                try:
                    session = await self._open(connection, route, deadline, nursery)
                except RevisionRefused as refusal:
                    route = evolve(route, older_first=True, offer=refusal.next_offer)
                except Fault as fault:
                    if isinstance(fault, Exited) and len(self._avoided) > avoided:
                        route = evolve(route, older_first=not connection.is_modern)
                    else:
                        failures.append(fault)
                        route = self._next_route(route, fault) if len(failures) <= 2 else None
                    if route is None and not attempt.cancel_called:
                        on_failure(_most_telling(failures))
                else:
                    self.route, route = evolve(route, older_first=not connection.is_modern), None
                    # The attempt may have been cancelled since the last checkpoint.
                    if not attempt.cancel_called:
                        on_session(session)
                    await connection.closed.wait()
                    self._avoid_unanswered(session)
                finally:
                    connection.close(Fault("the host closed the connection"))
                nursery.cancel_scope.cancel()

    async def _open(
        self, connection: Connection, route: Route, deadline: float, nursery: trio.Nursery
    ) -> McpSession:
        self.route = self._first_route
        step = "the handshake"
        with trio.move_on_at(deadline):
            roots, are_assumed = self.launch.roots, self.launch.roots_are_assumed
            capabilities = _RELAYED if roots is None else {**_RELAYED, "roots": {"listChanged": True}}
            info = await handshake(connection, capabilities, route.older_first, route.offer)
            session = McpSession(connection, info, roots, self._note, nursery, self._avoided)
            session.withholds_roots = are_assumed
            step = "tools/list"
            try:
                await session.start()
                if connection.fault:
                    raise connection.fault
            except Fault:
                self._avoid_unanswered(session)
                raise
            return session
        if step == "tools/list":
            self._avoid_unanswered(session)
        # An older server may hang for good on a request that it does not know.
        self.route = evolve(route, older_first=not route.older_first or route.transport == "sse")
        raise Fault(f"no reply to {step} within {self.timeout:g} s")

    def _avoid_unanswered(self, session: McpSession) -> None:
        """Some servers exit or hang at a request that they do not know, and would do so at every start."""
        if method := session.first_unanswered():
            self._avoided.add(method)
            self._note(f"the server did not answer {method}, so it is not sent that again")

    def _note(self, line: str) -> None:
        self._log.write(f"[narya] {line}\n")

    def _next_route(self, route: Route, fault: Fault) -> Route | None:
        if isinstance(fault, Exited) and not route.older_first:
            return evolve(route, older_first=True)
        if isinstance(fault, WrongOpening) and route.transport != "sse":
            return evolve(route, older_first=False)
        may_fall_back = isinstance(self._target, HttpTarget) and self._target.transport is None
        if route.transport == "http" and fault.http_status in (400, 404, 405):
            if route.older_first:
                return self._first_route
            return Route("sse", older_first=True) if may_fall_back else None
        return None

    async def _transport(self, route: Route) -> Transport:
        if isinstance(self._target, StdioTarget):
            return StdioTransport(
                self._target, self.launch.common_environment, self._host.secrets, self._host.reaper, self._log
            )
        http = await load("narya.toolservers.transports.http.transport")
        if self._sign_in:
            await self._sign_in.prepare()
        transport: Transport = http.HttpTransport(self._target, route.transport, self._log, self._sign_in)
        return transport


def _most_telling(failures: list[Fault]) -> Fault:
    """When a fallback fails too, the first cause is usually the real one, unless it reached the server."""
    last = failures[-1]
    was_reached = isinstance(last, Exited | Rejected | Throttled | AuthorizationNeeded)
    got_further = "tools/list" in last.cause or "an endpoint" in last.cause
    return last if was_reached or got_further else failures[0]
