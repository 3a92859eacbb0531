"""The Quart app: a route for each operation, and one envelope for every error."""

from collections.abc import Awaitable, Callable
from typing import Any, get_args

from attrs import evolve
from quart import Response, request
from quart_trio import QuartTrio
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound, RequestEntityTooLarge

from narya._util import limits
from narya._util.late_imports import load
from narya._util.pacing import map_in_turns
from narya.api import calls, events, health, host, permissions, records, sign_in, tools  # noqa: F401  (importing them registers their handlers)
from narya.api.parameters import Given, read_body, read_parameters
from narya.api.services import HANDLERS, Services
from narya.errors import NaryaError, Problem, invalid_request
from narya.model import CONVERSATION_TAGS, Error, Page
from narya.model.conversion import converter
from narya.operations import LAST_EVENT_HEADER, VERSION_HEADER, Operation, StreamEvents
from narya.version import VERSION
from narya.wire.codec import Raw, encode

_LATE_PATHS = (
    "/v1/sessions",
    "/v1/turns",
    "/v1/usage",
    "/v1/providers",
    "/v1/models",
    "/v1/ladder",
    "/v1/trust",
    "/v1/agents",
    *("/v1/monitors", "/v1/intercom", "/v1/schedules", "/v1/workflow"),
    "/v1/packages",
)


class Api:
    """The ASGI app. The tags for conversations join it at their first request, so that a start is quick."""

    def __init__(self, services: Services) -> None:
        self._services, self._app, self._is_whole = services, _create_app(services), False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if not self._is_whole and scope["path"].startswith(_LATE_PATHS):
            for tag in CONVERSATION_TAGS:
                await load(f"narya.api.{tag}")
            if not self._is_whole:
                self._app, self._is_whole = _create_app(self._services), True
        await self._app(scope, receive, send)


def _create_app(services: Services) -> QuartTrio:
    app = QuartTrio("narya", static_folder=None)
    app.config.update(MAX_CONTENT_LENGTH=limits.MESSAGE_BYTES, RESPONSE_TIMEOUT=None)
    app.url_map.merge_slashes = False
    # Another host in this process may be importing more.
    for operation in list(HANDLERS):
        app.add_url_rule(
            operation.path.replace("{", "<").replace("}", ">"),
            operation.__name__,
            _view(services, operation),
            methods=[operation.http_method],
            provide_automatic_options=False,
        )

    async def answer_error(error: Exception) -> Response:
        known = _as_narya_error(error)
        if known.problem is Problem.INTERNAL:
            services.host.tasks.log.error(
                "Unexpected error in %s %s", request.method, request.path, exc_info=error
            )
        response = _json(converter.unstructure(Error.of(known)), known.problem.http_status)
        if isinstance(error, MethodNotAllowed):
            response.headers["Allow"] = ", ".join(sorted(error.valid_methods or ()))
        return response

    app.register_error_handler(Exception, answer_error)
    return app


def _view(services: Services, operation: type[Operation[Any]]) -> Callable[..., Awaitable[Response]]:
    handler = HANDLERS[operation]

    async def view(**in_path: str) -> Response:
        given = read_body(await request.body) if operation.has_body else _query(operation)
        result = await handler(services, read_parameters(operation, in_path, given))
        if isinstance(result, Response):
            return result
        return _json(await _unstructure(result, operation.returns()), operation.http_status)

    return view


async def _unstructure(result: Any, kind: Any) -> Any:
    """A list is encoded entry by entry, so that a long one neither stalls the host nor piles up garbage."""
    if isinstance(result, list):
        unstructure = converter.get_unstructure_hook(get_args(kind)[0])
        return await map_in_turns(
            lambda each: each if isinstance(each, Raw) else Raw(encode(unstructure(each))), result
        )
    if isinstance(result, Page):
        empty = converter.unstructure(evolve(result, items=[]), kind)
        return empty | {"items": await _unstructure(result.items, kind)}
    return converter.unstructure(result, kind)


def _query(operation: type[Operation[Any]]) -> dict[str, Given]:
    query: dict[str, Given] = dict(request.args.lists())
    if operation is StreamEvents and request.headers.get(LAST_EVENT_HEADER):
        query["lastEventId"] = [request.headers[LAST_EVENT_HEADER]]
    return query


def _json(body: Any, status: int) -> Response:
    return Response(encode(body), status, {VERSION_HEADER: VERSION}, content_type="application/json")


def _as_narya_error(error: Exception) -> NaryaError:
    if isinstance(error, NaryaError):
        return error
    if isinstance(error, NotFound):
        message = f"There is no {request.path}. GET /v1/openapi.json lists the operations."
        return NaryaError(Problem.NO_SUCH_OPERATION, message)
    if isinstance(error, MethodNotAllowed):
        allowed = " or ".join(sorted(error.valid_methods or ()))
        return NaryaError(
            Problem.METHOD_NOT_ALLOWED, f"{request.path} takes {allowed}, not {request.method}."
        )
    if isinstance(error, RequestEntityTooLarge):
        return NaryaError(Problem.TOO_LARGE, f"The body is refused: {limits.MESSAGE_TOO_LARGE}.")
    if isinstance(error, HTTPException):
        return invalid_request({"request": str(error.description)})
    return NaryaError(Problem.INTERNAL, "The host failed to answer. The cause is in its log, logs/host.log.")
