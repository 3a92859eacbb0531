"""The resources that agents follow. Their server sees one subscription to each, on every session."""

from collections.abc import Callable
from typing import TypeAlias

from narya.toolservers.protocol.connection import Answer
from narya.toolservers.protocol.mcp_session import McpSession, Stream
from narya.wire.codec import Fields, Raw, decode, encode

Follower: TypeAlias = Callable[[Fields], None]


class Subscriptions:
    def __init__(self) -> None:
        self._followers: dict[str, set[Follower]] = {}
        self._upstream: dict[str, Answer | Stream] = {}
        self._session: McpSession | None = None

    def use(self, session: McpSession | None) -> None:
        self._session, self._upstream = session, {}
        for uri in self._followers:
            self._subscribe(uri)
        if session:
            session.on_gap = self._after_gap
            self._after_gap()

    def add(self, uri: str, follower: Follower) -> Answer | None:
        """What the server says to the subscription, if it is connected."""
        self._followers.setdefault(uri, set()).add(follower)
        upstream = self._upstream.get(uri) or self._subscribe(uri)
        return upstream.opened if isinstance(upstream, Stream) else upstream

    def remove(self, uri: str, follower: Follower) -> None:
        followers = self._followers.get(uri, set())
        followers.discard(follower)
        if followers:
            return
        self._followers.pop(uri, None)
        upstream = self._upstream.pop(uri, None)
        if isinstance(upstream, Stream):
            upstream.close()
        elif self._session and upstream:
            self._session.connection.ask("resources/unsubscribe", {"uri": uri})

    def on_updated(self, params: Fields) -> None:
        """An update may name a resource below the one that is followed."""
        updated = str(decode(params["uri"])) if "uri" in params else ""
        for uri, followers in list(self._followers.items()):
            if updated == uri or updated.startswith(uri.rstrip("/") + "/"):
                for follower in list(followers):
                    follower(params)

    def _after_gap(self, *uris: str) -> None:
        """Updates may have been missed, so agents are told to read these resources, or all, again."""
        for uri in uris or list(self._followers):
            for follower in list(self._followers.get(uri, ())):
                follower({"uri": Raw(encode(uri))})

    def _subscribe(self, uri: str) -> Answer | Stream | None:
        session = self._session
        if session is None or not session.info.offers("resources", "subscribe"):
            return None
        if session.connection.is_modern:
            self._upstream[uri] = session.listen(
                {"resourceSubscriptions": [uri]}, lambda: self._after_gap(uri)
            )
        else:
            self._upstream[uri] = session.connection.ask("resources/subscribe", {"uri": uri})
        return self._upstream[uri]
