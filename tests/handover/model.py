"""A model that makes the calls that it is told to, over OpenAI's two wire formats."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = None
        # A request with no tools is for a session's title.
        if request.get("tools"):
            self.server.requests.append(request)
            call = next(iter(self.server.calls[len(results_in(request)) :]), None)
        events = _responses if self.path.endswith("/responses") else _chat
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events(call, f"call_{len(results_in(request))}"):
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        """Keeps a failure's output short."""


def _chat(call, call_id):
    delta = {"role": "assistant", "content": "Done."}
    if call:
        function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
        delta = {"tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}]}
    yield {"id": "1", "choices": [{"index": 0, "delta": delta}]}
    yield {
        "id": "1",
        "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}],
    }


def _responses(call, call_id):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if call:
        item = call | {
            "type": "function_call",
            "call_id": call_id,
            "arguments": json.dumps(call["arguments"]),
        }
    yield {"type": "response.created", "response": {"id": "1"}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": "1"}}


def _conversation(request):
    return request.get("messages") or request["input"]


def results_in(request):
    """What each call so far has returned, as text."""
    return [
        json.dumps(item.get("output") or item["content"])
        for item in _conversation(request)
        if item.get("role") == "tool" or item.get("type") == "function_call_output"
    ]


def offer_in(request):
    """The tools and the instructions."""
    told = [item["content"] for item in _conversation(request) if item.get("role") in ("system", "developer")]
    return {"tools": request["tools"], "instructions": [request.get("instructions"), *told]}


@contextmanager
def scripted_model():
    """Set `calls` before a session, and read `requests` after it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as model:
        model.url, model.calls, model.requests = f"http://127.0.0.1:{model.server_port}/v1", [], []
        Thread(target=model.serve_forever, daemon=True).start()
        try:
            yield model
        finally:
            model.shutdown()
