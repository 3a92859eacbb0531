"""What every wire provides, and the pieces that their replies are built from."""

import base64
import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal, NamedTuple

from ..answer import Answer
from ..script import Api, Json, ModelRequest

MODEL = "sample"
# Stands for the text in the event that `deltas` repeats.
PIECE = "\0piece\0"
_WORD = re.compile(r"\S+\s*|\s+")
_DIGEST_SIZE = 32


class ProviderError(Exception):
    """An error as a provider reports it. A wire puts it in its own shape."""

    def __init__(self, message: str, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.message, self.status, self.code = message, status, code


def require(condition: object, message: str) -> None:
    """Refuse the request with a 400 unless the condition holds."""
    if not condition:
        raise ProviderError(message)


class Frame(NamedTuple):
    """One event of a stream. `delta` says what it carries a piece of, if anything."""

    data: str
    delta: Literal["reasoning", "text", "arguments"] | None = None


class Wire(ABC):
    """One provider's protocol."""

    api: ClassVar[Api]
    version: ClassVar[str] = "v1"
    # Matches the path of a request for a reply, after the version.
    endpoint: ClassVar[str]
    # The message, status and code for "key", "model", "quota", "overflow", "signature" and "overloaded".
    errors: ClassVar[Mapping[str, tuple[str, int, str | None]]]

    def error(self, kind: str, **facts: object) -> ProviderError:
        """Return one of `errors`, with the facts in its message."""
        message, status, code = self.errors[kind]
        return ProviderError(message.format(**facts), status, code)

    def key(self, request: ModelRequest) -> str | None:
        """Return the key that the request carries."""
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        return key if scheme == "Bearer" else None

    def error_headers(self, retry_after: float | None) -> dict[str, str]:
        """Return the headers of an error response."""
        return {} if retry_after is None else {"Retry-After": f"{retry_after:.15g}"}

    @abstractmethod
    def read(self, request: ModelRequest, body: Json) -> list[int] | None:
        """Fill in the request's wire-neutral fields, or raise ProviderError.

        Returns the prefixes that it marks for caching, or None if this wire caches without marks.
        """

    @abstractmethod
    def whole(self, answer: Answer, body: Json) -> Json:
        """Return the reply to a request that does not stream."""

    @abstractmethod
    def stream(self, answer: Answer, body: Json) -> Iterator[Frame]:
        """Yield the events of a reply."""

    @abstractmethod
    def error_body(self, error: ProviderError, retry_after: float | None = None) -> Json:
        """Return the body of an error response."""

    @abstractmethod
    def error_frames(self, error: ProviderError, sent: int) -> list[Frame]:
        """Return the events that end a stream with an error, after `sent` others."""

    @abstractmethod
    def describe(self, name: str, window: int | None) -> Json:
        """Return a model's entry in the list of models."""

    @abstractmethod
    def listing(self, entry: Json) -> Json:
        """Return a list of models with that one entry."""

    def sign(self, subject: str) -> str:
        """Return an opaque token. It needs no state to check, so it outlives the server that made it."""
        content = subject.encode(errors="replace")
        return base64.b64encode(hashlib.sha256(self.api.encode() + content).digest() + content).decode()

    def verify(self, token: str) -> str:
        """Return the subject of a token from `sign`, or refuse the request."""
        token = standard_base64(token)
        try:
            subject = base64.b64decode(token)[_DIGEST_SIZE:].decode()
        except ValueError:
            raise self.error("signature") from None
        if self.sign(subject) != token:
            raise self.error("signature")
        return subject


def standard_base64(text: str) -> str:
    """Translate from the URL-safe alphabet, which Google's clients use for bytes."""
    return text.replace("-", "+").replace("_", "/")


def named_event(name: str, **fields: object) -> Frame:
    """Return an event that has its name both in the `event` line and as its `type`."""
    return Frame(f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n")


def deltas(kind: Literal["reasoning", "text", "arguments"], text: str, event: Frame) -> list[Frame]:
    """Repeat the event for each piece of the text: a word, or half of a call's arguments."""
    half = len(text) // 2
    pieces = [text[:half], text[half:]] if kind == "arguments" else _WORD.findall(text)
    # Encoding the event once makes a long stream several times faster.
    before, _, after = event.data.partition(json.dumps(PIECE))
    return [Frame(before + json.dumps(piece) + after, kind) for piece in pieces]


def parse_arguments(text: str) -> Json | str:
    """Return a call's arguments as an object, or as they came if they are not one."""
    try:
        arguments = json.loads(text)
    except ValueError:
        return text
    return arguments if isinstance(arguments, dict) else text
