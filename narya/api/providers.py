"""Providers and their models."""

from attrs import asdict

from narya.api.paging import page_of, read_cursor
from narya.api.services import Services, handles
from narya.model import ModelInfo, Page, Provider
from narya.operations import ListModels, ListProviders, QueryModels, QueryProviders


@handles
async def list_providers(services: Services, request: ListProviders) -> Page[Provider]:
    return await query_providers(services, QueryProviders(**asdict(request)))


@handles
async def query_providers(services: Services, request: QueryProviders) -> Page[Provider]:
    after = read_cursor(request.cursor, str) or ""
    providers = (await services.sessions()).providers.describe(request.environment or {})
    return page_of(((each.name, each) for each in providers if each.name > after), request.limit)


@handles
async def list_models(services: Services, request: ListModels) -> Page[ModelInfo]:
    return await query_models(services, QueryModels(**asdict(request)))


@handles
async def query_models(services: Services, request: QueryModels) -> Page[ModelInfo]:
    after = read_cursor(request.cursor, str) or ""
    models = await (await services.sessions()).providers.list_models(
        request.provider, request.environment or {}
    )
    return page_of(sorted((each.id, each) for each in models if each.id > after), request.limit)
