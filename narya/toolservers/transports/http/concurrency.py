"""Finding out whether a server serves several connections at once.

A single-threaded server, such as Python's `HTTPServer`, serves one connection until that closes. An idle
keep-alive connection or a stream of notices would block every other request. So Narya holds neither until the
server has answered a request while an earlier, silent connection was open.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from math import inf

import httpx2
import trio

from narya._util.tasks import ungrouped
from narya.wire.http_defaults import port_of

Send = Callable[[httpx2.Request], Awaitable[httpx2.Response]]

_SHORTEST_TEST = 0.2
_LONGEST_TEST = 1.5
# A server that is only slow may fail a test. So the whole handshake is tested, and a later request at times.
_PAUSES = (0, 0, 2, 20, 200)
_LAST_PAUSE = 2000


class Concurrency:
    def __init__(self) -> None:
        self.proved = trio.Event()
        self._pauses = iter(_PAUSES)
        self._next_test = -inf
        # The least time that the server has needed for an answer once nothing was in its way.
        self._answer_time: float | None = None

    async def send_unproved(self, send: Send, request: httpx2.Request) -> httpx2.Response:
        """Send on a connection that is not kept, as a test if one is due."""
        request.headers["connection"] = "close"
        if trio.current_time() < self._next_test:
            return await send(request)
        self._next_test = trio.current_time() + next(self._pauses, _LAST_PAUSE)
        seconds = min(_SHORTEST_TEST + 2 * (self._answer_time or 0), _LONGEST_TEST)
        with ungrouped():
            async with trio.open_nursery() as nursery:
                closes_at = await nursery.start(_hold_silent_connection, request.url, seconds)
                response = await send(request)
                late_by = trio.current_time() - closes_at
                nursery.cancel_scope.cancel()
        if late_by < 0:
            self.proved.set()
        else:
            self._answer_time = min(late_by, self._answer_time or inf)
        return response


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
