"""The tools that each source has now, without those that a rule denies."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from narya.permissions.rules import is_denied
from narya.tools.catalogue import Catalogue
from narya.tools.entry import RegistryEntry
from narya.tools.search.ranking import Search
from narya.tools.source import Tool, ToolSource


class _Cached(NamedTuple):
    """An entry, and what it was made from."""

    tools: Mapping[str, Tool]
    config: object
    entry: RegistryEntry


class Registry:
    """Derived from the sources when asked, so it cannot fall out of step with them."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.search = Search()
        self._cached = {
            with_imported: WeakKeyDictionary[ToolSource, _Cached]() for with_imported in (True, False)
        }
        self._catalogue_of = lru_cache(maxsize=32)(Catalogue)

    def entries(self, sources: Iterable[ToolSource]) -> list[RegistryEntry]:
        """Of those that are available."""
        return [self.entry(source, tools) for source in sources if (tools := source.tools) is not None]

    def catalogue(self, entries: Iterable[RegistryEntry], budget: int | None = None) -> Catalogue:
        return self._catalogue_of(tuple(entries), budget or self.budget)

    def entry(
        self, source: ToolSource, tools: Mapping[str, Tool], *, with_imported: bool = True
    ) -> RegistryEntry:
        config, cached = source.config, self._cached[with_imported].get(source)
        if cached is None or cached.tools is not tools or cached.config is not config:
            # Old catalogues go too, or each restart of a server would leave a copy of its tools in them.
            self._catalogue_of.cache_clear()
            permitted = {name: tools[name] for name in tools if not is_denied(config, name, with_imported)}
            cached = _Cached(tools, config, RegistryEntry.of(config.name, permitted, config.pin))
            self._cached[with_imported][source] = cached
        return cached.entry
