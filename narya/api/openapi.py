"""The OpenAPI document, made from the operations and the model so that it cannot drift from them."""

import inspect
from datetime import datetime
from enum import Enum
from functools import cache
from importlib import import_module
from itertools import groupby
from types import NoneType
from typing import Annotated, Any, get_args, get_origin

import attrs
import msgspec

from narya._util.text import camel_case
from narya.errors import Problem
from narya.model import TAGS, Error, Page, alternatives
from narya.operations import LAST_EVENT_HEADER, Operation, StreamEvents
from narya.version import VERSION

_ALWAYS_POSSIBLE = (Problem.INVALID_REQUEST, Problem.INTERNAL)
_SCALARS: dict[Any, dict[str, Any]] = {
    int: {"type": "integer", "minimum": 0},
    datetime: {"type": "string", "format": "date-time"},
}
_ABOUT = (
    "Narya serves this API on the Unix socket `narya.sock` in its home. Only the owner can open the socket, "
    "and that is the whole of the authorization."
)


def all_operations() -> list[type[Operation[Any]]]:
    members = (each for tag in TAGS for each in vars(import_module(f"narya.operations.{tag}")).values())
    return list(dict.fromkeys(each for each in members if hasattr(each, "http_method")))


@cache
def describe_api(*operations: type[Operation[Any]]) -> dict[str, Any]:
    """The document of these operations, or by default of all."""
    schemas = _Schemas()
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations or all_operations():
        paths.setdefault(operation.path, {})[operation.http_method.lower()] = _describe(operation, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Narya", "version": VERSION, "description": _ABOUT},
        "paths": paths,
        "components": {"schemas": schemas.named},
        "x-error-catalog": {problem.code: problem.title for problem in Problem},
    }


class _Schemas:
    def __init__(self) -> None:
        self.named: dict[str, Any] = {}

    def of(self, annotation: Any, *, nullable: bool = False) -> dict[str, Any]:
        members = [each for each in alternatives(annotation) if nullable or each is not NoneType]
        if len(members) > 1:
            return {"anyOf": [self.of(each, nullable=nullable) for each in members]}
        (annotation,) = members
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Annotated and (container := get_origin(arguments[0])) in (list, dict):
            constrained: Any = Annotated[container, *arguments[1:]]
            return msgspec.json.schema(constrained) | self.of(arguments[0])
        if origin is dict and arguments[1] is not Any:
            return {"type": "object", "additionalProperties": self.of(arguments[1])}
        if origin is list:
            return {"type": "array", "items": self.of(arguments[0])}
        if origin is Page:
            items = attrs.fields(Page).items.evolve(type=list[arguments[0]])  # type: ignore[valid-type]
            return self.object([items, *attrs.fields(Page)[1:]])
        if attrs.has(annotation):
            name = annotation.__name__
            self.named[name] = {
                "description": inspect.getdoc(annotation),
                **self.object(attrs.fields(annotation)),
            }
            return {"$ref": f"#/components/schemas/{name}"}
        if isinstance(annotation, type) and issubclass(annotation, Enum):
            return {"type": "string", "enum": [member.value for member in annotation]}
        return _SCALARS.get(annotation) or msgspec.json.schema(annotation)

    def object(self, fields: Any) -> dict[str, Any]:
        return {
            "type": "object",
            "required": [camel_case(field.name) for field in fields if field.default is attrs.NOTHING],
            "properties": {camel_case(field.name): self.field(field) for field in fields},
            "additionalProperties": False,
        }

    def field(self, field: Any) -> dict[str, Any]:
        # Null is a value only in a PATCH. Elsewhere None stands for an absent field.
        schema = self.of(field.type, nullable=field.default is msgspec.UNSET)
        default = {"default": field.default} if isinstance(field.default, str | int | float) else {}
        return {**schema, "description": field.metadata["description"], **default}


def _describe(operation: type[Operation[Any]], schemas: _Schemas) -> dict[str, Any]:
    parameters, in_body = [], []
    for field in attrs.fields(operation):
        place = "path" if f"{{{field.name}}}" in operation.path else "query"
        if place == "query" and operation.has_body:
            in_body.append(field)
        else:
            required = field.default is attrs.NOTHING
            name = camel_case(field.name)
            parameters.append(
                {"name": name, "in": place, "required": required, "schema": schemas.field(field)}
            )
    success = "Accepted." if operation.http_status == 202 else "Done."
    responses = {str(operation.http_status): _json(schemas.of(operation.returns()), success)}
    with_a_body = [Problem.TOO_LARGE] if operation.has_body else []
    if operation is StreamEvents:
        parameters.append({**parameters[-1], "name": LAST_EVENT_HEADER, "in": "header"})
        stream = {"schema": {"type": "string"}, "x-data-schema": schemas.of(operation.returns())}
        responses["200"]["content"] = {"text/event-stream": stream}
    problems = sorted(
        (*operation.problems, *with_a_body, *_ALWAYS_POSSIBLE), key=lambda problem: problem.http_status
    )
    for status, group in groupby(problems, key=lambda problem: problem.http_status):
        text = " ".join(f"{problem.code}: {problem.title}." for problem in group)
        responses[str(status)] = _json(schemas.of(Error), text)
    description: dict[str, Any] = {
        "operationId": operation.__name__[0].lower() + operation.__name__[1:],
        "tags": [operation.__module__.rpartition(".")[2].replace("_", "-")],
        "description": inspect.getdoc(operation),
        "parameters": parameters,
        "responses": responses,
    }
    if in_body:
        description["requestBody"] = {"required": True, **_json(schemas.object(in_body), "The parameters.")}
    return description


def _json(schema: dict[str, Any], description: str) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
