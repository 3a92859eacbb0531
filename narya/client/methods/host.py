from narya import operations
from narya.client.methods.common import Method


class HostMethods:
    host = Method(operations.GetHost)
    tool_servers = Method(operations.ListToolServers)
    tool_server = Method(operations.GetToolServer)
    logs = Method(operations.ListLogLines)
    restart = Method(operations.RestartToolServer)
    config = Method(operations.GetConfig)
    reload_config = Method(operations.ReloadConfig)
    openapi = Method(operations.GetOpenApi)
