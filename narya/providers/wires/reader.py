"""What the readers of replies share: gathering blocks from deltas, and making parts of them."""

import json
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from secrets import token_hex
from typing import Any, ClassVar, Literal

import msgspec
from attrs import Factory, define

from narya._util.text import well_formed
from narya.model import JsonObject
from narya.model.messages import Part, ReasoningPart, TextPart, ToolCallPart, Usage
from narya.providers.failures import AttemptError
from narya.providers.json_text import encode
from narya.providers.reply import DeltaKind, Stop
from narya.wire.codec import check_nesting

_MOST_CHARACTERS = 8 * 1024 * 1024
_MOST_BLOCKS = 10_000
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


@define(eq=False)
class Block:
    """A part that is still arriving. A call's text is its arguments, and an `unknown` block makes no part."""

    kind: Literal["text", "reasoning", "call", "unknown"]
    id: str = ""
    name: str = ""
    opaque: dict[str, Any] = Factory(dict)
    is_whole: bool = True
    earlier: list[str] = Factory(list)
    fresh: list[str] = Factory(list)

    @property
    def text(self) -> str:
        return "".join(self.earlier + self.fresh)


class Reader(ABC):
    """Reads the events of one reply. An error among them raises `AttemptError`."""

    decoder: ClassVar[msgspec.json.Decoder[Any]]

    def __init__(self, max_output: int | None = None) -> None:
        self.max_output = max_output
        self.in_order: list[Block] = []
        # The latest block with each key, since some servers use an index twice.
        self.blocks: dict[Hashable, Block] = {}
        self.usage: Usage | None = None
        self.characters = 0
        # A reply with no stop was cut off. After a stop, usage or an error may still come until it is over.
        self.stop: Stop | None = None
        self.is_over = False
        self._changed: dict[Block, None] = {}

    @abstractmethod
    def on_event(self, event: Any) -> None: ...

    def read(self, events: Iterable[bytes]) -> None:
        decode, on_event = self.decoder.decode, self.on_event
        for data in events:
            try:
                event = decode(data)
            except (ValueError, RecursionError):
                if (event := self._decode_slowly(data)) is None:
                    continue
            on_event(event)

    def open(self, key: Hashable, block: Block) -> Block:
        if len(self.in_order) >= _MOST_BLOCKS:
            raise AttemptError(f"its reply is over the limit of {_MOST_BLOCKS:,} parts")
        self.in_order.append(block)
        self.blocks[key] = block
        return block

    def write(self, block: Block, text: str) -> None:
        block.fresh.append(text)
        self._changed[block] = None

    def take_deltas(self) -> list[tuple[DeltaKind, str]]:
        """What has come since the last time, merged."""
        deltas: list[tuple[DeltaKind, str]] = []
        for block in self._changed:
            text = "".join(block.fresh)
            block.fresh.clear()
            if "\ud800" <= text[-1:] < "\udc00":
                # The other half of this surrogate pair should come with the next delta.
                block.fresh.append(text[-1])
                text = text[:-1]
            if text:
                block.earlier.append(text)
                self.characters += len(text)
                if block.kind == "text" or block.kind == "reasoning":
                    deltas.append((block.kind, well_formed(text)))
        self._changed.clear()
        if self.characters > _MOST_CHARACTERS:
            raise AttemptError(f"its reply is over the limit of {_MOST_CHARACTERS:,} characters")
        return deltas

    def finish(self, tool_names: Mapping[str, str]) -> tuple[list[Part], Stop]:
        """`tool_names` has the real name of each tool, by the name that the model was shown."""
        if self.stop is None:
            raise AttemptError("its reply was cut off", is_passing=True)
        parts: list[Part] = []
        ids: set[str] = set()
        for block in self.in_order:
            text = well_formed(block.text)
            opaque = JsonObject(_decode_object(encode(block.opaque))) if block.opaque else None
            if block.kind == "call":
                # Nine letters or digits suit every wire.
                call_id = well_formed(block.id) if block.id and block.id not in ids else token_hex(5)[:9]
                ids.update((call_id, block.id))
                may_be_cut = block is self.in_order[-1] and self.stop != "end"
                arguments = (
                    _arguments(text if text.strip() or may_be_cut else "{}") if block.is_whole else None
                )
                call = ToolCallPart(
                    id=call_id,
                    name=tool_names.get(block.name) or well_formed(block.name),
                    arguments=JsonObject(arguments or {}),
                    malformed=(text or "(nothing)") if arguments is None else None,
                    opaque=opaque,
                )
                parts.append(call)
            elif block.kind != "unknown" and (text or opaque):
                parts.append((TextPart if block.kind == "text" else ReasoningPart)(text=text, opaque=opaque))
        return parts, "tool-calls" if ids and self.stop == "end" else self.stop

    def reported_usage(self) -> Usage | None:
        return self.usage

    def on_done(self) -> None:
        """The line `data: [DONE]`, which some proxies add to any wire."""
        self.is_over = True

    def _decode_slowly(self, data: bytes) -> Any:
        """msgspec refuses a lone surrogate and broken UTF-8, which a token that splits a character gives."""
        text = data.decode(errors="replace").strip()
        if text == "[DONE]":
            self.on_done()
        if text in ("", "[DONE]"):
            return None
        try:
            return msgspec.convert(json.loads(text), self.decoder.type)
        except (ValueError, RecursionError):
            raise AttemptError(f"it sent an event that its wire does not have: {text}") from None


def _arguments(text: str) -> dict[str, Any] | None:
    try:
        arguments = _decode_object(text)
        check_nesting(text.encode())
    except (ValueError, RecursionError):
        return None
    return arguments
