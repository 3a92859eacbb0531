"""The prompts and resources of many servers, fetched together so that none holds up the others."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import trio

from narya._util.tasks import Tasks
from narya.tools.caller import Caller
from narya.toolservers.instance import ToolServer
from narya.toolservers.protocol.faults import Fault
from narya.toolservers.protocol.handshake import ServerInfo
from narya.toolservers.protocol.listing import Listing, list_all
from narya.wire.codec import encode

_WAIT = 5
# The TypeScript SDK closes its connection at a message of 10 MiB. Merged names take some of the rest.
_MOST_BYTES = 8 * 1024 * 1024

Items = Mapping[str, Mapping[str, Any]]


class Listings:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._owed: set[tuple[ToolServer, Listing]] = set()
        # Keyed by the handshake's result, so that a list is forgotten with the session that gave it.
        self._last = WeakKeyDictionary[ServerInfo, dict[Listing, tuple[int, Items]]]()

    async def of(self, servers: Sequence[ToolServer], listing: Listing, caller: Caller) -> dict[str, Items]:
        """Each server's items by their key, in the order of `servers`."""
        found: dict[str, Items] = {server.name: {} for server in servers}

        async def fetch(server: ToolServer) -> None:
            found[server.name] = await self._of_one(server, listing, caller)

        async with trio.open_nursery() as nursery:
            for server in servers:
                nursery.start_soon(fetch, server)
        sizes = {server: len(encode(list(found[server.name].values()))) for server in servers}
        while sum(sizes.values()) > _MOST_BYTES:
            largest = max(sizes, key=sizes.__getitem__)
            largest.log.write(f"[narya] left its {listing.field} out of a merged list of over 8 MiB\n")
            found[largest.name], sizes[largest] = {}, 0
        return found

    async def _of_one(self, server: ToolServer, listing: Listing, caller: Caller) -> Items:
        info, version = server.snapshot.info, server.snapshot.changes.get(listing.capability, 0)
        last = self._last.setdefault(info, {}) if info else {}
        last_version, items = last.get(listing, (None, {}))
        announces_changes = info is not None and info.offers(listing.capability, "listChanged")
        # A busy server may not answer for minutes, and being busy must change nothing for an agent.
        if last_version == version and (announces_changes or server.calls.in_flight):
            return items
        with trio.move_on_after(_WAIT) as wait, suppress(Fault):
            items = await self._fetch(server, listing, caller)
            last[listing] = (version, items)
        if wait.cancelled_caught and last_version != version and (server, listing) not in self._owed:
            self._owed.add((server, listing))
            self._tasks.start_soon(self._catch_up, server, listing)
        return items

    async def _catch_up(self, server: ToolServer, listing: Listing) -> None:
        """An agent went without this list. Tell it when the server has had the time to give it."""
        session = server.session
        while session and session is server.session:
            try:
                items = await self._fetch(server, listing, Caller("host"))
            except Fault:
                if not server.calls.in_flight:
                    break
                await trio.sleep(_WAIT)
            else:
                if items:
                    session.on_lists_changed(listing.capability)
                version = session.changes[listing.capability]
                self._last.setdefault(session.info, {})[listing] = (version, items)
                break
        self._owed.remove((server, listing))

    async def _fetch(self, server: ToolServer, listing: Listing, caller: Caller) -> Items:
        ask = partial(server.look_up, caller)
        return {key: listing.mend(item) for key, item in (await list_all(ask, listing)).items()}
