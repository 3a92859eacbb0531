"""Requests to one server, with its headers, cookies and tokens, none of which may reach another origin."""

from collections.abc import Mapping
from contextlib import aclosing, suppress
from math import inf

import httpx2
import trio

from narya._util import limits
from narya._util.tasks import ungrouped
from narya.config.types import HttpTarget
from narya.toolservers.protocol.faults import Fault
from narya.toolservers.signin.sign_in import SignIn
from narya.toolservers.transports.http.faults import network_fault
from narya.wire.connections import DirectPool, ProxyPool, may_use_proxy
from narya.wire.http_defaults import USER_AGENT, login_header, port_of

# Common servers drop an idle connection at 5 s, and a call that meets that close has an unknown outcome.
_KEEP_ALIVE = 4
_MOST_REDIRECTS = 20
# An error that is sent with no length has no end on a connection that stays open. Its status is enough.
_WAIT_FOR_EXPLANATION = 1

_SHORTEST_TEST = 0.2
_LONGEST_TEST = 1.5
# A server that is only slow may fail a test. So the whole handshake is tested, and a later request at times.
_PAUSES = (0, 0, 2, 20, 200)
_LAST_PAUSE = 2000


class ServerClient:
    def __init__(self, remote: HttpTarget, sign_in: SignIn | None) -> None:
        self.url = url = httpx2.URL(remote.url)
        self._sign_in = sign_in
        self._headers = {"host": url.netloc.decode(), "accept-encoding": "gzip, deflate", **USER_AGENT}
        self._headers |= {name.lower(): value for name, value in remote.headers.items()}
        self._headers |= login_header(url)
        # A load balancer may use a cookie to keep a session on one machine.
        self._cookies = httpx2.Cookies()
        self.proved_concurrent = trio.Event()
        self._pauses, self._next_test = iter(_PAUSES), -inf
        # The least time that the server has needed for an answer once nothing was in its way.
        self._answer_time: float | None = None
        is_direct = not may_use_proxy(url)
        self._pool = DirectPool(_KEEP_ALIVE) if is_direct else ProxyPool(_KEEP_ALIVE)
        if not is_direct:
            # Perhaps only the proxy can reach the server, so its concurrency cannot be tested.
            self.proved_concurrent.set()

    async def aclose(self) -> None:
        await self._pool.aclose()

    async def send(
        self, method: str, url: httpx2.URL, headers: Mapping[str, str], body: bytes = b""
    ) -> httpx2.Response:
        """A success is returned unread, for the caller to close. Any other has been read. Raises `Fault`."""

        async def attempt(credentials: Mapping[str, str]) -> httpx2.Response:
            target = url
            for _ in range(_MOST_REDIRECTS):
                response = await self._send_once(method, target, {**headers, **credentials}, body)
                if response.is_success or not (redirected := _redirect_to_follow(response)):
                    break
                target = redirected
            return response

        try:
            return await (self._sign_in.send(attempt) if self._sign_in else attempt({}))
        except httpx2.RequestError as error:
            raise network_fault(error, url) from None

    async def _send_once(
        self, method: str, url: httpx2.URL, headers: Mapping[str, str], body: bytes
    ) -> httpx2.Response:
        length = {"content-length": str(len(body))} if body else {}
        # With `stream`, httpx2 works out no headers of its own, which saves time on every call.
        request = httpx2.Request(
            method,
            url,
            headers=httpx2.Headers({**self._headers, **headers, **length}, encoding="utf-8"),
            stream=httpx2.ByteStream(body),
        )
        if self._cookies:
            # httpx2 would assume ASCII, which a server's cookie need not be.
            request.headers.encoding = "utf-8"
            self._cookies.set_cookie_header(request)
        send = self._pool.send if self.proved_concurrent.is_set() else self._send_testing_concurrency
        response = await send(request)
        response.request = request
        if "set-cookie" in response.headers:
            self._cookies.extract_cookies(response)
        if response.is_success:
            return response
        content = b""
        async with aclosing(response):
            with trio.move_on_after(_WAIT_FOR_EXPLANATION):
                content = await read_whole(response)
        response.headers.pop("content-encoding", None)
        return httpx2.Response(
            response.status_code, headers=response.headers, content=content, request=request
        )

    async def _send_testing_concurrency(self, request: httpx2.Request) -> httpx2.Response:
        """Send on a connection that is not kept, as a test if one is due.

        A single-threaded server, such as Python's `HTTPServer`, serves one connection until that closes. An
        idle keep-alive connection or a stream of notices would block every other request. So Narya holds
        neither until the server has answered a request while an earlier, silent connection was open.
        """
        request.headers["connection"] = "close"
        if trio.current_time() < self._next_test:
            return await self._pool.send(request)
        self._next_test = trio.current_time() + next(self._pauses, _LAST_PAUSE)
        seconds = min(_SHORTEST_TEST + 2 * (self._answer_time or 0), _LONGEST_TEST)
        with ungrouped():
            async with trio.open_nursery() as nursery:
                closes_at = await nursery.start(_hold_silent_connection, request.url, seconds)
                response = await self._pool.send(request)
                late_by = trio.current_time() - closes_at
                nursery.cancel_scope.cancel()
        if late_by < 0:
            self.proved_concurrent.set()
        else:
            self._answer_time = min(late_by, self._answer_time or inf)
        return response


async def read_whole(response: httpx2.Response) -> bytes:
    """The size limit counts bytes after decompression."""
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limits.MESSAGE_BYTES:
            raise Fault(limits.MESSAGE_TOO_LARGE)
    return bytes(body)


def _redirect_to_follow(response: httpx2.Response) -> httpx2.URL | None:
    """A redirect is followed only if it keeps the method, and stays on the origin or moves to https://."""
    url = response.request.url
    keeps_method = response.request.method == "GET" or response.status_code in (307, 308)
    if response.has_redirect_location and keeps_method:
        with suppress(httpx2.InvalidURL, ValueError):
            target = url.join(response.headers["location"])
            schemes = (url.scheme,) if url.port else (url.scheme, "https")
            if target.scheme in schemes and target.netloc == url.netloc:
                return target.copy_with(userinfo=url.userinfo)
    return None


async def _hold_silent_connection(
    url: httpx2.URL, seconds: float, task_status: trio.TaskStatus[float]
) -> None:
    stream = None
    # If the server cannot be reached, the request itself will report why.
    with suppress(OSError, UnicodeError), trio.move_on_after(_LONGEST_TEST):
        stream = await trio.open_tcp_stream(url.raw_host.decode(), port_of(url))
    closes_at = trio.current_time() + (seconds if stream else 0)
    task_status.started(closes_at)
    if stream:
        async with stream:
            await trio.sleep_until(closes_at)
