"""What each MCP request means, on every front and in both eras."""

from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from inspect import iscoroutinefunction
from typing import Any

import trio
from attrs import evolve

from narya.errors import NaryaError
from narya.gateway import eras
from narya.gateway.changes import Subscriber
from narya.gateway.client import McpClient
from narya.gateway.eras import ProtocolError
from narya.gateway.exchange import Exchange, Send
from narya.wire import protocol
from narya.wire.codec import NULL, MalformedError, Message, decode, decode_fields
from narya.wire.protocol import LISTS, OLDER_REVISIONS, as_object


def receive(
    client: McpClient, message: Message, send: Send, on_cancelled: Callable[[str], None] | None = None
) -> None:
    """`send` carries the reply to this message, and all that comes before it."""
    params = message.params or {}
    if message.method is None:
        client.roots.take(message)
        client.context.questions.take(message)
    elif message.id in client.exchanges:
        error = {"code": protocol.INVALID_REQUEST, "message": "A request with this id is still in flight."}
        send(protocol.error_reply(message.id, error))
    elif message.id is not None:
        exchange = Exchange(message.id, message.method, params, client.features, send, client.exchanges)
        if on_cancelled:
            exchange.on_cancel.append(on_cancelled)
        if (
            client.roots.are_awaited
            and exchange.method not in ("initialize", "ping")
            and client.view.takes_roots()
        ):
            client.roots.when_known(partial(_route, client, exchange))
        else:
            _route(client, exchange)
    elif message.method == "notifications/roots/list_changed":
        client.roots.expect()
    elif message.method == "notifications/cancelled" and "requestId" in params:
        with suppress(MalformedError, KeyError, TypeError):
            client.exchanges[decode(params["requestId"])].cancel("the agent cancelled it")


def _route(client: McpClient, exchange: Exchange) -> None:
    """A tool call is handed on at once, with no task of its own."""
    method = exchange.method
    if not exchange.is_open:
        return
    try:
        if (meta := exchange.params.pop("_meta", None)) and meta != NULL:
            exchange.meta = decode_fields(meta)
            if protocol.META_REVISION in exchange.meta and method != "initialize":
                exchange.features = eras.modern_features(exchange.meta)
                if not client.is_introduced:
                    client.introduce(decode(exchange.meta.get(protocol.META_CLIENT) or NULL))
        if exchange.features.is_modern and "requestState" in exchange.params:
            client.context.rounds.resume(client.caller, exchange)
        elif method == "tools/call":
            if own_tool := client.view.call_tool(exchange):
                client.start(own_tool, exchange)
        elif handle := (_MODERN if exchange.features.is_modern else _OLDER).get(method):
            if iscoroutinefunction(handle):
                client.start(partial(handle, client, exchange), exchange)
            else:
                handle(client, exchange)
        else:
            raise ProtocolError(protocol.METHOD_NOT_FOUND, f"Method not found: {method}")
    except Exception as error:
        client.fail(exchange, error)


def _initialize(client: McpClient, exchange: Exchange) -> None:
    # The features are set before the task starts, since an agent may not wait for this reply to send more.
    params = {key: decode(value) for key, value in exchange.params.items()}
    requested = params.get("protocolVersion")
    revision = requested if requested in OLDER_REVISIONS else OLDER_REVISIONS[-1]
    capabilities = eras.relayed(params.get("capabilities"))
    client.features = evolve(client.features, capabilities=capabilities, revision=revision)
    client.introduce(params.get("clientInfo"))
    if "roots" in client.features.capabilities:
        client.roots.expect()

    async def answer() -> None:
        implementation, offer = await client.view.describe()
        exchange.answer({"protocolVersion": revision, "serverInfo": implementation, **offer})
        client.subscriber.watch(
            [kind for kind in LISTS if kind in offer["capabilities"]], out_of_date=client.is_resumed
        )

    client.start(answer, exchange)


def _set_log_level(client: McpClient, exchange: Exchange) -> None:
    level = exchange.text("level")
    if level not in protocol.LOG_LEVELS:
        raise ProtocolError(
            protocol.INVALID_PARAMS, f"The level must be one of {', '.join(protocol.LOG_LEVELS)}"
        )
    client.features = evolve(client.features, log_level=level)
    exchange.answer({})


async def _discover(client: McpClient, exchange: Exchange) -> None:
    implementation, offer = await client.view.describe()
    meta = {protocol.META_SERVER: implementation}
    exchange.answer({"supportedVersions": protocol.MODERN_REVISIONS, "_meta": meta, **offer})


async def _serve(client: McpClient, exchange: Exchange) -> None:
    if exchange.method.endswith("/list"):
        await client.view.settle()
        client.changes.was_given(client.view, exchange.method.partition("/")[0], exchange.features.is_modern)
    if exchange.method == "tools/list":
        client.view.list_tools(exchange)
    else:
        await client.view.serve(exchange)


async def _subscribe(client: McpClient, exchange: Exchange) -> None:
    await client.subscriber.follow(exchange.text("uri"))
    exchange.answer({})


def _unsubscribe(client: McpClient, exchange: Exchange) -> None:
    client.subscriber.unfollow(exchange.text("uri"))
    exchange.answer({})


async def _listen(client: McpClient, exchange: Exchange) -> None:
    wanted = as_object(decode(exchange.params.get("notifications") or b"{}"))
    # A stream that the bridge brings back after a restart of the host was acknowledged before.
    is_open = is_replayed = exchange.id in client.replayed
    client.replayed.discard(exchange.id)

    def notify(method: str, params: Mapping[str, Any]) -> None:
        if is_open:
            meta = {**params.get("_meta", {}), protocol.META_SUBSCRIPTION: exchange.id}
            exchange.send(protocol.notification(method, {**params, "_meta": meta}))

    kinds = [kind for kind in LISTS if wanted.get(f"{kind}ListChanged") is True]
    agreed: dict[str, Any] = {f"{kind}ListChanged": True for kind in kinds}
    uris = wanted.get("resourceSubscriptions")
    with closing(Subscriber(client.changes, client.view, notify, is_modern=True)) as subscriber:
        for uri in uris if isinstance(uris, list) else ():
            with suppress(ProtocolError, NaryaError):
                await subscriber.follow(str(uri))
                agreed.setdefault("resourceSubscriptions", []).append(uri)
        if not is_replayed:
            is_open = True
            notify(protocol.ACKNOWLEDGED, {"notifications": agreed})
        subscriber.watch(kinds, out_of_date=is_replayed)
        await trio.sleep_forever()


# Each era's requests, besides `tools/call`. An async handler gets a task, and any other runs at once.
_SHARED: dict[str, Callable[[McpClient, Exchange], Any]] = dict.fromkeys(
    ("tools/list", *eras.LISTINGS, "prompts/get", "resources/read", "completion/complete"), _serve
)
_MODERN = _SHARED | {"server/discover": _discover, "subscriptions/listen": _listen}
_OLDER = _SHARED | {
    "initialize": _initialize,
    "ping": lambda _, exchange: exchange.answer({}),
    "logging/setLevel": _set_log_level,
    "resources/subscribe": _subscribe,
    "resources/unsubscribe": _unsubscribe,
}
