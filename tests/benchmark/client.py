"""The one MCP client. Its clock stops when a reply's last byte arrives, before decoding and checking."""

from itertools import count
from time import perf_counter
from typing import Any, NamedTuple

from msgspec.json import decode, encode

from narya.wire.protocol import META_CAPABILITIES, META_CLIENT, META_REVISION
from tests.benchmark.fronts import ContenderError, Http

OLDER, NEWER = "2025-11-25", "2026-07-28"
_CLIENT = {"name": "benchmark", "version": "1"}


def check(holds, detail):
    if not holds:
        raise ContenderError("wrong reply", detail)


class Work(NamedTuple):
    """A call of a sample's tool, and the text or the structured content that must come back."""

    tool: str
    arguments: dict
    expected: Any

    def check(self, result):
        if result.get("isError"):
            raise ContenderError("refused", result["content"])
        is_text = isinstance(self.expected, str)
        got = result["content"][0]["text"] if is_text else result.get("structuredContent")
        check(got == self.expected, f"{self.tool} gave another result")


def text(size):
    words = ("The quick brown fox jumps over the lazy dog. " * (size // 45 + 1))[:size]
    return Work("echo", {"text": words}, words)


def objects(size):
    rows = {"rows": [{"id": 100_000 + index, "name": "row", "ok": True} for index in range(size // 37)]}
    return Work("mirror", rows, rows)


SMALL = text(100)


class Session:
    def __init__(self, front, era=OLDER):
        self._front, self._era, self._ids = front, era, count(1)
        self._meta = {}
        if era == NEWER:
            self._meta = {"_meta": {META_REVISION: era, META_CLIENT: _CLIENT, META_CAPABILITIES: {}}}

    def greet(self):
        if self._era == OLDER:
            _, hello = self.ask("initialize", protocolVersion=OLDER, capabilities={}, clientInfo=_CLIENT)
            if isinstance(self._front, Http):
                self._front.headers["MCP-Protocol-Version"] = hello["protocolVersion"]
            self._front.send(encode({"jsonrpc": "2.0", "method": "notifications/initialized"}))
        return self

    def post(self, method, **params):
        """Returns the request's id, and when it was sent."""
        number = next(self._ids)
        message = encode({"jsonrpc": "2.0", "id": number, "method": method, "params": params | self._meta})
        began = perf_counter()
        self._front.send(message)
        return number, began

    def reply(self):
        """The next reply's id, when it arrived, and its result."""
        while True:
            raw = self._front.receive()
            arrived = perf_counter()
            message = decode(raw)
            if "error" in message:
                raise ContenderError("refused", message["error"])
            if "result" in message:
                return message["id"], arrived, message["result"]

    def ask(self, method, **params):
        """The milliseconds that a request took, and its result."""
        taken, (result,) = ask_all([self], method, **params)
        return taken, result

    def call(self, name, work):
        taken, result = self.ask("tools/call", name=name, arguments=work.arguments)
        work.check(result)
        return taken

    def calls_per_second(self, name, work, in_flight, seconds):
        began, waiting, done = perf_counter(), set(), 0
        while (is_feeding := perf_counter() - began < seconds) or waiting:
            while is_feeding and len(waiting) < in_flight:
                waiting.add(self.post("tools/call", name=name, arguments=work.arguments)[0])
            number, _, result = self.reply()
            check(number in waiting, "a reply to no request")
            waiting.remove(number)
            work.check(result)
            done += 1
        return done / (perf_counter() - began)


def ask_all(sessions, method, **params):
    """Ask several sessions at once. Returns the milliseconds until the last reply, and the results."""
    numbers, sent = zip(*(session.post(method, **params) for session in sessions), strict=True)
    answered, arrived, results = zip(*(session.reply() for session in sessions), strict=True)
    check(answered == numbers, "a reply to another request")
    return (arrived[-1] - sent[0]) * 1000, results
