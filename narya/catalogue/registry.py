"""The tools of the servers that are listed now, without those that a rule denies."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from narya.catalogue.budget import Catalogue
from narya.catalogue.search import Search
from narya.catalogue.shelf import Shelf
from narya.toolservers.fleet import Fleet
from narya.toolservers.supervisor import Supervisor


class _Made(NamedTuple):
    """A shelf, and what it was made from."""

    tools: object
    config: object
    shelf: Shelf


class Registry:
    """Derived from the supervisors' snapshots when asked, so it cannot fall out of step with them."""

    def __init__(self, fleet: Fleet, budget: int) -> None:
        self.budget = budget
        self.search = Search()
        self._fleet = fleet
        self._shelves = WeakKeyDictionary[Supervisor, _Made]()
        self._catalogue_of = lru_cache(maxsize=32)(Catalogue)

    def shelves(self, servers: Iterable[Supervisor] | None = None) -> tuple[Shelf, ...]:
        if servers is None:
            servers = self._fleet.supervisors.values()
        return tuple([self.shelf(server) for server in servers if server.snapshot.listed])

    def catalogue(self, servers: Iterable[Supervisor] | None = None) -> Catalogue:
        return self._catalogue_of(self.shelves(servers), self.budget)

    def shelf(self, server: Supervisor) -> Shelf:
        """For a server that is down, the tools that it had when it was last listed."""
        snapshot, config = server.snapshot, server.config
        made = self._shelves.get(server)
        if made is None or (
            snapshot.listed and (made.tools is not snapshot.tools or made.config is not config)
        ):
            # Or each restart of a server would leave a copy of its tools in the cache.
            self._catalogue_of.cache_clear()
            permitted = {name: tool for name, tool in snapshot.tools.items() if not config.denies(name)}
            made = self._shelves[server] = _Made(
                snapshot.tools, config, Shelf.of(server.name, permitted, config.pin)
            )
        return made.shelf
