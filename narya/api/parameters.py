"""From an HTTP request to the operation that it asks for, or to a 422 that names each mistake by its path.

A body is decoded one level at a time, and only as far as the operation's types call for. So a huge value in
the place of a small one costs nothing, and a tool's arguments are never decoded. cattrs picks the hook for
each type, and msgspec checks each scalar.
"""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from functools import cache
from types import NoneType
from typing import Annotated, Any, Literal, Union, cast, get_args, get_origin

import attrs
import msgspec
from cattrs import BaseConverter

from narya._util.text import camel_case, shorten, suggestion
from narya.errors import NaryaError, Problem, invalid_request
from narya.model.common import OPAQUE, alternatives
from narya.operations import Operation
from narya.wire import codec
from narya.wire.codec import Fields, Raw

Given = Raw | list[str]
"""A value in a body, or all the values of one name in a query."""

_MOST_MISTAKES = 20
_decode_entries: Callable[[Raw], list[Raw] | Fields] = msgspec.json.Decoder(list[Raw] | Fields).decode


class _MistakesError(Exception):
    """What is wrong inside a list or an object, by paths such as `.limits.steps` and `[2]`."""

    def __init__(self, causes: dict[str, str]) -> None:
        self.causes = causes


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
    operation: type[Operation[Any]], in_path: Mapping[str, str], given: Mapping[str, Given]
) -> Operation[Any]:
    fields = [field for field in attrs.fields(operation) if field.name not in in_path]
    try:
        return operation(**in_path, **_read_fields(given, fields))
    except _MistakesError as error:
        raise invalid_request({path[1:]: cause for path, cause in error.causes.items()}) from None


def _read_fields(given: Mapping[str, Given], fields: Iterable[Any]) -> dict[str, Any]:
    expected = {camel_case(field.name): field for field in fields}
    unknown = [name for name in given if name not in expected][:_MOST_MISTAKES]
    causes = {f".{shorten(name, 100)}": f"unknown parameter{suggestion(name, expected)}" for name in unknown}
    wanted = {}
    for name, field in expected.items():
        if name not in given:
            if field.default is attrs.NOTHING:
                causes[f".{name}"] = "required"
        elif len(given[name]) > field.metadata["max_bytes"] and _is_walked(field.type):
            causes[f".{name}"] = field.metadata["too_large"]
        else:
            wanted[field.name] = (f".{name}", given[name], field.type)
    return dict(zip(wanted, _read_each(wanted.values(), causes), strict=True))


def _read_each(members: Iterable[tuple[str, Given, Any]], causes: dict[str, str]) -> list[Any]:
    """Read each (path, value, type). Raise if there is any mistake, in them or already in `causes`."""
    values, most = [], len(causes) + _MOST_MISTAKES
    for path, given, kind in members:
        try:
            values.append(_reader.structure(given, kind))
        except _MistakesError as error:
            causes |= {path + inner: cause for inner, cause in error.causes.items()}
        except (ValueError, msgspec.ValidationError) as error:
            causes[path] = str(error).replace("`", "")
        if len(causes) >= most:
            break
    if causes:
        raise _MistakesError(causes)
    return values


def _read_scalar(given: Given, kind: Any) -> Any:
    if isinstance(given, list):
        if len(given) > 1:
            raise ValueError("given more than once")
        return msgspec.convert(given[0], _outline(kind, nullable=False), strict=False)
    if codec.is_scalar(given):
        return msgspec.convert(codec.decode(given), _outline(kind))
    # An empty list or object gets the same error as the given one would, which need not be decoded.
    msgspec.convert({} if codec.is_object(given) else [], _outline(kind))
    raise TypeError(f"A parameter cannot have the type {kind}")


def _read_container(given: Given, kind: Any) -> Any:
    """Read a type that may be a list or an object, as the alternative that has the given value's shape."""
    if isinstance(given, list):
        shape: Any = list if len(given) > 1 or str not in alternatives(kind) else None
    else:
        shape = None if codec.is_scalar(given) else dict if codec.is_object(given) else list
    fitting = [each for each in alternatives(kind) if shape and _shape(each) is shape]
    if not fitting:
        return _read_scalar(given, kind)
    if fitting[0] in OPAQUE:
        return Raw(codec.on_one_line(bytes(cast(Raw, given))))
    if attrs.has(fitting[0]):
        members = codec.decode_fields(cast(Raw, given))
        cls = _choose_class(members, fitting) if len(fitting) > 1 else fitting[0]
        return cls(**_read_fields(members, attrs.fields(cls)))
    item, entries = get_args(_bare(fitting[0]))[-1], _split(given)
    values: Any
    if isinstance(entries, list):
        values = _read_each(((f"[{index}]", each, item) for index, each in enumerate(entries)), {})
    else:
        values = _read_each(((f".{shorten(key, 100)}", each, item) for key, each in entries.items()), {})
        values = dict(zip(entries, values, strict=True))
    return msgspec.convert(values, _outline(fitting[0]))


def _split(given: Given) -> list[Any] | Fields:
    """The entries of a list or a dict, each still undecoded."""
    if isinstance(given, list):
        return [[text] for text in given]
    try:
        return _decode_entries(given)
    except msgspec.DecodeError:
        # msgspec refuses a lone surrogate, which an environment may have and the codec can read.
        whole = codec.decode(given)
        if isinstance(whole, list):
            return [Raw(codec.encode(value)) for value in whole]
        return {key: Raw(codec.encode(value)) for key, value in whole.items()}


def _choose_class(members: Fields, classes: list[Any]) -> Any:
    """The classes of a union are told apart by their first `Literal` field, which has one name in all."""
    tag = next(field for field in attrs.fields(classes[0]) if get_origin(field.type) is Literal)
    by_tag = {value: cls for cls in classes for value in get_args(attrs.fields_dict(cls)[tag.name].type)}
    name = camel_case(tag.name)
    if (
        name in members
        and codec.is_scalar(members[name])
        and (value := codec.decode(members[name])) in by_tag
    ):
        return by_tag[value]
    raise _MistakesError({f".{name}": "expected " + " or ".join(f'"{value}"' for value in by_tag)})


def _bare(kind: Any) -> Any:
    return get_args(kind)[0] if get_origin(kind) is Annotated else kind


@cache
def _shape(kind: Any) -> Any:
    """`list` or `dict` for a type that is a JSON array or object, and None for a scalar."""
    if kind in OPAQUE or attrs.has(kind):
        return dict
    return origin if (origin := get_origin(_bare(kind))) in (list, dict) else None


def _is_walked(kind: Any) -> bool:
    return any(_shape(each) and each not in OPAQUE for each in alternatives(kind))


@cache
def _outline(kind: Any, *, nullable: bool = True) -> Any:
    """`kind` for msgspec: each list and object in it keeps its constraints, and takes any content."""
    members = []
    for each in alternatives(kind):
        if shape := _shape(each):
            members.append(shape if _bare(each) is each else Annotated[shape, *each.__metadata__])
        # A query has no null: there, "null" is text like any other.
        elif nullable or each is not NoneType:
            members.append(each)
    return Union[*members]


_reader = BaseConverter()
_reader.register_structure_hook_func(lambda _: True, _read_scalar)
_reader.register_structure_hook_func(lambda kind: any(map(_shape, alternatives(kind))), _read_container)
# cattrs has hooks of its own for these classes, which would take "5" for 5.
for _scalar in (str, int, float, Enum):
    _reader.register_structure_hook(_scalar, _read_scalar)
