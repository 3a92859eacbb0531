"""The tools of the servers that are listed now, without those that a rule denies."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from narya.catalogue.budget import Catalogue
from narya.catalogue.search import Search
from narya.catalogue.shelf import Shelf
from narya.model import Status
from narya.toolservers.fleet import Fleet
from narya.toolservers.supervisor import Supervisor
from narya.toolservers.tools import Tool


class _Made(NamedTuple):
    """A shelf, and what it was made from."""

    tools: Mapping[str, Tool]
    config: object
    shelf: Shelf


class Registry:
    """Derived from the supervisors' snapshots when asked, so it cannot fall out of step with them."""

    def __init__(self, fleet: Fleet, budget: int) -> None:
        self.budget = budget
        self.search = Search()
        self._fleet = fleet
        self._shelves = {each: WeakKeyDictionary[Supervisor, _Made]() for each in (True, False)}
        self._catalogue_of = lru_cache(maxsize=32)(Catalogue)

    def shelves(self, servers: Iterable[Supervisor]) -> tuple[Shelf, ...]:
        return tuple([self.shelf(server) for server in servers if server.snapshot.listed])

    def catalogue(self, servers: Iterable[Supervisor] | None = None) -> Catalogue:
        """That of an agent with these instances, or else of the instances that health describes."""
        if servers is None:
            return self._catalogue_of(self.shelves(self._fleet.representatives), self.budget)
        # Many agents list only once, so a server that is slow to start is shown as it last was.
        shown = [
            each
            for each in servers
            if each.snapshot.listed or (each.expected_tools and each.snapshot.status is Status.CONNECTING)
        ]
        return self._catalogue_of(tuple(map(self.shelf, shown)), self.budget)

    def shelf(self, server: Supervisor, *, with_imported: bool = True) -> Shelf:
        """For a server that is down, the tools that it had when it was last listed."""
        snapshot, config, shelves = server.snapshot, server.config, self._shelves[with_imported]
        made = shelves.get(server)
        tools = snapshot.tools if snapshot.listed else made.tools if made else server.expected_tools
        if made is None or made.tools is not tools or made.config is not config:
            # Or each restart of a server would leave a copy of its tools in the cache.
            self._catalogue_of.cache_clear()
            permitted = {
                name: tool
                for name, tool in tools.items()
                if not config.denies(name, with_imported=with_imported)
            }
            made = shelves[server] = _Made(tools, config, Shelf.of(server.name, permitted, config.pin))
        return made.shelf
