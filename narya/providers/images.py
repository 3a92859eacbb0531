"""Which of a conversation's images a request can carry. One too many would fail every later request."""

from base64 import b64decode
from collections import deque
from collections.abc import Sequence
from io import BytesIO
from typing import Any

from attrs import frozen

from narya.model.messages import ImagePart

# Of base64. Gemini takes 20 MB in a request, and Anthropic 32 MB.
_MOST_BYTES = 16_000_000
_MOST_IMAGES = 100
# Anthropic takes only this many if any of them has a side over `_LARGE_SIDE` pixels.
_MOST_WITH_A_LARGE_ONE = 20
_LARGE_SIDE = 2000
# A JPEG's size comes after its metadata.
_HEAD = 256 * 1024
_TYPES = {"iVBO": "image/png", "/9j/": "image/jpeg", "R0lG": "image/gif", "UklG": "image/webp"}


@frozen
class ImageRules:
    """What a wire takes in one image."""

    most_bytes: int = _MOST_BYTES
    longest_side: int | None = None
    refused_types: tuple[str, ...] = ()

    def objection(self, image: ImagePart) -> str | None:
        if (media_type := real_type(image.data)) is None:
            return "it is no PNG, JPEG, GIF or WebP"
        if media_type in self.refused_types:
            return f"this model does not take {media_type}"
        if len(image.data) > self.most_bytes:
            return f"it is over the limit of {self.most_bytes:,} bytes of base64"
        if self.longest_side and longest_side(image) > self.longest_side:
            return f"it is over the limit of {self.longest_side:,} pixels a side"
        return None


class ImageBudget:
    """Images are numbered in the order that they come. The oldest go when a request would have too many."""

    def __init__(self, rules: ImageRules) -> None:
        self._rules = rules
        self._count = 0
        self._kept: deque[tuple[int, int, bool]] = deque()
        self._objections: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self._kept)

    def objection(self, number: int) -> str | None:
        return self._objections.get(number)

    def add(self, images: Sequence[ImagePart]) -> bool:
        """Take the images of one message. True if earlier ones had to go."""
        first_new = self._count
        for number, image in enumerate(images, first_new):
            if objection := self._rules.objection(image):
                self._objections[number] = objection
            else:
                is_large = bool(self._rules.longest_side) and longest_side(image) > _LARGE_SIDE
                self._kept.append((number, len(image.data), is_large))
        self._count += len(images)
        if self._share_used() <= 1:
            return False
        # Each removal breaks the provider's cache, so room is made for many more at once.
        while self._share_used() > (0.5 if self._kept and self._kept[0][0] < first_new else 1):
            self._objections[self._kept.popleft()[0]] = "the conversation has too many"
        return True

    def drop_all(self) -> None:
        while self._kept:
            self._objections[self._kept.pop()[0]] = "the provider refused the conversation's images"

    def _share_used(self) -> float:
        most = _MOST_WITH_A_LARGE_ONE if any(is_large for *_, is_large in self._kept) else _MOST_IMAGES
        return max(len(self._kept) / most, sum(size for _, size, _ in self._kept) / _MOST_BYTES)


def real_type(data: str) -> Any:
    """By its first bytes, or None. Anthropic refuses an image whose stated type is wrong."""
    return _TYPES.get(data[:4])


def longest_side(image: ImagePart) -> int:
    """In pixels, or 0 if the header does not say."""
    import imagesize  # type: ignore[import-untyped]

    try:
        head = b64decode(image.data[: _HEAD if real_type(image.data) == "image/jpeg" else 64])
        return int(max(0, *imagesize.get(BytesIO(head))))
    except ValueError:
        return 0
