"""Telling agents that a list has changed, or that a resource has been updated."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from logging import Logger
from typing import Any, NamedTuple

import trio

from narya._util.limits import WAIT_FOR_CONNECTION
from narya._util.tasks import contained
from narya.gateway.eras import ProtocolError, relayed_error
from narya.gateway.view import View
from narya.model import Status
from narya.toolservers.instance import ToolServer
from narya.toolservers.protocol.faults import Fault
from narya.toolservers.servers import ToolServers
from narya.wire import protocol
from narya.wire.codec import Fields, decode

_COALESCE = 0.1
_WAIT_FOR_SUBSCRIPTION = 2
# Stands for prompts or resources that the agent has not listed, while its servers start: those are no news.
_NOT_YET = object()

Notify = Callable[[str, Mapping[str, Any]], None]


class _Followed(NamedTuple):
    server: ToolServer
    uri: str
    on_updated: Callable[[Fields], None]


class Subscriber:
    """An older agent's session, or one of a modern agent's `subscriptions/listen` streams."""

    def __init__(self, changes: "Changes", view: View, notify: Notify, *, is_modern: bool) -> None:
        self._changes, self._view, self._notify, self._is_modern = changes, view, notify, is_modern
        self._known: dict[str, object] = {}
        self._followed: dict[str, _Followed] = {}
        changes.subscribers.add(self)

    def watch(self, kinds: Iterable[str], *, out_of_date: bool = False) -> None:
        """Tell of any difference from these lists as the agent last had them, or else as they are."""
        for kind in kinds:
            given = self._view.history.given.get((kind, self._is_modern))
            if given is None and not out_of_date:
                is_early = kind != "tools" and self._view.connecting()
                self._known[kind] = _NOT_YET if is_early else self._state_of(kind)
            else:
                self._known[kind] = given
                self._changes.check_soon()

    def was_given(self, view: View, kind: str) -> None:
        if view is self._view and kind in self._known:
            self._known[kind] = self._state_of(kind)

    def check(self) -> None:
        for uri, followed in list(self._followed.items()):
            # A server that is switched off and on, or given another scope, comes back as another instance.
            if (server := self._view.find(followed.server.name)) and server is not followed.server:
                self.unfollow(uri)
                self._followed[uri] = followed._replace(server=server)
                server.subscriptions.add(followed.uri, followed.on_updated)
        for kind, known in self._known.items():
            if known is _NOT_YET:
                self.watch([kind])
            elif (state := self._state_of(kind)) != known:
                self._known[kind] = state
                self._notify(protocol.list_changed(kind), {})

    async def follow(self, uri: str) -> None:
        """Raises `ProtocolError` if the server refuses."""
        server, own_uri = await self._view.locate(uri, self._is_modern)

        def on_updated(params: Fields) -> None:
            with contained(self._changes.log, "telling an agent of an update"):
                if self._view.find(server.name):
                    updated = uri.removesuffix(own_uri) + str(decode(params["uri"]))
                    self._notify(
                        "notifications/resources/updated", {**_without_subscription(params), "uri": updated}
                    )

        with trio.move_on_after(WAIT_FOR_CONNECTION):
            while server.snapshot.status is Status.CONNECTING:
                await self._changes.tool_servers.changed()
        if self not in self._changes.subscribers:
            return
        answer = server.subscriptions.add(own_uri, on_updated)
        self.unfollow(uri)
        self._followed[uri] = _Followed(server, own_uri, on_updated)
        self._changes.check_soon()
        # If the server is busy or gone, the subscription stands, and is made when it is back.
        with trio.move_on_after(_WAIT_FOR_SUBSCRIPTION), suppress(Fault):
            if answer and (error := (await answer.get()).error):
                self.unfollow(uri)
                error = dict(relayed_error("resources/subscribe", error, from_modern=False, to_modern=False))
                raise ProtocolError(error["code"], error["message"], error.get("data"))

    def unfollow(self, uri: str) -> None:
        if followed := self._followed.pop(uri, None):
            followed.server.subscriptions.remove(followed.uri, followed.on_updated)

    def close(self) -> None:
        self._changes.subscribers.discard(self)
        for uri in list(self._followed):
            self.unfollow(uri)

    def _state_of(self, kind: str) -> object:
        return self._view.state_of(kind, self._is_modern)


def _without_subscription(params: Fields) -> dict[str, Any]:
    meta = protocol.as_object(decode(params["_meta"])) if "_meta" in params else {}
    meta.pop(protocol.META_SUBSCRIPTION, None)
    return {key: value for key, value in params.items() if key != "_meta"} | ({"_meta": meta} if meta else {})


class Changes:
    """Compares what each agent knows with what is so, a moment after any server's lists may have changed."""

    def __init__(self, tool_servers: ToolServers, log: Logger) -> None:
        self.tool_servers, self.log = tool_servers, log
        self.subscribers: set[Subscriber] = set()
        self._due = trio.Event()
        tool_servers.listeners.append(lambda _before, _after: self.check_soon())

    def was_given(self, view: View, kind: str, is_modern: bool) -> None:
        """The agent is about to get this list as it is now, so no earlier change is news to it."""
        view.history.given[kind, is_modern] = view.state_of(kind, is_modern)
        for subscriber in self.subscribers:
            subscriber.was_given(view, kind)

    def check_soon(self) -> None:
        self._due.set()

    async def run(self) -> None:
        while True:
            await self._due.wait()
            await trio.sleep(_COALESCE)
            self._due = trio.Event()
            for subscriber in list(self.subscribers):
                with contained(self.log, "telling an agent of a change"):
                    subscriber.check()
