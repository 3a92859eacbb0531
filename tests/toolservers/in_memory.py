"""A supervisor whose server is in memory, so that it can run on the virtual clock."""

import json
import logging
from contextlib import asynccontextmanager
from math import inf

import trio

from narya._util.masking import Secrets
from narya._util.tasks import Tasks
from narya.config.types import ServerConfig, StdioTarget, Timing
from narya.home import Home
from narya.toolservers.supervision.connector import Connector
from narya.toolservers.supervision.context import HostContext
from narya.toolservers.supervision.launch import Launch
from narya.toolservers.supervision.supervisor import Supervisor
from narya.wire.codec import decode_messages

RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
    "ping": {},
    "tools/list": {"tools": [{"name": "work", "inputSchema": {"type": "object"}}]},
}


class Server:
    """What its processes do. A call takes `seconds`, and a cancelled one is never answered."""

    def __init__(self, *, serial=False, start_delay=0, fault=None):
        self.serial, self.start_delay, self.fault = serial, start_delay, fault
        self.processes = []
        self.requests = []

    def times(self, method):
        return [time for time, sent in self.requests if sent == method]

    def freeze(self):
        self.processes[-1].running = trio.Event()

    def thaw(self):
        self.processes[-1].running.set()


class Process:
    kind, pid = "stdio", None

    def __init__(self, server):
        self.server, self.started_at = server, trio.current_time()
        self.running = trio.Event()
        self.running.set()
        self._cancelled = set()
        self._input, self._unread = trio.open_memory_channel(inf)

    def send(self, message):
        message = json.loads(message)
        self.server.requests.append((trio.current_time(), message["method"]))
        if message["method"] == "notifications/cancelled":
            self._cancelled.add(message["params"]["requestId"])
        elif "id" in message:
            self._input.send_nowait(message)

    def admit(self, tools):
        return tools

    async def run(self, connection):
        self.connection = connection
        await trio.sleep(self.server.start_delay)
        async with trio.open_nursery() as nursery:
            async for request in self._unread:
                await self.running.wait()
                if self.server.serial:
                    await self._answer(request)
                else:
                    nursery.start_soon(self._answer, request)

    async def _answer(self, request):
        method, request_id = request["method"], request["id"]
        if self.server.fault:
            self.connection.fail(request_id, self.server.fault)
        elif method == "tools/call":
            await self._work(request_id, **request["params"])
        elif method in RESULTS:
            self._write(id=request_id, result=RESULTS[method])
        else:
            self._write(id=request_id, error={"code": -32601, "message": "Method not found"})

    async def _work(self, request_id, seconds, progress_every, _meta):
        with trio.move_on_after(seconds):
            while True:
                await trio.sleep(progress_every or inf)
                self._write(method="notifications/progress", params=_meta)
        if request_id not in self._cancelled:
            self._write(id=request_id, result={})

    def _write(self, **fields):
        self.connection.receive(*decode_messages(json.dumps({"jsonrpc": "2.0", **fields}).encode()))


class MemoryConnector(Connector):
    async def _transport(self, route):
        self.server.processes.append(Process(self.server))
        return self.server.processes[-1]


class Call:
    """Submitted as it is made. `outcome` is "result" or a problem's name, `took` seconds later."""

    method, label = "tools/call", "work"

    def __init__(self, supervisor, seconds=0, progress_every=None):
        self._params = {"seconds": seconds, "progress_every": progress_every}
        self.timeout, self.asker = supervisor.config.timing.call_timeout, None
        self._began, self._ended = trio.current_time(), trio.Event()
        self.outcome = None
        supervisor.calls.submit(self)

    async def end(self):
        await self._ended.wait()
        return self.outcome, round(self.took, 3)

    def params_for(self, session):
        return self._params, {}

    def on_sent(self):
        pass

    def refuse_old_questions(self):
        pass

    def on_progress(self, params):
        pass

    def on_reply(self, reply):
        self._finish("result")

    def on_failure(self, error):
        self.message = error.message
        self._finish(error.problem.name)

    def _finish(self, outcome):
        assert self.outcome is None
        self.outcome, self.took = outcome, trio.current_time() - self._began
        self._ended.set()


@asynccontextmanager
async def supervised(home, server, target=None, **timing):
    """A supervisor that has run for an instant. `history` has the time of each snapshot that it published."""
    log = logging.Logger("test")
    host = HostContext(
        home=Home(home),
        environment={},
        secrets=Secrets(),
        tasks=Tasks(None, log),
        reaper=None,
        sign_ins=None,
    )
    config = ServerConfig(
        name="memory", target=target or StdioTarget(command="none"), timing=Timing(**timing)
    )
    launch = Launch(target=config.target)
    connector = MemoryConnector(launch, config.timing.connect_timeout, host, None)
    connector.server, history = server, []
    supervisor = Supervisor(
        config, launch, host, lambda _, after: history.append((trio.current_time(), after))
    )
    supervisor.connector = connector
    supervisor.history = history
    async with trio.open_nursery() as nursery:
        nursery.start_soon(supervisor.run)
        await trio.sleep(0.001)
        with trio.fail_after(100_000):
            yield supervisor
        nursery.cancel_scope.cancel()
