"""Reaching the host, which is started whenever the editor needs it."""

import asyncio
from contextlib import suppress
from typing import Any

from narya.client.asynchronous import AsyncClient
from narya.daemon.lifecycle import start_host
from narya.errors import NoHostError
from narya.operations import Operation


class StartingClient(AsyncClient):
    async def fetch(self, operation: Operation[Any]) -> bytes:
        # Any other request may have been carried out by a host that then went away, so it is sent only once.
        if operation.http_method == "GET" or getattr(operation, "key", None):
            for wait in (0, 1):
                with suppress(NoHostError):
                    return await super().fetch(operation)
                # A host that is stopping may still listen for a moment.
                await asyncio.sleep(wait)
                await asyncio.to_thread(start_host, self.home)
        else:
            await asyncio.to_thread(start_host, self.home)
        return await super().fetch(operation)
