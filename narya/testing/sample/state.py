"""What a sample's tools may read and change."""

from .options import Settings
from .protocol import META_SUBSCRIPTION, Json, McpSession, notification


class State:
    def __init__(self, settings: Settings, definitions: dict[str, Json]) -> None:
        self.settings, self.definitions = settings, definitions
        self.sessions: set[McpSession] = set()
        self.children: list[int] = []

    def announce(self, method: str, uri: str | None = None) -> None:
        """Tell each interested client that the tool list, or else the resource at `uri`, changed."""
        params: Json = {} if uri is None else {"uri": uri}
        for session in list(self.sessions):
            if session.revision and session.channel and (uri is None or uri in session.subscriptions):
                session.channel.send(notification(method, params))
            for request in list(session.open_requests.values()):
                if request.method != "subscriptions/listen":
                    continue
                wanted = request.params["notifications"]
                if (
                    wanted.get("toolsListChanged")
                    if uri is None
                    else uri in wanted.get("resourceSubscriptions", ())
                ):
                    request.notify(method, params | {"_meta": {META_SUBSCRIPTION: request.id}})
