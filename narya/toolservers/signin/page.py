"""The page that a browser shows when a provider sends it back to us."""

from html import escape
from typing import Any

_HEADERS = [
    (b"content-type", b"text/html; charset=utf-8"),
    (b"content-security-policy", b"default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"),
    (b"cache-control", b"no-store"),
    (b"referrer-policy", b"no-referrer"),
    (b"connection", b"close"),
]
_STYLE = (
    ":root{color-scheme:light dark}"
    "body{font:17px/1.5 system-ui,sans-serif;max-width:34em;margin:22vh auto 0;padding:0 1.5em;"
    "overflow-wrap:anywhere}h1{font-size:1.6em;margin:.2em 0}small{opacity:.6}"
)


async def send_page(send: Any, status: int, heading: str, *paragraphs: str) -> None:
    """Everything is escaped, since the query and the provider can put any text here."""
    page = (
        '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">'
        f"<title>{escape(heading)}</title><style>{_STYLE}</style><small>Narya</small><h1>{escape(heading)}</h1>"
        + "".join(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs)
    )
    await send({"type": "http.response.start", "status": status, "headers": _HEADERS})
    await send({"type": "http.response.body", "body": page.encode(errors="replace")})
