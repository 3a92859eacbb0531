"""Opaque cursors. One holds the key of the last entry given, so that a page is right if the list changes."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from itertools import islice
from typing import Any, TypeVar

import msgspec

from narya.errors import invalid_request
from narya.model import Page
from narya.wire.codec import decode, encode

T = TypeVar("T")
K = TypeVar("K")


def read_cursor(cursor: str | None, key_type: type[K]) -> K | None:
    if cursor is None:
        return None
    try:
        return msgspec.convert(decode(urlsafe_b64decode(cursor + "==")), key_type)
    except (ValueError, msgspec.ValidationError):
        raise invalid_request({"cursor": "expected the nextCursor of an earlier page"}) from None


def page_of(keyed_items: Iterable[tuple[Any, T]], limit: int) -> Page[T]:
    taken = list(islice(keyed_items, limit + 1))
    cursor = urlsafe_b64encode(encode(taken[limit - 1][0])).decode().rstrip("=") if taken[limit:] else None
    return Page(items=[item for _, item in taken[:limit]], limit=limit, next_cursor=cursor)
