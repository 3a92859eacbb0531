"""Cutting up JSON that has NaN, Infinity or a lone surrogate, which msgspec refuses, without decoding it.

msgspec reads a copy in which each of those has a legal stand-in of the same length. A `Raw` that it gives is
a view of that copy, so writing the real text over the copy puts the real text in every `Raw`.

Cutting text that is wrong in any other way raises `msgspec.DecodeError`.
"""

from collections.abc import Callable
from functools import cache
from itertools import takewhile
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

T = TypeVar("T")

NULL = Raw(b"null")
# Empty arrays, which are harmless inside a string, and cannot merge with a neighbour outside one.
_NUMBERS = {name: b"[".ljust(len(name) - 1) + b"]" for name in (b"NaN", b"-Infinity", b"Infinity")}
_SURROGATES = {b"\\ud": b"\\ue", b"\\uD": b"\\ue"}
_OBJECTS_AS_ARRAYS = bytes.maketrans(b"{:}", b"[,]")


class Envelope(msgspec.Struct, gc=False):
    jsonrpc: str
    id: Raw = NULL
    method: Raw = NULL
    params: Raw = NULL
    result: Raw = Raw()
    error: Raw = NULL


_validate = msgspec.json.Decoder(Raw).decode
_decode_envelopes = msgspec.json.Decoder(Envelope | list[Envelope]).decode


def envelopes(text: bytes) -> list[Envelope]:
    """The envelope of a JSON-RPC message, or those of a batch."""
    found = _cut(text, _with_stand_ins(text, _NUMBERS | _SURROGATES), _decode_envelopes)
    return found if isinstance(found, list) else [found]


def members(text: bytes, most: int) -> list[tuple[Raw, Raw]] | None:
    """An object's first keys and values. None if the text is JSON of another kind."""
    legal = _with_stand_ins(text, _NUMBERS | _SURROGATES)
    if memoryview(_validate(legal))[0] != ord("{"):
        return None
    # The object is read as an array, or its keys would be decoded with the stand-ins in them.
    first = _cut(text, legal.translate(_OBJECTS_AS_ARRAYS), _decoder_of_first(2 * most))
    items = list(takewhile(bool, msgspec.structs.astuple(first)))
    return list(zip(items[::2], items[1::2], strict=True))


def has_nan(text: bytes) -> bool:
    """Whether it has NaN or Infinity outside its strings. The text must be valid in every other way."""
    return any(name in text for name in _NUMBERS) and not is_strict(_with_stand_ins(text, _SURROGATES))


def is_strict(text: bytes | Raw) -> bool:
    try:
        _validate(text)
    except msgspec.DecodeError:
        return False
    return True


@cache
def _decoder_of_first(items: int) -> Callable[[bytearray], Any]:
    """Unlike a list, a struct passes over the rest of an array without taking memory for it."""
    fields = [(f"item{number}", Raw, Raw()) for number in range(items)]
    return msgspec.json.Decoder(msgspec.defstruct("First", fields, array_like=True, gc=False)).decode


def _with_stand_ins(text: bytes, stand_ins: dict[bytes, bytes]) -> bytes:
    for real, stand_in in stand_ins.items():
        text = text.replace(real, stand_in)
    return text


def _cut(text: bytes, legal: bytes, decode: Callable[[bytearray], T]) -> T:
    copy = bytearray(legal)
    parts = decode(copy)
    memoryview(copy)[:] = text
    return parts
