"""Speaking the protocol on stdin and stdout."""

import asyncio
import os
import signal
import stat
from typing import cast

import acp

from narya.acp.agent import EditorAgent
from narya.errors import NaryaError, Problem
from narya.home import Home

_READ_BUFFER_BYTES = 50 * 1024 * 1024


def serve(home: Home) -> None:
    if not all(stat.S_IFMT(os.fstat(each).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK) for each in (0, 1)):
        message = "This command is for an editor to start, with pipes. In a terminal, use: narya chat"
        raise NaryaError(Problem.INVALID_REQUEST, message)
    # Turns outlive the editor, so a signal leaves nothing to clean up.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    asyncio.run(_serve(home))


async def _serve(home: Home) -> None:
    reader, writer = await acp.stdio_streams(_READ_BUFFER_BYTES)
    # The writer has a descriptor of its own, so a stray print can go to stderr and not into the protocol.
    os.dup2(2, 1)
    await acp.run_agent(cast(acp.Agent, EditorAgent(home, reader.at_eof)), writer, reader)
