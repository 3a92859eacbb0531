"""Paging. A cursor holds the key of a page's last entry, so the next page is right if the list changes."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

import msgspec

from narya.errors import invalid_request
from narya.model import Page
from narya.wire.codec import decode, encode

T = TypeVar("T")
K = TypeVar("K")

# The key of a list that is in the order of its rows in the store.
Place = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


def read_cursor(cursor: str | None, key_type: type[K]) -> K | None:
    if cursor is None:
        return None
    try:
        return msgspec.convert(decode(urlsafe_b64decode(cursor + "==")), key_type)
    except (ValueError, msgspec.ValidationError):
        raise invalid_request({"cursor": "expected the nextCursor of an earlier page"}) from None


def cursor_at(key: object) -> str:
    return urlsafe_b64encode(encode(key)).decode().rstrip("=")


def page_of(keyed_items: Iterable[tuple[Any, T]], limit: int) -> Page[T]:
    items: list[T] = []
    last_key = cursor = None
    for key, item in keyed_items:
        if len(items) == limit:
            cursor = cursor_at(last_key)
            break
        items.append(item)
        last_key = key
    return Page(items=items, limit=limit, next_cursor=cursor)
