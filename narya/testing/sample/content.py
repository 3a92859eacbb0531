"""The sample's prompt, resource and resource template."""

from collections.abc import Callable

from .protocol import INVALID_PARAMS, OLDER_RESOURCE_NOT_FOUND, Json, Request, RpcError

_PROMPT = {
    "name": "greet",
    "description": "Ask for a greeting.",
    "arguments": [{"name": "name", "description": "Whom to greet.", "required": True}],
}
_NAMES = ("Ada", "Alan", "Grace")
_RESOURCE = {"uri": "sample://readme", "name": "readme", "mimeType": "text/plain"}
_NOTES = "sample://notes/"
_TEMPLATE = {"uriTemplate": _NOTES + "{name}", "name": "note", "mimeType": "text/plain"}


def _get_prompt(request: Request) -> Json:
    if request.params["name"] != _PROMPT["name"]:
        raise RpcError(INVALID_PARAMS, f"Unknown prompt: {request.params['name']}")
    text = f"Say hello to {request.params['arguments']['name']}."
    return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}


def _complete(request: Request) -> Json:
    start = request.params["argument"]["value"]
    return {"completion": {"values": [name for name in _NAMES if name.startswith(start)]}}


def _read_resource(request: Request) -> Json:
    uri = request.params["uri"]
    if uri == _RESOURCE["uri"]:
        text = "This is a sample server."
    elif uri.startswith(_NOTES):
        text = f"A note about {uri.removeprefix(_NOTES)}."
    else:
        code = INVALID_PARAMS if request.stateless else OLDER_RESOURCE_NOT_FOUND
        raise RpcError(code, "Resource not found", {"uri": uri})
    return {"contents": [{"uri": uri, "mimeType": "text/plain", "text": text}]}


METHODS: dict[str, Callable[[Request], Json]] = {
    "prompts/list": lambda _: {"prompts": [_PROMPT]},
    "prompts/get": _get_prompt,
    "completion/complete": _complete,
    "resources/list": lambda _: {"resources": [_RESOURCE]},
    "resources/templates/list": lambda _: {"resourceTemplates": [_TEMPLATE]},
    "resources/read": _read_resource,
}
