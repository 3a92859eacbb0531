"""The model of the `agents` section. It parses no request, so that it is never the limit."""

import itertools
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import perf_counter, sleep

_JOB = b"Benchmark-job-"
_TOOLS = re.compile(rb'"tools":\s*\[\s*\{')
_NUMBERS = itertools.count()


@dataclass
class Step:
    """A call, any text before it, and what the next request must contain."""

    tool: str
    arguments: dict
    result: str
    text: str = ""


@dataclass
class Job:
    """One turn: its steps, then a reply, with a pause after the first delta."""

    steps: list = field(default_factory=list)
    deltas: tuple = ("Finished.",)
    pause: float = 0
    number: int = field(default_factory=_NUMBERS.__next__)
    asked: list = field(default_factory=list)
    answered: list = field(default_factory=list)
    sizes: list = field(default_factory=list)
    mistake: str = ""

    @property
    def prompt(self):
        return f"{_JOB.decode()}{self.number}."

    def step_times(self):
        """Milliseconds from each reply to the last byte of the next request."""
        return [(end - start) * 1000 for start, end in zip(self.answered, self.asked[1:], strict=False)]

    def take(self, body, arrived):
        """The deltas and the step that answer a request."""
        done = len(self.asked)
        self.asked.append(arrived)
        self.sizes.append(len(body))
        if done > len(self.steps):
            self.mistake = "it asked again after the last reply"
        elif done and body.rfind(self.steps[done - 1].result.encode()) < 0:
            self.mistake = f"step {done} had no right result: {body[-150:].decode(errors='replace')}"
        if self.mistake or done == len(self.steps):
            return self.deltas, None
        step = self.steps[done]
        return [step.text] if step.text else [], step


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.jobs = f"http://127.0.0.1:{self.server_port}/v1", {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def job(self, **script):
        job = Job(**script)
        self.jobs[job.number] = job
        return job


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        arrived, start = perf_counter(), body.rfind(_JOB)
        if start >= 0 and _TOOLS.search(body):
            job = self.server.jobs[int(body[start + len(_JOB) : body.index(b".", start)])]
        else:
            job = Job(deltas=["A title"])
        wire = _responses if self.path.endswith("/responses") else _chat
        deltas, step = job.take(body, arrived)
        first, *rest = wire(f"{job.number}x{len(job.asked)}", deltas, step)
        rest = b"".join(rest)
        head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n"
        first = head % (len(first) + len(rest)) + first
        pause = 0 if step else job.pause
        parts = [first, rest] if pause else [first + rest]
        job.answered.append(perf_counter())
        for part in parts:
            self.wfile.write(part)
            sleep(pause)


def _chat(name, deltas, step):
    def chunk(delta, reason=None, **more):
        choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
        event = {"id": name, "object": "chat.completion.chunk", "model": "mock", "choices": choices}
        return b"data: %b\n\n" % json.dumps(event | more).encode()

    for number, text in enumerate(deltas):
        yield chunk({"content": text} | ({} if number else {"role": "assistant"}))
    if step:
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        call = {"index": 0, "id": f"call_{name}", "type": "function", "function": function}
        yield chunk({"role": "assistant", "tool_calls": [call]})
    usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
    yield chunk({}, "tool_calls" if step else "stop", usage=usage) + b"data: [DONE]\n\n"


def _responses(name, deltas, step):
    def event(kind, **fields):
        data = json.dumps({"type": f"response.{kind}"} | fields)
        return f"event: response.{kind}\ndata: {data}\n\n".encode()

    opening = event("created", response={"id": name})
    if deltas:
        message = {"type": "message", "id": f"msg_{name}", "role": "assistant", "content": []}
        opening += event("output_item.added", item=message)
        for text in deltas:
            yield opening + event("output_text.delta", item_id=message["id"], delta=text)
            opening = b""
        content = [{"type": "output_text", "text": "".join(deltas)}]
        yield event("output_item.done", item=message | {"content": content})
    if step:
        call = {"type": "function_call", "call_id": f"call_{name}", "name": step.tool}
        yield opening + event("output_item.done", item=call | {"arguments": json.dumps(step.arguments)})
    usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
    yield event("completed", response={"id": name, "usage": usage})
