"""The registry and the catalogue."""

from collections.abc import Iterator, Sequence

from narya.api.paging import page_of, read_cursor
from narya.api.services import Services, handles
from narya.catalogue.shelf import Item, Shelf
from narya.model import CatalogueCost, Page, Tool
from narya.operations import GetCatalogue, ListTools


@handles(ListTools)
async def list_tools(services: Services, request: ListTools) -> Page[Tool]:
    servers = None if request.server is None else [services.fleet.find(request.server)]
    shelves = services.registry.shelves(servers)
    keyed: Iterator[tuple[object, Item]]
    if request.query and request.query.strip():
        # Scores move when any tool changes, so a search's cursor is a position.
        seen = read_cursor(request.cursor, int) or 0
        ranked = await services.registry.search.rank(shelves, request.query)
        keyed = ((position, item) for position, item in enumerate(ranked, 1) if position > seen)
    else:
        keyed = _by_name(shelves, read_cursor(request.cursor, tuple[str, str]) or ("", ""))
    wanted = ((key, item.for_the_api) for key, item in keyed if request.name in (None, item.tool.name))
    return page_of(wanted, request.limit)


@handles(GetCatalogue)
async def get_catalogue(services: Services, _: GetCatalogue) -> CatalogueCost:
    return services.registry.catalogue().cost(services.counts.__getitem__)


def _by_name(shelves: Sequence[Shelf], after: tuple[str, str]) -> Iterator[tuple[tuple[str, str], Item]]:
    return (
        ((item.server, item.tool.name), item)
        for shelf in shelves
        if shelf.server >= after[0]
        for item in shelf.items
        if (item.server, item.tool.name) > after
    )
