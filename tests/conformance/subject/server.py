"""The sample's protocol core, with the tools, prompts and resources that the suite asks for by name."""

from inspect import isgenerator

from narya.testing.sample.protocol import INVALID_PARAMS, META_SUBSCRIPTION, RpcError, notification
from narya.testing.sample.server import Server

from . import prompts, resources, tools
from .asking import converse


class Subject(Server):
    def __init__(self, settings):
        super().__init__(settings)
        self.offered = {"tools": dict(tools.TOOLS), "prompts": dict(prompts.PROMPTS)}
        methods = {
            "tools/list": lambda _: {"tools": self._definitions("tools", tools.schema)},
            "tools/call": lambda request: self._run("tools", request),
            "prompts/list": lambda _: {"prompts": self._definitions("prompts", prompts.arguments)},
            "prompts/get": lambda request: self._run("prompts", request),
            **resources.METHODS,
        }
        self._stateless_methods |= methods
        self._older_methods |= methods

    def grow(self, kind, function):
        """Add a tool or a prompt under a new name, and tell whoever listens."""
        self.offered[kind][f"added_{len(self.offered[kind])}"] = function
        method = f"notifications/{kind}/list_changed"
        for session in list(self.sessions):
            if session.revision and session.channel:
                session.channel.send(notification(method, {}))
            for request in list(session.open_requests.values()):
                if request.params.get("notifications", {}).get(f"{kind}ListChanged"):
                    request.notify(method, {"_meta": {META_SUBSCRIPTION: request.id}})

    def _definitions(self, kind, describe):
        return [
            {"name": name, "description": name.replace("_", " "), **describe(function)}
            for name, function in self.offered[kind].items()
        ]

    def _run(self, kind, request):
        function = self.offered[kind].get(request.params["name"])
        if function is None:
            raise RpcError(INVALID_PARAMS, f"Not among the {kind}: {request.params['name']}")
        outcome = function(self, request, **request.params.get("arguments", {}))
        return converse(request, outcome) if isgenerator(outcome) else outcome

    def _greet(self):
        greeting = super()._greet()
        greeting["capabilities"]["prompts"] = {"listChanged": True}
        return greeting

    def _listen(self, request):
        params = {"_meta": {META_SUBSCRIPTION: request.id}, "notifications": request.params["notifications"]}
        request.keep_open()
        request.notify("notifications/subscriptions/acknowledged", params)
