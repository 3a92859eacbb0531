"""The program that runs a workflow's code, and the `flow` that the code is given.

It imports nothing of Narya's, so that it starts quickly. Its argument is the descriptor of its socket.
"""

import json
import os
import re
import resource
import shlex
import signal
import socket
import sys
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import cache
from hashlib import blake2b
from threading import Thread
from types import ModuleType
from typing import Any, BinaryIO, NoReturn

import trio

_CHECK_SECONDS = 5
_SPARE_BYTES = 4 * 1024 * 1024
_FENCED = re.compile(r"^```\w*\n(.*)\n```", re.DOTALL | re.MULTILINE)
_SURROGATE = re.compile("[\ud800-\udfff]")
# The index in each `map` that the running code is inside.
_PLACE = ContextVar[tuple[int, ...]]("place", default=())


class StepError(Exception):
    """A step failed. `stdout` is what a command had printed."""

    def __init__(self, message: str, key: str, stdout: str) -> None:
        super().__init__(message)
        self.key, self.stdout = key, stdout


class Flow:
    Error = StepError

    def __init__(self, connection: socket.socket, setup: dict[str, Any]) -> None:
        self._connection, self._setup = connection, setup
        self._occurrences, self._room = Counter[str](), trio.Semaphore(setup["most_open"])
        self._waiting: dict[str, tuple[trio.MemorySendChannel[Any], Any]] = {}
        self._first_line = 1
        # This is freed when memory has run out, so that there is room to say so.
        self._spare = [bytes(_SPARE_BYTES)]

    async def agent(self, prompt: str, *, agent: str | None = None, schema: Any = None) -> Any:
        """A subagent's last reply: its text, or with `schema` its value."""
        _expect(str, prompt=prompt, agent=agent or "")
        validator = None if schema is None else _validator(json.dumps(schema))
        reply = await self._step(validator, type="agent", prompt=prompt, agent=agent, schema=schema)
        return reply if schema is None else _value_of(reply)

    async def bash(
        self,
        command: str,
        *,
        timeout: int = 120,  # noqa: ASYNC109
        network: bool = False,
        unsandboxed: bool = False,
    ) -> Any:
        """A command's standard output."""
        _expect(str, command=command)
        _expect(int, timeout=timeout, network=network, unsandboxed=unsandboxed)
        if _SURROGATE.search(command):
            raise ValueError("the command has bytes that are not UTF-8: put them through flow.quote")
        options = {"timeout": timeout, "network": bool(network), "unsandboxed": bool(unsandboxed)}
        return await self._step(None, type="bash", command=command, options=options)

    async def tool(self, server: str, tool: str, arguments: dict[str, Any] | None = None) -> Any:
        """An MCP tool's whole result."""
        _expect(str, server=server, tool=tool)
        _expect(dict, arguments=arguments or {})
        return await self._step(None, type="tool", server=server, tool=tool, arguments=arguments or {})

    async def map(self, function: Callable[[Any], Awaitable[Any]], items: Iterable[Any]) -> list[Any]:
        """The results in the items' order. If some fail, the rest finish, and the first failure is raised."""
        items = list(items)
        if len(items) > self._setup["most_steps"]:
            raise ValueError(f"a run has at most {self._setup['most_steps']:,} steps")
        results: list[Any] = [None] * len(items)
        failures: dict[int, Exception] = {}

        async def run_one(index: int, item: object) -> None:
            _PLACE.set((*_PLACE.get(), index))
            try:
                results[index] = await function(item)
            except MemoryError as error:
                self._fail(error)
            except Exception as error:
                failures[index] = error

        async with trio.open_nursery() as nursery:
            for index, item in enumerate(items):
                nursery.start_soon(run_one, index, item)
        if failures:
            first = failures.pop(min(failures))
            vars(first).setdefault("_beside", []).extend(failures.values())
            raise first
        return results

    @staticmethod
    def quote(text: object) -> str:
        """As one word of a command, even if it came from bytes that are not UTF-8."""
        if _SURROGATE.search(word := str(text)):
            return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"
        return shlex.quote(word)

    async def _step(self, validator: Any, **content: Any) -> Any:
        identity = _digest([_PLACE.get(), content])
        self._occurrences[identity] += 1
        key = _digest([identity, self._occurrences[identity]])
        line = self._line(key=key, **content)
        await self._room.acquire()
        sender, receiver = trio.open_memory_channel[Any](1)
        self._waiting[key] = sender, validator
        self._connection.sendall(line)
        outcome = await receiver.receive()
        if "error" in outcome:
            raise StepError(outcome["error"], key, outcome["stdout"])
        return outcome["value"]

    def _line(self, **message: Any) -> bytes:
        text = json.dumps(message, ensure_ascii=False, allow_nan=False)
        line = _SURROGATE.sub("\ufffd", text).encode() + b"\n"
        if len(line) > self._setup["most_bytes"]:
            raise ValueError(f"a step or a result is over the limit of {self._setup['most_bytes'] >> 20} MiB")
        return line

    def _receive(self, message: dict[str, Any]) -> None:
        key = message["key"]
        if "check" in message:
            problem = _problem(self._waiting[key][1], message["check"])
            self._connection.sendall(self._line(type="checked", key=key, problem=problem))
        else:
            self._waiting.pop(key)[0].send_nowait(message)
            self._room.release()

    def _listen(self, lines: BinaryIO, token: trio.lowlevel.TrioToken) -> None:
        """In a thread, so that the host's end is noticed even while the workflow computes."""
        try:
            for line in lines:
                token.run_sync_soon(self._receive, json.loads(line))
        except MemoryError:
            self._spare.clear()
            print(f"It is {_over_memory_limit()}.", file=sys.stderr)
        finally:
            os._exit(1)

    async def _main(self, lines: BinaryIO) -> None:
        Thread(target=self._listen, args=(lines, trio.lowlevel.current_trio_token()), daemon=True).start()
        path = self._setup["path"]
        try:
            module = sys.modules["workflow"] = ModuleType("workflow")
            module.__file__ = path
            exec(compile(self._setup["source"], path, "exec"), vars(module))
            self._first_line = module.run.__code__.co_firstlineno
            self._end(type="returned", value=await module.run(self, **self._setup["inputs"]))
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> NoReturn:
        self._spare.clear()
        keys = [each.key for each in _causes(error) if isinstance(each, StepError)]
        self._end(type="raised", message=_described(error, self._setup["path"], self._first_line), keys=keys)

    def _end(self, **message: Any) -> NoReturn:
        self._connection.sendall(self._line(**message))
        os._exit(0)


def _expect(kind: type, **values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be {kind.__name__}, not {type(value).__name__}")


def _digest(value: object) -> str:
    return blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=16).hexdigest()


@cache
def _validator(text: str) -> Any:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    schema = json.loads(text)
    kind = validators.validator_for(schema, Draft202012Validator)
    kind.check_schema(schema)
    # With a registry of its own, it fetches no remote reference.
    return kind(schema, registry=Registry())


def _value_of(reply: str) -> Any:
    def refuse(word: str) -> None:
        raise ValueError(f"{word} is not JSON")

    fenced = _FENCED.search(reply)
    return json.loads(fenced[1] if fenced else reply, parse_constant=refuse)


def _problem(validator: Any, reply: str) -> str | None:
    def give_up(*_: object) -> None:
        raise TimeoutError(f"the check took over {_CHECK_SECONDS} s")

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _CHECK_SECONDS)
    try:
        error = next(validator.iter_errors(_value_of(reply)), None)
        return error and f"at {error.json_path[:200]}, {error.message[-500:]}"
    except Exception as failure:
        return f"{type(failure).__name__}: {str(failure)[:500]}"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _causes(error: BaseException) -> Iterator[BaseException]:
    left: list[BaseException | None] = [error]
    seen = set()
    while left:
        if (each := left.pop()) is not None and id(each) not in seen:
            seen.add(id(each))
            yield each
            left += [each.__cause__, each.__context__, *vars(each).get("_beside", ())]
            left += each.exceptions if isinstance(each, BaseExceptionGroup) else ()


def _described(error: BaseException, path: str, line: int) -> str:
    """With the innermost line of the workflow's own, or else `line`."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    for frame, number in traceback.walk_tb(error.__traceback__):
        line = number if frame.f_code.co_filename == path else line
    if isinstance(error, SyntaxError) and error.filename == path:
        line = error.lineno or line
    if isinstance(error, MemoryError):
        return f"{path}, line {line}: the workflow is {_over_memory_limit()}"
    kind = "" if isinstance(error, StepError) else f"{type(error).__name__}: "
    return f"{path}, line {line}: {kind}{str(error)[:3000]}"


def _limit_memory(most: int) -> None:
    """Not the address space, of which threads reserve far more than they use. A lower limit stays."""
    inherited, _ = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux" and (inherited == resource.RLIM_INFINITY or inherited > most):
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def _over_memory_limit() -> str:
    return f"over the limit of {resource.getrlimit(resource.RLIMIT_DATA)[0] >> 20:,} MiB of memory"


if __name__ == "__main__":
    host = socket.socket(fileno=int(sys.argv[1]))
    host.set_inheritable(False)
    from_host = host.makefile("rb")
    setup = json.loads(from_host.readline())
    _limit_memory(setup["most_memory"])
    trio.run(Flow(host, setup)._main, from_host)
