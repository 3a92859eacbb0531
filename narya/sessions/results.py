"""From a tool's result in MCP's form, to what a model is given."""

from collections.abc import Callable, Mapping
from hashlib import blake2b
from pathlib import Path
from typing import Any

import trio
from attrs import frozen

from narya._util.text import well_formed
from narya.home import replace_private
from narya.model import ImagePart, ToolCallPart, ToolResultPart
from narya.sessions.incoming import checked_image
from narya.wire.codec import Raw, decode, decode_fields, encode
from narya.wire.protocol import as_object

_MOST_IMAGES = 20
# A larger result is converted in a thread, since that takes some milliseconds a megabyte.
_LARGE = 256 * 1024


def head_and_tail(text: str, length: int, gap: str) -> str:
    """At most `length` characters, or `gap` alone if that is longer."""
    if len(text) <= length:
        return text
    half = max(length - len(gap), 0) // 2
    return text[:half] + gap + text[len(text) - half :]


@frozen
class Results:
    most_characters: int
    # Where a result that is cut is saved whole.
    folder: Path
    mask_keys: Callable[[str], str]

    async def of_tool(self, call: ToolCallPart, result: Raw) -> ToolResultPart:
        if len(result) > min(_LARGE, 2 * self.most_characters):
            return await trio.to_thread.run_sync(self._convert, call, result, abandon_on_cancel=True)
        return self._convert(call, result)

    def of_text(
        self, call: ToolCallPart, text: str, *, is_error: bool, images: list[ImagePart] | None = None
    ) -> ToolResultPart:
        text = self.mask_keys(well_formed(text))
        if len(text) > self.most_characters:
            text = head_and_tail(text, self.most_characters, f"\n[… {self._save(text)} …]\n")
        return ToolResultPart(
            call_id=call.id, name=call.name, text=text, images=images or None, is_error=is_error
        )

    def _convert(self, call: ToolCallPart, result: Raw) -> ToolResultPart:
        fields, texts, images = decode_fields(result), [], list[ImagePart]()
        content = decode(fields.get("content", b"[]"))
        for block in map(as_object, content if isinstance(content, list) else ()):
            source = as_object(block.get("resource")) or block
            if isinstance(source.get("text"), str):
                texts.append(source["text"])
            elif len(images) < _MOST_IMAGES and (image := _image_in(source)):
                images.append(image)
            else:
                about = {
                    key: source[key] for key in ("uri", "name", "mimeType", "description") if key in source
                }
                texts.append(f"[{block.get('type')}, not shown: {encode(about).decode()}]")
        if not texts and "structuredContent" in fields:
            texts.append(bytes(fields["structuredContent"]).decode(errors="replace"))
        text = "\n".join(texts) or ("" if images else "(no output)")
        return self.of_text(call, text, is_error=decode(fields.get("isError", b"0")) is True, images=images)

    def _save(self, text: str) -> str:
        # The file is named by its content, so that the same result reads the same each time.
        content = text.encode()
        path = self.folder / f"{blake2b(content, digest_size=8).hexdigest()}.txt"
        try:
            for folder in (self.folder.parent, self.folder):
                folder.mkdir(mode=0o700, exist_ok=True)
            replace_private(path, content)
        except OSError as error:
            return f"cut from {len(text):,} characters, which could not be saved: {error.strerror}"
        return f"cut from {len(text):,} characters. Use read to page through {path}"


def _image_in(source: Mapping[str, Any]) -> ImagePart | None:
    data = source.get("data") or source.get("blob")
    try:
        return checked_image(data) if isinstance(data, str) else None
    except ValueError:
        return None
