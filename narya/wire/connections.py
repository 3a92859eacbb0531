"""HTTP/1.1 connections, for httpx2's requests and responses.

httpx2's own transport takes 0.32 ms of CPU for a small request, mostly in locks and timeouts that are not
needed here, and more with each open connection. A direct one takes half of that, with the same parser.
"""

from collections import defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.request import getproxies, proxy_bypass

import h11
import httpx2
import trio

from narya.wire.http_defaults import CONNECT_TIMEOUT, client_options, port_of, tls_context
from narya.wire.lines import READ_BYTES

_HEAD_BYTES = 100 * 1024


def may_use_proxy(url: httpx2.URL) -> bool:
    # On the default port, an http:// address may redirect to https://.
    schemes = {"all", url.scheme, url.scheme if url.port else "https"}
    return bool(schemes & getproxies().keys()) and not proxy_bypass(url.netloc.decode())


def cause_of(error: Exception) -> str:
    """The words of the first error in the chain, since those that wrap it often have none."""
    cause: BaseException = error
    while isinstance(deeper := _reason_for(cause), Exception):
        cause = deeper.exceptions[0] if isinstance(deeper, ExceptionGroup) else deeper
    return "connection refused" if isinstance(cause, ConnectionRefusedError) else str(cause) or str(error)


def _reason_for(error: BaseException) -> BaseException | None:
    # httpcore2 suppresses the context that we need. Ours is suppressed only where it may hold a secret.
    is_hidden = error.__suppress_context__ and isinstance(error, httpx2.RequestError)
    return error.__cause__ or (None if is_hidden else error.__context__)


class ProxyPool:
    """Only httpx2's client, and not its transport, reads the proxy variables."""

    def __init__(self, keep_alive: float) -> None:
        limits = httpx2.Limits(max_connections=None, keepalive_expiry=keep_alive)
        timeout = httpx2.Timeout(None, connect=CONNECT_TIMEOUT)
        self._client = httpx2.AsyncClient(timeout=timeout, limits=limits, **client_options())

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        return await self._client.send(request, stream=True)

    async def aclose(self) -> None:
        await self._client.aclose()


class DirectPool:
    """For requests whose body is in memory. Closing a response never waits."""

    def __init__(self, keep_alive: float) -> None:
        self._keep_alive = keep_alive
        # Idle connections by origin, oldest first.
        self._idle = defaultdict[tuple[str, bytes], deque[_Connection]](deque)

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        idle = self._idle[request.url.scheme, request.url.netloc]
        connection = _take(idle, self._keep_alive) or await _connect(request.url, idle)
        try:
            head = await connection.exchange(request)
        except BaseException:
            connection.socket.close()
            raise
        return httpx2.Response(head.status_code, headers=head.headers.raw_items(), stream=connection)

    async def aclose(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().socket.close()


class _Connection(httpx2.AsyncByteStream):
    """One connection, which also serves as the body of its current response."""

    def __init__(self, tcp: trio.SocketStream, stream: trio.abc.Stream, idle: "deque[_Connection]") -> None:
        self.socket, self._stream, self._idle = tcp.socket, stream, idle
        self.idle_since = 0.0
        self._http = h11.Connection(h11.CLIENT, _HEAD_BYTES)

    async def exchange(self, request: httpx2.Request) -> h11.Response:
        assert isinstance(request.stream, httpx2.ByteStream)
        try:
            head = h11.Request(
                method=request.method, target=request.url.raw_path, headers=request.headers.raw
            )
        except h11.LocalProtocolError:
            # h11's message quotes the header, which may be a secret.
            raise httpx2.LocalProtocolError("a header is not valid in HTTP") from None
        events = (head, *map(h11.Data, request.stream), h11.EndOfMessage())
        # A server may refuse a large request and stop reading it. Its answer is still worth having.
        with suppress(trio.BrokenResourceError):
            await self._stream.send_all(b"".join([self._http.send(event) or b"" for event in events]))
        while not isinstance(event := await self._next_event(), h11.Response):
            pass
        return event

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._next_event(), h11.Data):
            yield bytes(event.data)

    async def aclose(self) -> None:
        http = self._http
        if http.our_state is h11.DONE and http.their_state is h11.DONE and http.trailing_data == (b"", False):
            http.start_next_cycle()
            self.idle_since = trio.current_time()
            self._idle.append(self)
        else:
            self.socket.close()

    async def _next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                data = await self._stream.receive_some(READ_BYTES)
                if not data and self._http.their_state is h11.SEND_RESPONSE:
                    raise httpx2.RemoteProtocolError("the server disconnected without a response")
                self._http.receive_data(bytes(data))
        except h11.RemoteProtocolError as error:
            raise httpx2.RemoteProtocolError(str(error)) from error
        except trio.BrokenResourceError as error:
            raise httpx2.ReadError(str(error)) from error
        return event


class _UnderTls(trio.abc.Stream):
    """Hides a failed write, after which `SSLStream` would refuse to read the answer. A read still fails."""

    def __init__(self, tcp: trio.SocketStream) -> None:
        self._tcp = tcp

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        with suppress(trio.BrokenResourceError):
            await self._tcp.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._tcp.wait_send_all_might_not_block()

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        return await self._tcp.receive_some(max_bytes)

    async def aclose(self) -> None:
        await self._tcp.aclose()


def _take(idle: deque[_Connection], keep_alive: float) -> _Connection | None:
    while idle and idle[0].idle_since + keep_alive < trio.current_time():
        idle.popleft().socket.close()
    # An idle connection is readable only if the server has closed it.
    while idle and idle[-1].socket.is_readable():
        idle.pop().socket.close()
    return idle.pop() if idle else None


async def _connect(url: httpx2.URL, idle: deque[_Connection]) -> _Connection:
    host = url.raw_host.decode()
    try:
        with trio.fail_after(CONNECT_TIMEOUT):
            tcp = await trio.open_tcp_stream(host, port_of(url))
            if url.scheme == "http":
                return _Connection(tcp, tcp, idle)
            try:
                name = host.removesuffix(".")
                tls = trio.SSLStream(
                    _UnderTls(tcp), tls_context(), server_hostname=name, https_compatible=True
                )
                await tls.do_handshake()
            except BaseException:
                tcp.socket.close()
                raise
            return _Connection(tcp, tls, idle)
    except trio.TooSlowError:
        raise httpx2.ConnectTimeout(f"no connection within {CONNECT_TIMEOUT} s") from None
    except (OSError, UnicodeError, trio.BrokenResourceError) as error:
        raise httpx2.ConnectError(str(error)) from error
