"""The older revisions over HTTP, where `initialize` opens a session that later requests name."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from secrets import token_hex

import trio

from narya.gateway.gateway import Gateway
from narya.gateway.http.outbox import Outbox
from narya.gateway.http.request import RefusedError, Request
from narya.gateway.router import receive
from narya.wire.headers import SESSION

IDLE_SECONDS = 30 * 60
_MOST_SESSIONS = 10_000


class _HttpSession:
    def __init__(self, gateway: Gateway, server: str | None) -> None:
        self.id, self.server = token_hex(16), server
        # What belongs to no request waits here for the agent's GET. If it has several, one of them gets it.
        self.notices = Outbox()
        self.client = gateway.connect(self.notices.put, server=server)
        self.life = trio.CancelScope()
        self.open_requests, self.last_used = 0, trio.current_time()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.open_requests += 1
        try:
            yield
        finally:
            self.open_requests -= 1
            self.last_used = trio.current_time()


class HttpSessions:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._sessions: dict[str, _HttpSession] = {}

    async def serve(self, request: Request, server: str | None) -> None:
        if request.method == "POST":
            await self._post(request, server)
        elif request.method == "GET":
            with (session := self._find(request, server)).in_use():
                await session.notices.stream(request)
        elif request.method == "DELETE":
            self._end(self._find(request, server))
            await request.respond(200)
        else:
            await request.respond(405, headers=[(b"allow", b"GET, POST, DELETE")])

    async def _post(self, request: Request, server: str | None) -> None:
        message = await request.read_message()
        is_opening = message.method == "initialize" and SESSION not in request.headers
        session = self._open(server) if is_opening else self._find(request, server)
        # A client that hangs up has not cancelled its request, which it may still do by a notification.
        with session.in_use(), closing(Outbox()) as outbox:
            receive(session.client, message, outbox.put, lambda _: outbox.close())
            if message.method and message.id is not None:
                await outbox.answer(request, [(SESSION.encode(), session.id.encode())] if is_opening else ())
            else:
                await request.respond(202)

    def _open(self, server: str | None) -> _HttpSession:
        if len(self._sessions) >= _MOST_SESSIONS:
            raise RefusedError(503, f"The host is at the limit of {_MOST_SESSIONS:,} HTTP sessions.")
        session = _HttpSession(self._gateway, server)
        self._sessions[session.id] = session
        self._gateway.tasks.start_soon(self._expire, session)
        return session

    def _find(self, request: Request, server: str | None) -> _HttpSession:
        if SESSION not in request.headers:
            raise RefusedError(400, "The Mcp-Session-Id header is missing. Begin with initialize.")
        session = self._sessions.get(request.headers[SESSION])
        if session is None or session.server != server:
            raise RefusedError(404, "Session not found")
        return session

    async def _expire(self, session: _HttpSession) -> None:
        try:
            with session.life:
                while session.open_requests or trio.current_time() < session.last_used + IDLE_SECONDS:
                    idle_since = trio.current_time() if session.open_requests else session.last_used
                    await trio.sleep_until(idle_since + IDLE_SECONDS)
        finally:
            self._end(session)

    def _end(self, session: _HttpSession) -> None:
        if self._sessions.pop(session.id, None):
            session.life.cancel()
            session.client.close()
            session.notices.close()
