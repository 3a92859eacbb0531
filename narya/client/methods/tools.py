from narya import operations
from narya.client.methods.common import EveryItem, Method


class ToolsMethods:
    tools = Method(operations.ListTools)
    query_tools = Method(operations.QueryTools)
    catalogue = Method(operations.GetCatalogue)
    all_tools = EveryItem(operations.ListTools)
