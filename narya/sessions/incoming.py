"""Checking what a person sends, before any of it is stored."""

from base64 import b64decode
from collections.abc import Callable, Mapping, Sequence

from narya._util.limits import USER_MESSAGE_BYTES
from narya._util.text import one_line, well_formed
from narya.errors import NaryaError, Problem, invalid_request
from narya.model import ImagePart, Part, TextPart
from narya.providers.images import real_type
from narya.providers.registry import Providers

_TITLE_LENGTH = 80
_GIVEN_TITLE_LENGTH = 256


def checked_image(data: str) -> ImagePart:
    """With the type that its bytes have. Raises `ValueError`, since a bad one fails every request."""
    data = "".join(data.split())
    b64decode(data, validate=True)
    if (media_type := real_type(data)) is None:
        raise ValueError("it is no PNG, JPEG, GIF or WebP")
    return ImagePart(media_type=media_type, data=data)


def checked_parts(text: str, images: Sequence[ImagePart], mask_keys: Callable[[str], str]) -> list[Part]:
    text = well_formed(text)
    if len(text.encode()) + sum(len(image.data) * 3 // 4 for image in images) > USER_MESSAGE_BYTES:
        message = f"The message is over the limit of {USER_MESSAGE_BYTES >> 20} MiB, with its images."
        raise NaryaError(Problem.TOO_LARGE, message)
    parts: list[Part] = [TextPart(text=mask_keys(text))] if text.strip() else []
    for index, image in enumerate(images):
        try:
            parts.append(checked_image(image.data))
        except ValueError as cause:
            raise invalid_request(
                {f"images[{index}].data": f"expected an image in base64 ({cause})"}
            ) from None
    if not parts:
        raise invalid_request({"text": "the message is empty"})
    return parts


def checked_title(text: str, providers: Providers, environment: Mapping[str, str]) -> str | None:
    return one_line(providers.mask_keys(well_formed(text), environment), _GIVEN_TITLE_LENGTH) or None


def title_from(parts: Sequence[Part]) -> str | None:
    first = parts[0] if parts else None
    return one_line(first.text.lstrip()[:1000], _TITLE_LENGTH) if isinstance(first, TextPart) else None
