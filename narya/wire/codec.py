"""The one JSON codec.

Payloads stay `Raw`, that is undecoded, on their way through the host. msgspec does the work. It refuses NaN
and lone surrogates, which real servers emit, so text with those takes a slower way.
"""

import json
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from types import NoneType
from typing import Any, TypeAlias

import msgspec
from msgspec import Raw as Raw

from narya._util import limits
from narya.wire import lenient
from narya.wire.lenient import NULL as NULL

Fields: TypeAlias = dict[str, Raw]
"""A JSON object that is decoded one level deep."""

RequestId: TypeAlias = int | str

ABSENT = Raw()


class MalformedError(ValueError):
    """Text that is not the JSON that was expected."""

    # Those that it holds, as far as they could be read.
    messages: "Sequence[Message]" = ()


class NotANumberError(MalformedError):
    """NaN or Infinity. We carry them from a server, but most servers would never answer them."""

    def __init__(self, messages: "Sequence[Message]") -> None:
        super().__init__("NaN or Infinity is not JSON")
        self.messages = messages


class TooDeepError(MalformedError):
    """JSON that is nested past the limit. `message` is its envelope, if that much could be read."""

    def __init__(self, message: "Message | None" = None) -> None:
        super().__init__(limits.NESTED_TOO_DEEPLY)
        self.message, self.messages = message, [message] if message else ()


class Message(msgspec.Struct, omit_defaults=True, gc=False):
    """A JSON-RPC request, notification or reply."""

    jsonrpc: str
    id: RequestId | None = None
    method: str | None = None
    params: Fields | None = None
    result: Raw = ABSENT
    error: dict[str, Any] | None = None


class _WireMessage(Message, gc=False):
    error: Fields | None = None


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
_decode_fields = msgspec.json.Decoder(Fields).decode
_decode_message = msgspec.json.Decoder(_WireMessage).decode

_NOT_A_MESSAGE = "not a JSON-RPC message"
_FEW = 16
# Splitting takes a hundred bytes for each piece.
_SPLIT_AT_ONCE = 256 * 1024
# As signed bytes, a step in is 1 and a step out is -1.
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def encode(value: Any) -> bytes:
    """Compact JSON without ASCII escaping. A `Raw` is copied as it is."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        if isinstance(value, Mapping):
            return b"{%b}" % b",".join(encode(key) + b":" + encode(item) for key, item in value.items())
        if isinstance(value, list | tuple):
            return b"[%b]" % b",".join(map(encode, value))
        return json.dumps(value).encode()


def decode(text: bytes | Raw) -> Any:
    try:
        return _decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError):
        with _as_malformed_error():
            return json.loads(bytes(text).decode("utf-8-sig"))
    except RecursionError:
        raise TooDeepError from None


def decode_fields(text: bytes | Raw) -> Fields:
    try:
        return _decode_fields(text)
    except (msgspec.DecodeError, UnicodeDecodeError):
        with _as_malformed_error():
            members = lenient.members(bytes(text).removeprefix(BOM_UTF8), limits.ODD_MEMBERS + 1)
    except RecursionError:
        raise TooDeepError from None
    if members is None:
        raise MalformedError("expected a JSON object")
    if len(members) > limits.ODD_MEMBERS:
        raise MalformedError(
            f"an object with NaN or a lone surrogate has over {limits.ODD_MEMBERS:,} members"
        )
    return {decode(key): value for key, value in members}


def decode_messages(line: bytes, *, allow_nan: bool = True) -> Sequence[Message]:
    """The JSON-RPC message on a line, or the messages of a batch."""
    if not line.isascii():
        line = _as_valid_utf8(line)
    try:
        message = _decode_message(line)
    except msgspec.DecodeError:
        with _as_malformed_error():
            envelopes = lenient.envelopes(line)
        if not 0 < len(envelopes) <= limits.BATCH:
            raise MalformedError(f"a JSON-RPC batch has 1 to {limits.BATCH:,} messages") from None
        messages = list(map(_as_message, envelopes))
        check_nesting(line, messages[0] if len(messages) == 1 else None)
        if not allow_nan:
            check_numbers(line, messages)
        return messages
    except RecursionError:
        raise TooDeepError from None
    if len(line) > 2 * limits.NESTING:
        check_nesting(line, message)
    if message.error:
        message.error = _decode_error(message.error)
    return (message,)


def check_nesting(text: bytes, message: Message | None = None) -> None:
    """Raise `TooDeepError` if valid JSON is nested past the limit, without decoding it."""
    if _has_few(b"{", text) and _has_few(b"[", text):
        return
    brackets = text.translate(None, _NOT_STRUCTURE)
    if len(brackets) <= 2 * limits.NESTING:
        return
    if b'\\"' in text:
        brackets = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    steps = b"".join(_outside_quotes(brackets.replace(b'""', b""))).translate(_STEPS)
    # Taking out the innermost level everywhere at once beats counting, for as long as it takes out much.
    levels = 0
    while len(outer := steps.replace(b"\x01\xff", b"")) < 0.9 * len(steps):
        steps, levels = outer, levels + 1
    if levels + max(accumulate(memoryview(steps).cast("b")), default=0) > limits.NESTING:
        raise TooDeepError(message)


def checked_object(text: bytes) -> bytes:
    """The same text, if it is a JSON object. Raises `MalformedError`, or `UnicodeDecodeError`."""
    text.decode()
    decode_fields(text)
    return text


def check_numbers(text: bytes, messages: Sequence[Message] = ()) -> None:
    """Raise `NotANumberError` if text that has been read as JSON has NaN or Infinity."""
    if lenient.has_nan(text.removeprefix(BOM_UTF8)):
        raise NotANumberError(messages)


def on_one_line(text: bytes) -> bytes:
    """The same JSON, fit for newline framing. A line break can only be white space between tokens."""
    return text.replace(b"\n", b" ").replace(b"\r", b" ")


def is_object(value: Raw) -> bool:
    return bytes(memoryview(value)[:1]) == b"{"


def is_scalar(value: bytes | Raw) -> bool:
    """A scalar is safe to decode, since it takes little more memory than its text does."""
    return memoryview(value)[0] not in b"[{"


def _as_valid_utf8(line: bytes) -> bytes:
    """`Raw` would pass invalid UTF-8 on, and the reader at the other end would drop the whole message."""
    try:
        line.decode()
    except UnicodeDecodeError:
        line = line.decode(errors="replace").encode()
    return line.removeprefix(BOM_UTF8)


def _has_few(byte: bytes, text: bytes) -> bool:
    """`find` is a memchr, which passes over plain text ten times as fast as `count` or `translate`."""
    position, found = text.find(byte), 0
    while position >= 0 and found < _FEW:
        position, found = text.find(byte, position + 1), found + 1
    return position < 0


def _outside_quotes(text: bytes) -> Iterator[bytes]:
    quotes = 0
    for start in range(0, len(text), _SPLIT_AT_ONCE):
        pieces = text[start : start + _SPLIT_AT_ONCE].split(b'"')
        yield b"".join(pieces[quotes % 2 :: 2])
        quotes += len(pieces) - 1


@contextmanager
def _as_malformed_error() -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError:
        raise MalformedError(_NOT_A_MESSAGE) from None
    except (msgspec.DecodeError, ValueError) as error:
        raise MalformedError(f"not JSON: {str(error).removeprefix('JSON is malformed: ')}") from None
    except RecursionError:
        raise TooDeepError from None


def _as_message(envelope: lenient.Envelope) -> Message:
    error = None
    if is_object(envelope.error):
        error = _decode_error(decode_fields(envelope.error))
    elif (told := _decode_error({"message": envelope.error}))["message"] is not None:
        error = {"message": str(told["message"])}
    return Message(
        envelope.jsonrpc,
        id=_scalar(envelope.id, int, str),
        method=_scalar(envelope.method, str),
        params=decode_fields(envelope.params) if is_object(envelope.params) else None,
        result=envelope.result,
        error=error,
    )


def _decode_error(fields: Fields) -> dict[str, Any]:
    if sum(map(len, fields.values())) <= limits.ERROR_DATA_BYTES:
        return {key: decode(value) for key, value in fields.items()}
    kept = {key: decode(fields[key]) for key in ("code", "message") if is_scalar(fields.get(key, b"{}"))}
    return {"message": "", **kept, "data": f"Left out, since it is over {limits.ERROR_DATA_BYTES >> 20} MiB."}


def _scalar(text: Raw, *kinds: type) -> Any:
    if not is_scalar(text) or type(value := decode(text)) not in (*kinds, NoneType):
        raise MalformedError(_NOT_A_MESSAGE)
    return value
