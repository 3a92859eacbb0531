"""The stdio transport. It is our own, because supervision needs the pid, the exit code and bounded lines."""

import os
import re
from collections import deque
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import Any

import trio

from narya._util import limits
from narya._util.masking import Secrets
from narya._util.text import one_line
from narya.config.types import StdioTarget
from narya.home.logs import LogFile
from narya.model import TransportKind
from narya.processes.children import NotStartedError, describe_exit, interpreter_folder, open_child
from narya.processes.reaper import Reaper
from narya.toolservers.protocol.connection import Connection, Transport
from narya.toolservers.protocol.faults import Exited, Fault, NotRun
from narya.wire import protocol
from narya.wire.codec import MalformedError, TooDeepError, decode_messages
from narya.wire.lines import LineSplitter, LineTooLongError
from narya.wire.pipes import Writer, read_chunks

# A process's exit, and the end of each of its outputs, are seen in any order.
_DRAIN_WAIT = 0.1
_EXIT_WAIT = 1
_LOG_LINE_BYTES = 64 * 1024
# What runtimes and launchers print after the line that says what went wrong.
_TRAILER = re.compile(
    r"Node\.js v\d|\s++at |\s*+[\]}]?\s*$|\s++\w++: |npm (error|ERR!) A complete log|npm notice|\[narya\]"
)
_NOISE_NOTE = (
    "[narya] Left out the server's warning that it does not know server/discover, which is harmless.\n"
)
_NOISE_BEGINS = re.compile(r"Failed to validate request: \d+ ")
# The lines of a pydantic error, as `logging` prints them, or as Rich does in a column of its own.
_NOISE_GOES_ON = re.compile(
    r"\w+Request\.\S+$|  \S.*\[type=\w+, input_value=|    For further information visit "
    r"| {9,}+(?!(DEBUG|INFO|WARNING|ERROR|CRITICAL) )"
)


class StdioTransport(Transport):
    kind: TransportKind = "stdio"

    def __init__(
        self, command: StdioTarget, common: Mapping[str, str], secrets: Secrets, reaper: Reaper, log: LogFile
    ) -> None:
        self.pid: int | None = None
        self._command, self._common = command, common
        self._secrets, self._reaper, self._log = secrets, reaper, log
        self._writer: Writer | None = None
        self._unsent: list[bytes] = []
        self._unread_replies = 0
        self._stdout = LineSplitter()
        self._stderr = b""
        self._noise = _DiscoveryNoise()
        self._last_lines: deque[str] = deque(maxlen=40)

    def send(self, message: bytes) -> None:
        if self._writer is None:
            self._unsent.append(message)
            return
        # A server that asks and never reads could queue replies without end. Calls have their own limits.
        if self._writer.backlog and protocol.is_reply(message):
            self._unread_replies = min(self._unread_replies, self._writer.backlog) + len(message)
            if self._unread_replies > limits.MESSAGE_BYTES:
                self._connection.close(Fault(limits.REPLIES_UNREAD))
                return
        try:
            self._writer.write_line(message)
        except ConnectionError:
            # During a handshake, the exit that is about to be seen is the better explanation.
            if self._connection.observer:
                raise NotRun("the server closed its input") from None

    async def run(self, connection: Connection) -> None:
        self._connection = connection
        try:
            async with self._open_process() as process:
                self.pid = process.pid
                await self._exchange_messages(process)
        except NotStartedError as error:
            connection.close(NotRun(str(error)))

    def _open_process(self) -> AbstractAsyncContextManager[trio.Process]:
        command, user_home = self._command, self._common.get("HOME") or str(Path.home())

        def expand(text: str) -> str:
            return user_home + text[1:] if text == "~" or text.startswith("~/") else text

        self._secrets.add_named(command.env)
        self._secrets.add_arguments(command.args, command.env)
        for text in self._common.values():
            self._secrets.add_embedded(text)
        environment = {**self._common, **{name: expand(value) for name, value in command.env.items()}}
        program, cwd = expand(command.command), Path(user_home, expand(command.cwd or "~"))
        folders = os.get_exec_path(environment)
        if beside := interpreter_folder(program, cwd, folders):
            # The interpreter that came with the script goes first, unless the entry chose its own PATH.
            environment["PATH"] = os.pathsep.join(
                [*folders, beside] if "PATH" in command.env else [beside, *folders]
            )
        return open_child(program, [*map(expand, command.args)], cwd, environment, self._reaper)

    async def _exchange_messages(self, process: trio.Process) -> None:
        self._writer = Writer(_descriptor(process.stdin))
        self._noise.is_expected = any(b'"server/discover"' in message for message in self._unsent)
        for message in self._unsent:
            self.send(message)
        drained = trio.Semaphore(0)
        ended = trio.CancelScope()

        async def read_replies() -> None:
            await read_chunks(_descriptor(process.stdout), self._on_stdout)
            self._on_stdout(b"\n")
            ended.relative_deadline = _EXIT_WAIT
            drained.release()

        async def read_log() -> None:
            await read_chunks(_descriptor(process.stderr), self._on_stderr)
            drained.release()

        async with trio.open_nursery() as nursery:
            for task in (self._writer.run, read_replies, read_log):
                nursery.start_soon(task)
            with ended:
                await process.wait()
            with trio.move_on_after(_DRAIN_WAIT):
                await drained.acquire()
                await drained.acquire()
            self._connection.close(Exited(self._why_ended(process.returncode)))
            nursery.cancel_scope.cancel()

    def _on_stdout(self, chunk: bytes) -> None:
        connection = self._connection
        if connection.fault:
            return
        try:
            lines = self._stdout.feed(chunk)
        except LineTooLongError as error:
            self._stdout.flush()
            connection.close(Fault(str(error)))
            return
        noise = []
        for line in lines:
            if not (b"{" in line and self._receive(line)) and line.strip():
                noise.append(b"[stdout] " + line[:_LOG_LINE_BYTES] + b"\n")
        self._record(b"".join(noise).decode(errors="replace"))

    def _receive(self, line: bytes) -> bool:
        """False if the line is not JSON-RPC."""
        connection = self._connection
        try:
            messages = decode_messages(line)
        except TooDeepError as error:
            if error.message and error.message.method is None:
                connection.fail(error.message.id, Fault(str(error)))
            else:
                connection.close(Fault(str(error)))
        except MalformedError:
            self._receive_glued_reply(line)
            return False
        else:
            for message in messages:
                connection.receive(message)
        return True

    def _receive_glued_reply(self, line: bytes) -> None:
        """Text that was printed with no newline ends up in front of the next reply."""
        start = line.find(b'{"')
        with suppress(MalformedError):
            for message in decode_messages(line[start:]) if start > 0 else ():
                if message.method is None:
                    self._connection.receive(message)

    def _on_stderr(self, chunk: bytes) -> None:
        # Only whole lines are logged, since masking would miss a secret that is split between two writes.
        lines, newline, self._stderr = (self._stderr + chunk).rpartition(b"\n")
        if len(self._stderr) > _LOG_LINE_BYTES:
            lines, newline, self._stderr = lines + newline + self._stderr, b"\n", b""
        self._record(self._noise.removed_from((lines + newline).decode(errors="replace")))

    def _record(self, text: str) -> None:
        if text:
            self._log.write(text)
            self._last_lines.extend(text.rsplit("\n", 40)[-41:-1])

    def _why_ended(self, code: int | None) -> str:
        if self._stderr:
            self._on_stderr(b"\n")
        cause = "the server closed its output" if code is None else describe_exit(code)
        if code is not None and code < 0:
            return cause  # Its last output has nothing to do with a signal.
        lines = [line for line in self._last_lines if line.strip()]
        informative = [line for line in lines if not _TRAILER.match(line)] or lines
        return f"{cause}: {one_line(self._secrets.mask(informative[-1]), 300)}" if informative else cause


def _descriptor(stream: Any) -> int:
    return int(stream.fileno())


class _DiscoveryNoise:
    """Version 1 of the Python SDK logs some 94 lines for `server/discover`. They become one."""

    def __init__(self) -> None:
        self.is_expected = False
        self._is_within = False

    def removed_from(self, text: str) -> str:
        """`text` is whole lines."""
        if not (self._is_within or (self.is_expected and _NOISE_BEGINS.search(text))):
            return text
        kept = []
        for line in text.splitlines(keepends=True):
            if self.is_expected and _NOISE_BEGINS.search(line):
                self.is_expected, self._is_within = False, True
                kept.append(_NOISE_NOTE)
            elif not (self._is_within and _NOISE_GOES_ON.match(line)):
                self._is_within = False
                kept.append(line)
        return "".join(kept)
