"""The loopback listener that providers redirect to. A port is open only while a sign-in waits on it."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from html import escape
from shlex import quote
from typing import Any
from urllib.parse import parse_qs, urlsplit

import trio

from narya._util.late_imports import load
from narya._util.tasks import Tasks, contained
from narya.toolservers.protocol.faults import Fault
from narya.toolservers.signin.credentials import Credentials

_LOOPBACK = "127.0.0.1"
_PORT_KEY = ("", "redirect-port")
_CONNECTION_SECONDS = 60
_PAGE_HEADERS = [
    (b"content-type", b"text/html; charset=utf-8"),
    (b"content-security-policy", b"default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"),
    (b"cache-control", b"no-store"),
    (b"referrer-policy", b"no-referrer"),
    (b"connection", b"close"),
]
_STYLE = (
    ":root{color-scheme:light dark}"
    "body{font:17px/1.5 system-ui,sans-serif;max-width:34em;margin:22vh auto 0;padding:0 1.5em;"
    "overflow-wrap:anywhere}h1{font-size:1.6em;margin:.2em 0}small{opacity:.6}"
)


class ExpectedRedirect:
    """A redirect that one sign-in expects."""

    def __init__(self, server: str) -> None:
        self.server = server
        self.url = ""
        self.failure: str | None = "the sign-in was interrupted"
        self.arrived, self.handled = trio.Event(), trio.Event()


class Redirects:
    def __init__(self, credentials: Credentials, tasks: Tasks) -> None:
        self._credentials, self._log, self._tasks = credentials, tasks.log, tasks
        self._expected: dict[str, ExpectedRedirect] = {}
        self._listeners: dict[int, list[trio.SocketListener]] = {}
        self._users = Counter[int]()
        self._opening = trio.Lock()

    @asynccontextmanager
    async def listening(self, fixed_uri: str | None) -> AsyncIterator[str]:
        """Listen where `fixed_uri` says, or on the host's own port. Yields the origin. Raises `Fault`."""
        async with self._opening:
            port = await (self._open_fixed(fixed_uri) if fixed_uri else self._open_usual())
            self._users[port] += 1
        try:
            if not fixed_uri and str(port) != self._credentials.get(*_PORT_KEY):
                await self._credentials.set(*_PORT_KEY, str(port))
            yield f"http://{_LOOPBACK}:{port}"
        finally:
            self._users[port] -= 1
            if not self._users[port]:
                for listener in self._listeners.pop(port):
                    listener.socket.close()

    @contextmanager
    def expecting(self, state: str, server: str) -> Iterator[ExpectedRedirect]:
        redirect = self._expected[state] = ExpectedRedirect(server)
        try:
            yield redirect
        finally:
            self._expected.pop(state, None)
            redirect.handled.set()

    def deliver(self, url: str) -> ExpectedRedirect | None:
        """Hand a redirect to its sign-in. A state is good once, and a wrong one changes nothing."""
        # Some address bars leave the scheme out.
        url = url if url.startswith(("http://", "https://")) else f"http://{url}"
        try:
            query = parse_qs(urlsplit(url).query)
        except ValueError:
            return None
        states = query.get("state", [])
        # The authorization page's own address has the state too, and people paste that by mistake.
        if len(states) != 1 or not ("code" in query or "error" in query):
            return None
        if redirect := self._expected.pop(states[0], None):
            redirect.url = url
            redirect.arrived.set()
        return redirect

    async def _open_usual(self) -> int:
        """Reuse the last port, because a provider may match a registered redirect exactly."""
        with suppress(OSError):
            return await self._open(_LOOPBACK, int(self._credentials.get(*_PORT_KEY) or 0))
        return await self._open_fixed(f"http://{_LOOPBACK}:0")

    async def _open_fixed(self, uri: str) -> int:
        parts = urlsplit(uri)
        try:
            return await self._open(str(parts.hostname), parts.port or 0)
        except OSError as error:
            raise Fault(f"cannot listen for the redirect on {parts.netloc}: {error.strerror}") from None

    async def _open(self, host: str, port: int) -> int:
        if port not in self._listeners:
            listeners = await trio.open_tcp_listeners(port, host=host)
            port = listeners[0].socket.getsockname()[1]
            self._listeners[port] = listeners
            self._tasks.start_soon(self._accept, listeners)
        return port

    async def _accept(self, listeners: list[trio.SocketListener]) -> None:
        try:
            # The page is sent after the wait has ended, so a connection outlives its listener.
            await trio.serve_listeners(self._serve, listeners, handler_nursery=self._tasks.nursery)
        except* trio.ClosedResourceError:
            pass  # The last sign-in on this port has ended.

    async def _serve(self, stream: trio.SocketStream) -> None:
        with contained(self._log, "a sign-in redirect"), trio.move_on_after(_CONNECTION_SECONDS):
            server = (await load("narya.wire.http_server")).HttpServer(self._answer, self._log)
            await server.handle(stream)

    async def _answer(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return
        target = (scope["raw_path"] + b"?" + scope["query_string"]).decode(errors="replace")
        redirect = self.deliver(f"http://{_LOOPBACK}{target}") if scope["method"] == "GET" else None
        if redirect is None:
            advice = "It is wrong, has expired or was used already. For a new one, run: narya login NAME"
            await _send_page(send, 400, "This sign-in link does not work", advice)
            return
        await redirect.handled.wait()
        if redirect.failure is None:
            next_step = "Narya connects it by itself. You can close this tab."
            await _send_page(send, 200, f"You are signed in to {redirect.server}", next_step)
        else:
            reason = f"{redirect.failure[0].upper()}{redirect.failure[1:]}"
            advice = f"To try again, run: narya login {quote(redirect.server)}"
            await _send_page(send, 400, f"You are not signed in to {redirect.server}", reason, advice)


async def _send_page(send: Any, status: int, heading: str, *paragraphs: str) -> None:
    """Everything is escaped, since the query and the provider can put any text here."""
    page = (
        '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">'
        f"<title>{escape(heading)}</title><style>{_STYLE}</style><small>Narya</small><h1>{escape(heading)}</h1>"
        + "".join(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs)
    )
    await send({"type": "http.response.start", "status": status, "headers": _PAGE_HEADERS})
    await send({"type": "http.response.body", "body": page.encode(errors="replace")})
