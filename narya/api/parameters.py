"""From an HTTP request to the operation that it asks for, or to a 422 that names each mistake."""

from collections.abc import Mapping
from types import NoneType
from typing import Any, get_args

import attrs
import msgspec

from narya._util.text import camel_case, shorten, suggestion
from narya.errors import NaryaError, Problem, invalid_request
from narya.operations import Operation
from narya.wire import codec
from narya.wire.codec import Fields, Raw

_CARRIED = dict[str, Any] | None
_VARIABLES = dict[str, str] | None
_LONGEST_VARIABLES = 2 * 1024 * 1024
_MOST_MISTAKES = 20


def read_body(body: bytes) -> Fields:
    try:
        body.decode()
        fields = codec.decode_fields(body if body.strip() else b"{}")
        codec.check_nesting(body)
        codec.check_numbers(body)
    except codec.TooDeepError as error:
        raise NaryaError(Problem.TOO_LARGE, f"The body is refused: {error}.") from None
    except ValueError as error:
        raise invalid_request({"body": str(error)}) from None
    return fields


def read_parameters(
    operation: type[Operation[Any]], in_path: Mapping[str, str], given: Mapping[str, str | Raw]
) -> Operation[Any]:
    """`given` is the query, as text, or the fields of the body."""
    expected = {
        camel_case(field.name): field for field in attrs.fields(operation) if field.name not in in_path
    }
    unknown = [name for name in given if name not in expected][:_MOST_MISTAKES]
    mistakes = {shorten(name, 100): f"unknown parameter{suggestion(name, expected)}" for name in unknown}
    values: dict[str, Any] = dict(in_path)
    for name, field in expected.items():
        try:
            if name in given:
                values[field.name] = _convert(given[name], field.type)
            elif field.default is attrs.NOTHING:
                mistakes[name] = "required"
        except (ValueError, msgspec.ValidationError) as error:
            mistakes[name] = str(error).replace("`", "")
    if mistakes:
        raise invalid_request(mistakes)
    return operation(**values)


def _convert(value: str | Raw, expected: Any) -> Any:
    if isinstance(value, str):
        # Not leniently for an optional one, where the text "null" would read as no value.
        present, *_ = get_args(expected) if NoneType in get_args(expected) else (expected,)
        return msgspec.convert(value, present, strict=False)
    if expected == _CARRIED and codec.is_object(value):
        return Raw(codec.on_one_line(bytes(value)))
    if expected == _VARIABLES and len(value) > _LONGEST_VARIABLES:
        raise ValueError(f"over the limit of {_LONGEST_VARIABLES >> 20} MiB")
    if not codec.is_scalar(value) and expected != _VARIABLES:
        # No parameter takes one, and an empty one gets the same message.
        return msgspec.convert({} if codec.is_object(value) else [], expected)
    return msgspec.convert(codec.decode(value), expected)
