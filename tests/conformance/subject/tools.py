import json
import time
from contextlib import suppress

from narya.testing.sample.protocol import RpcError

from . import prompts
from .asking import ROOTS, form, sampling
from .content import AUDIO, IMAGE, STRING, argument_names, embedded, text

# The suite's SDK client drops a notice that it reads together with the result.
_STEP = 0.05
_IN_A_HEADER = {**STRING, "x-mcp-header": "Region"}
_NAME = {"user_name": form("Who are you?", name=STRING)}
_CONFIRMATION = {"confirm": form("Go ahead?", ok={"type": "boolean"})}
_GREETING = {"greeting": sampling("Say hello.")}
_DEFAULTS = form(
    "Is this right?",
    name={"type": "string", "default": "John Doe"},
    age={"type": "integer", "default": 30},
    score={"type": "number", "default": 95.5},
    status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
    verified={"type": "boolean", "default": True},
)
_UNTITLED = {"type": "string", "enum": ["option1", "option2", "option3"]}
_TITLED = [{"const": f"value{number}", "title": f"Value {number}"} for number in (1, 2, 3)]
_CHOICES = form(
    "Which ones?",
    untitledSingle=_UNTITLED,
    titledSingle={"type": "string", "oneOf": _TITLED},
    legacyEnum={"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
    untitledMulti={"type": "array", "items": _UNTITLED},
    titledMulti={"type": "array", "items": {"anyOf": _TITLED}},
)


def schema(tool):
    names = argument_names(tool)
    properties = {name: _IN_A_HEADER if name == "region" else STRING for name in names}
    return {"inputSchema": {"type": "object", "properties": properties, "required": names}}


def _returns(*blocks, **fields):
    return lambda server, request: {"content": list(blocks), **fields}


_done = _returns(text("Done."))


def _ask(*rounds):
    answers = {}
    for questions in rounds:
        answers |= yield questions
    return {"content": [text(json.dumps(answers))]}


def _asks(*rounds):
    return lambda server, request: _ask(*rounds)


def _asks_what_it_may(server, request):
    if "elicitation" in request.capabilities:
        # An older server learns only from a refusal that this caller cannot answer.
        with suppress(RpcError):
            return (yield from _ask(_NAME))
    return (yield from _ask(_GREETING))


def _logs(server, request):
    # Even when no level was asked for, so that holding them back is left to the host.
    for stage in ("Starting", "Working", "Finishing"):
        request.notify("notifications/message", {"level": "info", "data": stage})
        time.sleep(_STEP)
    return _done(server, request)


def _reports_progress(server, request):
    if (token := request.meta.get("progressToken")) is not None:
        for progress in (0, 50, 100):
            params = {"progressToken": token, "progress": progress, "total": 100}
            request.notify("notifications/progress", params)
            time.sleep(_STEP)
    return _done(server, request)


def _adds(kind, function):
    def tool(server, request):
        server.grow(kind, function)
        return _done(server, request)

    return tool


TOOLS = {
    "test_simple_text": _done,
    "test_image_content": _returns(IMAGE),
    "test_audio_content": _returns(AUDIO),
    "test_embedded_resource": _returns(embedded("test://embedded-resource")),
    "test_multiple_content_types": _returns(text("Three kinds."), IMAGE, embedded("test://third-kind")),
    "test_error_handling": _returns(text("It went wrong."), isError=True),
    "test_tool_with_logging": _logs,
    "test_logging_tool": _logs,
    "test_tool_with_progress": _reports_progress,
    "with_a_header": lambda _, __, region: {"content": [text(region)]},
    "test_trigger_tool_change": _adds("tools", _done),
    "test_trigger_prompt_change": _adds("prompts", prompts.plain),
    "test_sampling": lambda _, __, prompt: _ask({"reply": sampling(prompt)}),
    "test_elicitation": lambda _, __, message: _ask({"user": form(message, username=STRING, email=STRING)}),
    "test_elicitation_sep1034_defaults": _asks({"profile": _DEFAULTS}),
    "test_elicitation_sep1330_enums": _asks({"choices": _CHOICES}),
    "test_missing_capability": _asks(_GREETING),
    "test_streaming_elicitation": _asks(_NAME),
    "test_input_required_result_elicitation": _asks(_NAME),
    "test_input_required_result_sampling": _asks(_GREETING),
    "test_input_required_result_list_roots": _asks({"client_roots": ROOTS}),
    "test_input_required_result_request_state": _asks(_CONFIRMATION),
    "test_input_required_result_tampered_state": _asks(_CONFIRMATION),
    "test_input_required_result_multiple_inputs": _asks({**_NAME, **_GREETING, "client_roots": ROOTS}),
    "test_input_required_result_multi_round": _asks(_NAME, {"color": form("Which colour?", color=STRING)}),
    "test_input_required_result_capabilities": _asks_what_it_may,
}
