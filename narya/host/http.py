"""The API's server. Quart and Hypercorn are half of what a host imports, so this is loaded late."""

from narya.api.app import Api
from narya.api.services import Services
from narya.gateway.gateway import Gateway
from narya.gateway.http.routes import McpRoutes
from narya.wire.http_server import HttpServer


def api_server(services: Services, gateway: Gateway) -> HttpServer:
    return HttpServer(McpRoutes(gateway, Api(services)), services.host.tasks.log)
