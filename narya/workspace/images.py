"""Images, within what every provider accepts. One that a provider refuses would fail the whole request."""

import io
import re
from base64 import b64encode

from narya.workspace.results import Block, ToolError

# As base64, this is 5 MB.
_MOST_BYTES = 3_750_000
_MOST_PIXELS = 8000
_SIGNATURES = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.DOTALL
)


def image_format(head: bytes) -> str | None:
    match = _SIGNATURES.match(head)
    return match.lastgroup if match else None


def read_image(descriptor: int, kind: str) -> Block:
    import imagesize  # type: ignore[import-untyped]

    with open(descriptor, "rb", closefd=False) as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise ToolError(f"The image is over the limit of {_MOST_BYTES:,} bytes. Read a smaller copy.")
    width, height = imagesize.get(io.BytesIO(content))
    if min(width, height) <= 0 or not _is_whole(content, kind):
        raise ToolError(f"The file starts as a {kind.upper()} image, but is damaged or cut short.")
    if max(width, height) > _MOST_PIXELS:
        raise ToolError(
            f"The image is {width} by {height} pixels, over the limit of {_MOST_PIXELS} a side. "
            "Read a smaller copy."
        )
    return {"type": "image", "mimeType": f"image/{kind}", "data": b64encode(content).decode()}


def _is_whole(content: bytes, kind: str) -> bool:
    if kind == "webp":
        return len(content) >= int.from_bytes(content[4:8], "little") + 8
    if kind == "jpeg":
        # The end marker must follow the start of the last scan, since a thumbnail has one too.
        return content.rfind(b"\xff\xd9") > content.rfind(b"\xff\xda") > 0
    return b"IEND" in content if kind == "png" else content.rstrip(b"\0\r\n").endswith(b";")
