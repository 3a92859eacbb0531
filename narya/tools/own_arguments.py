"""The arguments of Narya's own tools, as models really give them."""

from typing import Any

from narya.errors import NaryaError, invalid_request
from narya.wire.codec import (
    Fields,
    MalformedError,
    Raw,
    check_nesting,
    check_numbers,
    decode,
    decode_fields,
    is_object,
    on_one_line,
)

_MOST_FOUND = 50


def read_search(params: Fields) -> tuple[str, str | None, int | None]:
    """The query, the server and the limit."""
    given = _arguments(params)
    limit = _value(given, "limit")
    if limit is not None and (type(limit) not in (int, float) or not limit >= 1):
        raise invalid_request({"limit": "expected a number of at least 1"})
    return _text(given, "query") or "", _text(given, "server") or None, limit and int(min(limit, _MOST_FOUND))


def read_call(params: Fields) -> tuple[str, str, Raw]:
    """The server, the tool and its arguments."""
    given = _arguments(params)
    server, tool = _text(given, "server"), _text(given, "tool")
    if not (server and tool):
        raise invalid_request({"server, tool": "both are required"})
    if strays := given.keys() - {"server", "tool", "arguments"}:
        raise invalid_request(
            {", ".join(sorted(strays)): 'the tool\'s own arguments belong inside "arguments"'}
        )
    arguments = given.get("arguments")
    if arguments and is_object(arguments):
        return server, tool, arguments
    return server, tool, _object_in_text(_value(given, "arguments"))


def _object_in_text(value: Any) -> Raw:
    """Models often write the object as a string."""
    if value in (None, ""):
        return Raw(b"{}")
    try:
        text = value.encode() if isinstance(value, str) else b""
        decode_fields(text)
        check_nesting(text)
        check_numbers(text)
    except (MalformedError, UnicodeEncodeError):
        raise _not_an_object() from None
    return Raw(on_one_line(text))


def _arguments(params: Fields) -> Fields:
    arguments = params.get("arguments")
    return decode_fields(arguments) if arguments and is_object(arguments) else {}


def _value(given: Fields, name: str) -> Any:
    return decode(given[name]) if name in given else None


def _text(given: Fields, name: str) -> str | None:
    value = _value(given, name)
    if not isinstance(value, str | None):
        raise invalid_request({name: "expected a string"})
    return value


def _not_an_object() -> NaryaError:
    return invalid_request({"arguments": "expected a JSON object"})
