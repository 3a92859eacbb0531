"""The default tools. One that returns None answers later, or never."""

import itertools
import os
import threading
import time
from collections.abc import Callable

from .protocol import INVALID_PARAMS, META_LOG_LEVEL, MISSING_CAPABILITY, Json, Request, RpcError, encode
from .toolbox import Run, Tool, Toolbox, define, die, stand_in, structured, text, write_stderr

DEFAULT_TOOLS: dict[str, Tool] = {}
_question_numbers = itertools.count(1)


def _tool(description: str, *, read_only: bool = True, **types: str) -> Callable[[Run], Run]:
    def declare(run: Run) -> Run:
        name = run.__name__.removeprefix("_")
        DEFAULT_TOOLS[name] = Tool(define(name, description, types, read_only), run)
        return run

    return declare


@_tool("Return the given text.", text="string")
def _echo(server: Toolbox, request: Request, arguments: Json) -> Json:
    return text(arguments["text"])


@_tool("Add two numbers.", a="number", b="number")
def _add(server: Toolbox, request: Request, arguments: Json) -> Json:
    return text(str(arguments["a"] + arguments["b"]))


@_tool("Return any arguments as structured content, beside a field that MCP does not define.")
def _mirror(server: Toolbox, request: Request, arguments: Json) -> Json:
    return structured(arguments) | {"unknownField": {"kept": True}}


@_tool("Wait for some seconds, reporting progress if asked.", seconds="number", progress_every="number?")
def _sleep(server: Toolbox, request: Request, arguments: Json) -> None:
    seconds, token = arguments["seconds"], request.meta.get("progressToken")
    step = max(arguments.get("progress_every") or seconds, 0.001)
    cancelled = request.keep_open()

    def wait() -> None:
        start = time.monotonic()
        while (left := start + seconds - time.monotonic()) > 0:
            if cancelled.wait(min(step, left, threading.TIMEOUT_MAX)):
                return
            if token is not None:
                progress = min(time.monotonic() - start, seconds)
                params = {"progressToken": token, "progress": progress, "total": seconds}
                request.notify("notifications/progress", params)
        request.reply(text(f"Slept for {seconds} s."))

    if server.settings.serial:
        wait()
    else:
        threading.Thread(target=wait, daemon=True).start()


@_tool("Describe this server's process, and what it knows about the caller.")
def _about(server: Toolbox, request: Request, arguments: Json) -> Json:
    waiting = [each for session in list(server.sessions) for each in list(session.open_requests.values())]
    return structured(
        {
            "pid": os.getpid(),
            "cwd": os.path.realpath(os.curdir),
            "env": dict(os.environ),
            "children": server.children,
            "revision": request.revision,
            "capabilities": request.capabilities,
            "running": [each.params["name"] for each in waiting if each.method == "tools/call"],
        }
    )


@_tool("Return a result that is marked as an error.")
def _fail(server: Toolbox, request: Request, arguments: Json) -> Json:
    return text("This tool always fails.") | {"isError": True}


@_tool("Exit the server with code 3, without answering.", read_only=False)
def _crash(server: Toolbox, request: Request, arguments: Json) -> None:
    die("fatal: crashed on request", 3)


@_tool("Return a text of the given number of bytes.", size="integer")
def _big(server: Toolbox, request: Request, arguments: Json) -> Json:
    return text("x" * arguments["size"])


@_tool("Send a reply that never ends, which ruins the connection.", read_only=False)
def _endless_line(server: Toolbox, request: Request, arguments: Json) -> None:
    start = b'{"jsonrpc":"2.0","id":%b,"result":{"content":[{"type":"text","text":"' % encode(request.id)
    request.channel.send_endlessly(start)


@_tool("Send the given text, unchecked, as the JSON-RPC result.", result="string")
def _raw(server: Toolbox, request: Request, arguments: Json) -> None:
    request.reply_verbatim(arguments["result"].encode(errors="surrogatepass"))


@_tool("Add a tool, and announce that the list has changed.", read_only=False, name="string")
def _add_tool(server: Toolbox, request: Request, arguments: Json) -> Json:
    server.definitions[arguments["name"]] = stand_in(arguments["name"])
    server.announce("notifications/tools/list_changed")
    return text(f"Added {arguments['name']}.")


@_tool("Tell the subscribers of a resource that it was updated.", read_only=False, uri="string")
def _touch(server: Toolbox, request: Request, arguments: Json) -> Json:
    server.announce("notifications/resources/updated", arguments["uri"])
    return text(f"Touched {arguments['uri']}.")


@_tool("Send the text as an MCP log message, at level info.", text="string")
def _log(server: Toolbox, request: Request, arguments: Json) -> Json:
    level = request.meta.get(META_LOG_LEVEL) if request.stateless else request.session.log_level
    if level not in ("debug", "info"):
        return text("Not logged: the caller has not asked for level info.")
    request.notify("notifications/message", {"level": "info", "logger": "sample", "data": arguments["text"]})
    return text("Logged.")


@_tool("Write the text as a line on the server's stderr.", text="string")
def _stderr(server: Toolbox, request: Request, arguments: Json) -> Json:
    write_stderr(arguments["text"])
    return text("Written.")


@_tool("Ask the user a question, and return the answer.", message="string")
def _ask(server: Toolbox, request: Request, arguments: Json) -> Json | None:
    schema = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}
    params = {"message": arguments["message"], "requestedSchema": schema}
    return _question(request, "elicitation", {"method": "elicitation/create", "params": params})


@_tool("Ask the caller's model for a completion, and return it.", prompt="string")
def _sample(server: Toolbox, request: Request, arguments: Json) -> Json | None:
    message = {"role": "user", "content": {"type": "text", "text": arguments["prompt"]}}
    params = {"messages": [message], "maxTokens": 100}
    return _question(request, "sampling", {"method": "sampling/createMessage", "params": params})


@_tool("Ask the caller for its roots, and return them.")
def _roots(server: Toolbox, request: Request, arguments: Json) -> Json | None:
    return _question(request, "roots", {"method": "roots/list"})


def _question(request: Request, capability: str, question: Json) -> Json | None:
    """Put a question to the client in the manner of its era. The answer becomes the tool's result."""
    if capability not in request.capabilities:
        problem = f"The client did not declare the {capability} capability."
        if request.stateless:
            raise RpcError(MISSING_CAPABILITY, problem, {"requiredCapabilities": {capability: {}}})
        return text(problem) | {"isError": True}

    if request.stateless:
        state = f"awaiting-{capability}"
        if capability not in request.params.get("inputResponses", {}):
            return {
                "resultType": "input_required",
                "inputRequests": {capability: question},
                "requestState": state,
            }
        if request.params.get("requestState") != state:
            raise RpcError(INVALID_PARAMS, "The requestState was not sent back unchanged")
        return structured(request.params["inputResponses"][capability])

    def on_answer(answer: Json) -> None:
        if cancelled.is_set():
            return
        if "result" in answer:
            request.reply(structured(answer["result"]))
        else:
            request.reply(structured({"error": answer.get("error")}) | {"isError": True})

    cancelled = request.keep_open()
    question_id = f"question-{next(_question_numbers)}"
    request.session.questions[question_id] = on_answer
    request.channel.send(encode({"jsonrpc": "2.0", "id": question_id, **question}))
    return None
