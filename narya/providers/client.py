"""The HTTP of every wire. It follows no redirect, so a key reaches only its own provider."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import lru_cache
from typing import Any

import httpx2
import msgspec
import trio

from narya.providers.endpoint import Endpoint
from narya.providers.event_stream import EventStream, not_a_stream
from narya.providers.failures import AttemptError, describe_page, from_response
from narya.providers.reply import DeltaKind
from narya.providers.wires.reader import Reader
from narya.wire.connections import DirectPool, ProxyPool, cause_of, may_use_proxy
from narya.wire.http_defaults import USER_AGENT, login_header, tls_context

# Seconds of silence. A server on this machine may read a long prompt for many minutes before it says a word.
_TIMEOUT, _SELF_HOSTED_TIMEOUT = 300, 900
# A stream of nothing but keep-alives counts as silent after this many timeouts.
_KEEP_ALIVE_TIMEOUTS = 4
# After a reply's last event, the response is read to its end only so that the connection can be used again.
_END_SECONDS = 0.25
_ERROR_BYTES = 64 * 1024
_LIST_BYTES = 16 * 1024 * 1024
_KEEP_ALIVE = 60

_parsed_url = lru_cache(64)(httpx2.URL)


class Client:
    """Every failure is an `AttemptError`."""

    def __init__(self) -> None:
        self._pools: dict[tuple[str, bytes], DirectPool | ProxyPool] = {}

    async def stream(
        self,
        endpoint: Endpoint,
        path: str,
        headers: Mapping[str, str],
        body: bytes,
        reader: Reader,
        on_delta: Callable[[DeltaKind, str], Awaitable[None]],
    ) -> None:
        """Post a request, and give its events to `reader`."""
        timeout = endpoint.config.timeout or (_SELF_HOSTED_TIMEOUT if endpoint.is_self_hosted else _TIMEOUT)
        events = EventStream()

        async def read(data: list[bytes]) -> None:
            reader.read(data)
            for kind, text in reader.take_deltas():
                await on_delta(kind, text)

        progress_at, characters = trio.current_time(), 0
        with trio.move_on_after(timeout) as silence:
            async with self._open(endpoint, endpoint.url_of(path), body, headers) as response:
                chunks = response.aiter_raw()
                try:
                    async for chunk in chunks:
                        if reader.is_over:
                            continue
                        await read(events.feed(chunk))
                        now = trio.current_time()
                        if reader.characters > characters:
                            progress_at, characters = now, reader.characters
                        if not reader.is_over:
                            silence.deadline = min(
                                now + timeout, progress_at + _KEEP_ALIVE_TIMEOUTS * timeout
                            )
                        elif response.headers.get("server") == "llama.cpp":
                            break  # It often drops a connection that is used again.
                        else:
                            silence.deadline = now + _END_SECONDS
                    else:
                        await read(last := events.finish())
                        if last and events.is_plain_json and reader.stop is None:
                            raise not_a_stream(last[0])
                except httpx2.TransportError:
                    if not reader.is_over:
                        raise
                finally:
                    await chunks.aclose()
        if silence.cancelled_caught and reader.stop is None:
            raise AttemptError(f"it said nothing for {timeout:g} s", is_passing=True)

    async def fetch(self, endpoint: Endpoint, url: str, body: bytes | None = None) -> Any:
        """The JSON at a URL. The caller bounds the time."""
        async with self._open(endpoint, url, body, {}) as response:
            content = await _read(response, _LIST_BYTES)
        try:
            return msgspec.json.decode(content)
        except (ValueError, RecursionError):
            start = content[:_ERROR_BYTES].decode(errors="replace").lstrip()
            cause = describe_page(start) if start.startswith("<") else "its answer is not JSON, or too long"
            raise AttemptError(cause) from None

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    @asynccontextmanager
    async def _open(
        self, endpoint: Endpoint, url: str, body: bytes | None, headers: Mapping[str, str]
    ) -> AsyncIterator[httpx2.Response]:
        with _as_attempt_errors(endpoint):
            method, target = "GET" if body is None else "POST", _parsed_url(url)
            headers = _headers(endpoint, headers) | login_header(target)
            request = httpx2.Request(method, target, headers=headers, content=body)
            response = await self._pool(endpoint, target).send(request)
            try:
                if response.status_code >= 300:
                    content = await _read(response, _ERROR_BYTES)
                    raise from_response(response.status_code, response.headers, content)
                yield response
            finally:
                with trio.move_on_after(_END_SECONDS, shield=True):
                    await response.aclose()

    def _pool(self, endpoint: Endpoint, url: httpx2.URL) -> DirectPool | ProxyPool:
        """Loopback goes through no proxy, and without TLS it needs no certificates loaded."""
        if (origin := (url.scheme, url.netloc)) not in self._pools:
            try:
                if url.scheme == "https":
                    tls_context()
                is_direct = endpoint.is_local or not may_use_proxy(url)
                self._pools[origin] = DirectPool(_KEEP_ALIVE) if is_direct else ProxyPool(_KEEP_ALIVE)
            except (ImportError, OSError, ValueError) as error:
                raise AttemptError(f"the host's proxy or certificates cannot be used: {error}") from None
        return self._pools[origin]


def _headers(endpoint: Endpoint, of_request: Mapping[str, str]) -> dict[str, str]:
    headers = {**USER_AGENT, "content-type": "application/json", "accept-encoding": "identity"}
    if endpoint.api == "anthropic":
        headers["anthropic-version"] = "2023-06-01"
    if endpoint.key:
        name = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}.get(endpoint.api)
        headers[name or "authorization"] = endpoint.key if name else f"Bearer {endpoint.key}"
    headers |= {name.lower(): value for name, value in endpoint.headers}
    for name, value in of_request.items():
        headers[name] = f"{headers[name]},{value}" if name in headers else value
    return headers


async def _read(response: httpx2.Response, most: int) -> bytes:
    content, chunks = bytearray(), response.aiter_raw()
    try:
        async for chunk in chunks:
            content += chunk
            if len(content) > most:
                break
    finally:
        await chunks.aclose()
    return bytes(content[:most])


@contextmanager
def _as_attempt_errors(endpoint: Endpoint) -> Iterator[None]:
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        cause = cause_of(error) or "the connection timed out"
        is_passing = "certificate" not in cause.lower()
        raise AttemptError(f"cannot connect to {endpoint.url}: {cause}", is_passing=is_passing) from None
    except (httpx2.InvalidURL, httpx2.LocalProtocolError, UnicodeError) as error:
        raise AttemptError(f"its url or headers cannot be used: {error}") from None
    except httpx2.TransportError as error:
        cause = f": {error}" if str(error) else ""
        raise AttemptError(f"the connection broke{cause}", is_passing=True, kinds="disconnected") from None
