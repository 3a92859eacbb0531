import base64
import json
import struct
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import httpx2
import trio

from narya._util.masking import Secrets
from narya.config.providers import read_providers
from narya.model.messages import ImagePart, Message, TextPart, ToolCallPart, ToolResultPart
from narya.providers.client import Client
from narya.providers.model import WIRES
from narya.providers.prompt import Prompt
from narya.providers.quirks import Quirks
from narya.providers.registry import Providers

APIS = list(WIRES)
READ = {
    "name": "read",
    "description": "Read a file.",
    "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}
# With these, nothing is left to look up.
KNOWN = {"context_window": 200_000, "max_output": 8000, "input_price": 1, "output_price": 10}


def message(role, *parts, **fields):
    parts = [TextPart(text=part) if isinstance(part, str) else part for part in parts]
    origin = {"user": "person", "assistant": "model", "tool": "tool"}[role]
    created_at = datetime(2026, 1, 1, tzinfo=UTC)
    return Message(
        id="m",
        lane_id="l",
        turn_id="t",
        role=role,
        origin=origin,
        parts=parts,
        created_at=created_at,
        **fields,
    )


def user(*parts, **fields):
    return message("user", *parts, **fields)


def assistant(*parts, model="other/model"):
    return message("assistant", *parts, model=model)


def call(call_id, name="read", **fields):
    return ToolCallPart(id=call_id, name=name, **{"arguments": {}, **fields})


def result(call_id, text="Done", **fields):
    return message("tool", ToolResultPart(call_id=call_id, name="read", text=text, **fields))


def png(side=10, size=0):
    head = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", side, 1)
    return ImagePart(media_type="image/png", data=base64.b64encode(head + bytes(size + 9)).decode())


def filled(prompt, *messages):
    for each in messages:
        prompt.append(each)
    return prompt


def record(prompt, model, reply):
    """Add a reply, and a result for each of its calls, as the turn loop does."""
    calls = [part for part in reply.parts if part.type == "tool-call"]
    messages = [assistant(*reply.parts, model=model.id), *(result(each.id) for each in reversed(calls))]
    filled(prompt, *messages)
    return messages


def body_of(api, *messages, model="m", quirks=None, effort=None, tools=(READ,), max_output=8000):
    prompt = filled(Prompt(WIRES[api][0], f"p/{model}", "Be brief.", tools, "key", effort), *messages)
    return json.loads(prompt.request(quirks or Quirks()).body(max_output))


def text_of(reply, kind="text"):
    return "".join(part.text for part in reply.parts if part.type == kind)


class Heard:
    def __init__(self):
        self.deltas, self.retries, self.usages = [], [], []
        self.has_delta, self.has_retry = trio.Event(), trio.Event()

    async def on_delta(self, kind, text):
        self.deltas.append((kind, text))
        self.has_delta.set()

    async def on_retry(self, attempt, seconds, cause):
        self.retries.append((attempt, seconds, cause))
        self.deltas.clear()
        self.has_retry.set()

    def on_usage(self, usage):
        self.usages.append(usage)

    def text(self, kind="text"):
        return "".join(text for each, text in self.deltas if each == kind)


@asynccontextmanager
async def open_providers(entries, saved=None, host=None, secrets=None):
    providers = Providers(host or {}, secrets or Secrets())
    providers.configure(read_providers(entries)[0], saved or {})
    try:
        yield providers
    finally:
        await providers.aclose()


@asynccontextmanager
async def open_model(server, api, name="sample", **settings):
    async with open_providers({"p": server.provider(api) | settings}) as providers:
        yield providers.model(f"p/{name}", {})


def sse(*events):
    return b"".join(
        b"data: %b\n\n" % (each if isinstance(each, bytes) else json.dumps(each).encode()) for each in events
    )


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


HELLO = sse(chunk("stop", content="Hello"), b"[DONE]")


def response(content=HELLO, status=200, **headers):
    """`content` is bytes, JSON, or an async iterator of chunks."""

    async def whole():
        yield content if isinstance(content, bytes) else json.dumps(content).encode()

    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return httpx2.Response(
        status, headers=headers, content=content if hasattr(content, "__aiter__") else whole()
    )


def refusal(words, status=400, **fields):
    return response({"error": {"message": words, **fields}}, status)


class Network:
    """Stands in for every socket, so that a preset's real address is safe and the clock can be virtual."""

    def __init__(self, monkeypatch):
        self.replies, self.pages, self.requests = [], {}, []
        monkeypatch.setattr(Client, "_pool", lambda *_: self)

    @property
    def bodies(self):
        return [json.loads(each.content) for each in self.requests if b'"stream"' in each.content]

    async def send(self, request):
        self.requests.append(request)
        path = request.url.raw_path.decode()
        if path in self.pages:
            page = self.pages[path]
            return await page() if callable(page) else response(page)
        if request.method == "GET" or path.startswith("/api/show"):
            return refusal("Not found", 404)
        reply = self.replies.pop(0) if self.replies else response()
        if isinstance(reply, Exception):
            raise reply
        return reply
