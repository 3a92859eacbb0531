from narya import operations
from narya.client.methods.common import Method


class ProvidersMethods:
    providers = Method(operations.ListProviders)
    query_providers = Method(operations.QueryProviders)
    models = Method(operations.ListModels)
    query_models = Method(operations.QueryModels)
