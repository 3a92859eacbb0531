"""The registry and the catalogue."""

from narya.api.paging import page_of, read_cursor
from narya.api.services import Services, handles
from narya.catalogue.shelf import Item
from narya.model import CatalogueCost, JsonObject, Page, Tool
from narya.operations import GetCatalogue, ListTools


@handles(ListTools)
async def list_tools(services: Services, request: ListTools) -> Page[Tool]:
    servers = None if request.server is None else [services.fleet.find(request.server)]
    after = read_cursor(request.cursor, tuple[str, str]) or ("", "")
    keyed = (
        ((item.server, item.tool.name), _describe(item))
        for shelf in services.registry.shelves(servers)
        if shelf.server >= after[0]
        for item in shelf.items
        if (item.server, item.tool.name) > after and request.name in (None, item.tool.name)
    )
    return page_of(keyed, request.limit)


@handles(GetCatalogue)
async def get_catalogue(services: Services, _: GetCatalogue) -> CatalogueCost:
    return services.registry.catalogue().cost()


def _describe(item: Item) -> Tool:
    return Tool(server=item.server, name=item.tool.name, definition=JsonObject(dict(item.tool.definition)))
