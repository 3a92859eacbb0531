"""Content blocks, and the arguments of a tool or a prompt."""

from inspect import signature

GREY_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg=="
SILENCE = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQIAAACAgA=="
IMAGE = {"type": "image", "mimeType": "image/png", "data": GREY_PIXEL}
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": SILENCE}
STRING = {"type": "string"}


def text(words):
    return {"type": "text", "text": words}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Enclosed."}}


def argument_names(function):
    """Those after the server and the request."""
    return list(signature(function).parameters)[2:]
