import re

from narya.testing.sample.protocol import INVALID_PARAMS, OLDER_RESOURCE_NOT_FOUND, RpcError

from .content import GREY_PIXEL

_FIXED = {
    "test://static-text": {"mimeType": "text/plain", "text": "Never changes."},
    "test://static-binary": {"mimeType": "image/png", "blob": GREY_PIXEL},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Worth watching."},
}
_TEMPLATE = {"uriTemplate": "test://template/{id}/data", "name": "record", "mimeType": "text/plain"}


def _list(request):
    return {
        "resources": [
            {"uri": uri, "name": uri.removeprefix("test://"), "description": f"Some {body['mimeType']}."}
            for uri, body in _FIXED.items()
        ]
    }


def _read(request):
    uri = request.params["uri"]
    if record := re.fullmatch(r"test://template/(\w+)/data", uri):
        return {"contents": [{"uri": uri, "mimeType": "text/plain", "text": f"Record {record[1]}."}]}
    if uri not in _FIXED:
        code = INVALID_PARAMS if request.stateless else OLDER_RESOURCE_NOT_FOUND
        raise RpcError(code, "Resource not found", {"uri": uri})
    return {"contents": [{"uri": uri, **_FIXED[uri]}]}


METHODS = {
    "resources/list": _list,
    "resources/templates/list": lambda _: {"resourceTemplates": [_TEMPLATE]},
    "resources/read": _read,
}
