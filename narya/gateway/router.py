"""What each MCP request means, on every front and in both eras."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import trio
from attrs import evolve

from narya.errors import NaryaError
from narya.gateway import eras
from narya.gateway.changes import Watcher
from narya.gateway.eras import ProtocolError
from narya.gateway.exchange import Exchange
from narya.wire import protocol
from narya.wire.codec import decode
from narya.wire.protocol import LISTS, as_object


def route(exchange: Exchange) -> None:
    """Raises `ProtocolError` or `NaryaError`. A tool call is handed on at once, with no task of its own."""
    agent, method = exchange.agent, exchange.method
    if exchange.abilities.is_modern and "requestState" in exchange.params:
        agent.gateway.rounds.resume(exchange)
    elif method == "tools/call":
        agent.view.call_tool(exchange)
    elif not (method in _AT_ONCE or method in _IN_A_TASK) or not eras.is_of_era(method, exchange.abilities):
        raise ProtocolError(protocol.METHOD_NOT_FOUND, f"Method not found: {method}")
    elif method in _AT_ONCE:
        _AT_ONCE[method](exchange)
    else:
        agent.start(_IN_A_TASK[method], exchange)


def _initialize(exchange: Exchange) -> None:
    # Not in the task, since an agent may send its next request without waiting for the reply.
    agent, params = exchange.agent, {key: decode(value) for key, value in exchange.params.items()}
    revision = eras.agreed_revision(params.get("protocolVersion"))
    capabilities = eras.relayed(params.get("capabilities"))
    agent.abilities = evolve(agent.abilities, capabilities=capabilities, revision=revision)
    agent.introduce(params.get("clientInfo"))
    if "roots" in agent.abilities.capabilities:
        agent.roots.expect()

    async def answer(_: Exchange) -> None:
        implementation, offer = await agent.view.describe()
        exchange.answer({"protocolVersion": revision, "serverInfo": implementation, **offer})
        agent.session.watch(
            [kind for kind in LISTS if kind in offer["capabilities"]], out_of_date=agent.is_resumed
        )

    agent.start(answer, exchange)


def _set_log_level(exchange: Exchange) -> None:
    level = exchange.text("level")
    if level not in protocol.LOG_LEVELS:
        raise ProtocolError(
            protocol.INVALID_PARAMS, f"The level must be one of {', '.join(protocol.LOG_LEVELS)}"
        )
    exchange.agent.abilities = evolve(exchange.agent.abilities, log_level=level)
    exchange.answer({})


async def _discover(exchange: Exchange) -> None:
    implementation, offer = await exchange.agent.view.describe()
    meta = {protocol.META_SERVER: implementation}
    exchange.answer({"supportedVersions": protocol.MODERN_REVISIONS, "_meta": meta, **offer})


async def _list_tools(exchange: Exchange) -> None:
    await exchange.agent.view.settle()
    exchange.agent.was_given("tools", exchange.abilities.is_modern)
    exchange.agent.view.list_tools(exchange)


async def _list_others(exchange: Exchange) -> None:
    await exchange.agent.view.settle()
    exchange.agent.was_given(exchange.method.partition("/")[0], exchange.abilities.is_modern)
    await _serve(exchange)


async def _serve(exchange: Exchange) -> None:
    await exchange.agent.view.serve(exchange)


async def _subscribe(exchange: Exchange) -> None:
    await exchange.agent.session.follow(exchange.text("uri"))
    exchange.answer({})


def _unsubscribe(exchange: Exchange) -> None:
    exchange.agent.session.unfollow(exchange.text("uri"))
    exchange.answer({})


async def _listen(exchange: Exchange) -> None:
    agent, wanted = exchange.agent, as_object(decode(exchange.params.get("notifications") or b"{}"))
    # A stream that the bridge brings back after a restart of the host was acknowledged before.
    is_open = is_replayed = exchange.id in agent.replayed
    agent.replayed.discard(exchange.id)

    def notify(method: str, params: Mapping[str, Any]) -> None:
        if is_open:
            meta = {**params.get("_meta", {}), protocol.META_SUBSCRIPTION: exchange.id}
            exchange.send(protocol.notification(method, {**params, "_meta": meta}))

    kinds = [kind for kind in LISTS if wanted.get(f"{kind}ListChanged") is True]
    agreed: dict[str, Any] = {f"{kind}ListChanged": True for kind in kinds}
    uris = wanted.get("resourceSubscriptions")
    with agent.watching(Watcher(agent.gateway.changes, agent.view, notify, is_modern=True)) as watcher:
        for uri in uris if isinstance(uris, list) else ():
            with suppress(ProtocolError, NaryaError):
                await watcher.follow(str(uri))
                agreed.setdefault("resourceSubscriptions", []).append(uri)
        if not is_replayed:
            is_open = True
            notify(protocol.ACKNOWLEDGED, {"notifications": agreed})
        watcher.watch(kinds, out_of_date=is_replayed)
        await trio.sleep_forever()


_AT_ONCE: dict[str, Callable[[Exchange], None]] = {
    "initialize": _initialize,
    "ping": lambda exchange: exchange.answer({}),
    "logging/setLevel": _set_log_level,
    "resources/unsubscribe": _unsubscribe,
}
_IN_A_TASK: dict[str, Callable[[Exchange], Awaitable[None]]] = {
    "server/discover": _discover,
    "subscriptions/listen": _listen,
    "tools/list": _list_tools,
    "prompts/list": _list_others,
    "resources/list": _list_others,
    "resources/templates/list": _list_others,
    "prompts/get": _serve,
    "resources/read": _serve,
    "completion/complete": _serve,
    "resources/subscribe": _subscribe,
}
