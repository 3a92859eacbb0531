"""The prompts and resources of many servers, fetched together so that none holds up the others."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import trio

from narya.calls.callers import Caller
from narya.calls.path import CallPath
from narya.errors import NaryaError
from narya.tasks import Tasks
from narya.toolservers.faults import Fault
from narya.toolservers.handshake import Profile
from narya.toolservers.supervisor import Supervisor
from narya.toolservers.tools import list_all

_WAIT = 5

Items = Mapping[str, Mapping[str, Any]]


class Listing(NamedTuple):
    method: str
    capability: str
    field: str
    key: str


PROMPTS = Listing("prompts/list", "prompts", "prompts", "name")
RESOURCES = Listing("resources/list", "resources", "resources", "uri")
TEMPLATES = Listing("resources/templates/list", "resources", "resourceTemplates", "uriTemplate")


class Listings:
    def __init__(self, path: CallPath, tasks: Tasks) -> None:
        self._path, self._tasks = path, tasks
        self._owed: set[tuple[Supervisor, Listing]] = set()
        # A session's profile lasts exactly as long as its lists are of any use.
        self._last = WeakKeyDictionary[Profile, dict[Listing, tuple[int, Items]]]()

    async def of(self, servers: Sequence[Supervisor], listing: Listing, caller: Caller) -> dict[str, Items]:
        """Each server's items by their key, in the order of `servers`."""
        found: dict[str, Items] = {server.name: {} for server in servers}

        async def fetch(server: Supervisor) -> None:
            found[server.name] = await self._of_one(server, listing, caller)

        async with trio.open_nursery() as nursery:
            for server in servers:
                nursery.start_soon(fetch, server)
        return found

    async def _of_one(self, server: Supervisor, listing: Listing, caller: Caller) -> Items:
        profile, version = server.snapshot.profile, server.snapshot.changes.get(listing.capability, 0)
        last = self._last.setdefault(profile, {}) if profile else {}
        last_version, items = last.get(listing, (None, {}))
        announces_changes = profile is not None and profile.offers(listing.capability, "listChanged")
        # A busy server may not answer for minutes, and being busy must change nothing for an agent.
        if last_version == version and (announces_changes or server.traffic.in_flight):
            return items
        with trio.move_on_after(_WAIT) as wait, suppress(Fault, NaryaError):
            items = await self._fetch(server, listing, caller)
            last[listing] = (version, items)
        if wait.cancelled_caught and last_version != version and (server, listing) not in self._owed:
            self._owed.add((server, listing))
            self._tasks.start_soon(self._catch_up, server, listing)
        return items

    async def _catch_up(self, server: Supervisor, listing: Listing) -> None:
        """An agent went without this list. Tell it when the server has had the time to give it."""
        session = server.session
        while session and session is server.session:
            try:
                items = await self._fetch(server, listing, Caller("host"))
            except (Fault, NaryaError):
                if not server.traffic.in_flight:
                    break
                await trio.sleep(_WAIT)
            else:
                if items:
                    session.on_lists_changed(listing.capability)
                version = session.changes[listing.capability]
                self._last.setdefault(session.profile, {})[listing] = (version, items)
                break
        self._owed.remove((server, listing))

    async def _fetch(self, server: Supervisor, listing: Listing, caller: Caller) -> Items:
        ask = partial(self._path.ask, caller, server)
        return await list_all(ask, listing.method, listing.field, listing.key)
