"""Some providers answer a token request with a form, as early drafts of OAuth 2 did. The SDK reads JSON."""

from contextlib import aclosing
from urllib.parse import parse_qsl

import httpx2

from narya.wire.codec import encode

_MOST_BYTES = 256 * 1024


async def read_form_as_json(response: httpx2.Response) -> None:
    """A response hook. It goes by the body, since such providers also name the content type freely."""
    if response.request.headers.get("content-type") == "application/x-www-form-urlencoded":
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        body = b""
        async with aclosing(response.stream) as stream:
            async for chunk in stream:
                body += chunk
                if len(body) > _MOST_BYTES:
                    break
        text = body.decode(errors="replace").strip()
        form = dict(parse_qsl(text)) if text[:1].isalpha() else {}
        response.stream = httpx2.ByteStream(
            encode(form) if "access_token" in form or "error" in form else body
        )
