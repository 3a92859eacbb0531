"""A host's single-server endpoint on a loopback port, with our test server behind it."""

import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

import trio

from tests.conformance.suite import ROOT
from tests.support import ready_host


@contextmanager
def subject_entry(revision, transport):
    """The config entry of a test server that speaks only this revision."""
    arguments = ["-m", "tests.conformance.subject", "--revisions", revision, "--transport", transport]
    if transport == "stdio":
        yield {"command": sys.executable, "args": arguments, "cwd": str(ROOT)}
        return
    command = [sys.executable, *arguments, "--controlled", "--replies", "sse"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield {"url": process.stdout.readline().decode().strip()}
        finally:
            process.kill()


async def forward(socket_path, outside):
    async def copy(source, target):
        with suppress(trio.BrokenResourceError):
            async for data in source:
                await target.send_all(data)
        nursery.cancel_scope.cancel()

    async with await trio.open_unix_socket(socket_path) as inside, trio.open_nursery() as nursery:
        nursery.start_soon(copy, outside, inside)
        nursery.start_soon(copy, inside, outside)


@asynccontextmanager
async def endpoint_url(revision, transport):
    with subject_entry(revision, transport) as entry:
        async with ready_host({"subject": entry}) as host, trio.open_nursery() as nursery:
            serve = partial(trio.serve_tcp, partial(forward, host.home.socket), 0, host="127.0.0.1")
            (listener,) = await nursery.start(serve)
            yield f"http://127.0.0.1:{listener.socket.getsockname()[1]}/v1/tool-servers/subject/mcp"
            nursery.cancel_scope.cancel()
