"""Narya: one long-lived host for your agents' conversations and MCP tool servers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from narya.version import VERSION

if TYPE_CHECKING:
    from narya.client.asynchronous import AsyncClient
    from narya.client.blocking import Client
    from narya.errors import NaryaError, NoHostError
    from narya.host.serving import Host, open_host, serve
    from narya.model import Status, ToolServerHealth

__version__ = VERSION
__all__ = [
    "AsyncClient",
    "Client",
    "Host",
    "NaryaError",
    "NoHostError",
    "Status",
    "ToolServerHealth",
    "open_host",
    "serve",
]

# Loaded on first use, so that a command or a script pays only for what it touches.
_MODULES = {
    "AsyncClient": "client.asynchronous",
    "Client": "client.blocking",
    "Host": "host.serving",
    "NaryaError": "errors",
    "NoHostError": "errors",
    "Status": "model",
    "ToolServerHealth": "model",
    "open_host": "host.serving",
    "serve": "host.serving",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'narya' has no attribute {name!r}")
    return getattr(import_module(f"narya.{_MODULES[name]}"), name)
