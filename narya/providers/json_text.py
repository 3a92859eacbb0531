"""JSON as providers take it, which is without lone surrogates."""

import json
from typing import Any

import msgspec

from narya._util.text import well_formed

_encode = msgspec.json.Encoder().encode


def encode(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def dig(value: Any, *keys: str) -> Any:
    """What is at a path of keys, or None, whatever shape the value has."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def count_at(value: Any, *keys: str) -> int:
    """The count of tokens at a path of keys, or 0."""
    found = dig(value, *keys)
    return int(found) if type(found) in (int, float) and 0 < found < 1e12 else 0
