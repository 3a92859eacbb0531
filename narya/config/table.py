"""Reading one table of the config, with a plain message for each mistake in it."""

import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from os import PathLike, fspath
from typing import Any, TypeAlias

from narya._util.text import suggestion

Reader: TypeAlias = Callable[[Any], Any]
"""Checks and converts one value. Raises `ValueError` with what was expected."""

_MOST_MISTAKES = 20
_LONGEST_TIME = 365 * 24 * 3600
_NUMBER = re.compile(r"[0-9]{1,18}(\.[0-9]{1,18})?")


def read_table(
    table: Mapping[str, Any], readers: Mapping[str, Reader], prefix: str = ""
) -> tuple[dict[str, Any], list[str]]:
    """The good values, and a line for each of the others, in the order written."""
    values, mistakes = {}, []
    for key, value in table.items():
        if key not in readers:
            mistakes.append(f'unknown key "{prefix}{key}"{suggestion(str(key), readers)}')
            continue
        try:
            values[key] = readers[key](value)
        except ValueError as error:
            mistakes.append(f"{prefix}{key}: {error}")
    return values, mistakes


def read_whole(table: Any, readers: Mapping[str, Reader]) -> dict[str, Any]:
    """The values of a table that must have no mistake. Raises `ValueError` with those that it has."""
    values, mistakes = read_table(subtable(table), readers)
    if mistakes:
        raise ValueError("; ".join(mistakes[:_MOST_MISTAKES]))
    return values


def strings_in(value: Any, skipped: object = None) -> Iterator[str]:
    """Every key and text at any depth, but for those inside `skipped`."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list) and value is not skipped:
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from strings_in(item, skipped)


def subtable(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError("expected a table")
    return value


def _unquoted(value: Any) -> Any:
    """A number that was written in quotes, as the number."""
    if isinstance(value, str) and (number := _NUMBER.fullmatch(value)):
        return Decimal(value) if number[1] else int(value)
    return value


def seconds(value: Any) -> float:
    value = _unquoted(value)
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    # Through Decimal, a whole number too big for a float becomes infinity instead of raising.
    if not is_number or not 0 < float(Decimal(value)) <= _LONGEST_TIME:
        raise ValueError("expected a number of seconds, above 0 and at most a year")
    return float(value)


def whole_number(smallest: int) -> Reader:
    def read(value: Any) -> int:
        value = _unquoted(value)
        if type(value) is not int or value < smallest:
            raise ValueError(f"expected a whole number of at least {smallest}")
        return value

    return read


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("expected true or false, without quotes")
    return value


def text(value: Any) -> str:
    """People write `8080` or `true` where a program wants text, and mean what they wrote."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float | Decimal | PathLike):
        raise ValueError("expected text in quotes")
    written = fspath(value) if isinstance(value, PathLike) else str(value)
    if "\0" in written:
        raise ValueError("text cannot hold a NUL character")
    return str(written)


def choice(*choices: str) -> Reader:
    def read(value: Any) -> Any:
        if value not in choices:
            raise ValueError("expected " + " or ".join(f'"{choice}"' for choice in choices))
        return value

    return read


def list_of(read_item: Reader) -> Reader:
    def read(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, list | tuple):
            raise ValueError('expected a list, such as ["a", "b"]')
        return tuple(map(read_item, value))

    return read


def table_of(read_key: Reader, read_item: Reader) -> Reader:
    return lambda value: {read_key(key): read_item(item) for key, item in subtable(value).items()}
