"""A connection that has shaken hands, and what its server offers now."""

from collections.abc import Callable, Mapping
from typing import Any

import trio

from narya.toolservers.connection import Answer, Connection
from narya.toolservers.faults import Fault
from narya.toolservers.handshake import Profile
from narya.toolservers.tools import Tool, list_tools
from narya.wire.codec import Message
from narya.wire.protocol import as_object

_LISTS = ("tools", "prompts", "resources")
# A server that announces a change whenever it is listed must not keep us both spinning.
_RELIST_PAUSE = 0.1
_LISTEN_PAUSE = 1
_LONGEST_PAUSE = 60


class Session:
    def __init__(self, connection: Connection, profile: Profile, log: Callable[[str], None]) -> None:
        self.connection = connection
        self.profile = profile
        self.tools: Mapping[str, Tool] = {}
        self._log = log
        self._tools_changed = trio.Event()
        self._first_ping: Answer | None = None
        self._listening: Answer | None = None

    @property
    def probe_method(self) -> str:
        """The cheapest round trip that this server is known to answer."""
        if self._first_ping is None:
            return "server/discover"
        if isinstance(self._first_ping.outcome, Message):
            return "ping"
        return next((f"{kind}/list" for kind in _LISTS if kind in self.profile.capabilities), "ping")

    async def start(self) -> None:
        """Raises `Fault`."""
        if self.connection.is_modern:
            self._listen()
        else:
            self._first_ping = self.connection.ask("ping", {})
        self.connection.on_tools_changed = lambda: self._tools_changed.set()
        if "tools" in self.profile.capabilities:
            await self._list_tools()

    async def follow(self, on_tools: Callable[[], None]) -> None:
        """Keep `tools` current, until cancelled."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._keep_listening)
            pause = _RELIST_PAUSE
            while True:
                await self._tools_changed.wait()
                self._tools_changed = trio.Event()
                try:
                    await self._list_tools()
                except Fault as fault:
                    self._log(f"kept the earlier tools, because listing them failed: {fault.cause}")
                    self._tools_changed.set()
                    pause = min(pause * 4, _LONGEST_PAUSE)
                else:
                    on_tools()
                    pause = _RELIST_PAUSE
                await trio.sleep(pause)

    async def _list_tools(self) -> None:
        tools = self.connection.transport.admit(await list_tools(self.connection, self._log))
        if tools != self.tools:
            self.tools = tools

    def _listen(self) -> None:
        wanted: dict[str, Any] = {
            f"{kind}ListChanged": True
            for kind in _LISTS
            if as_object(self.profile.capabilities.get(kind)).get("listChanged")
        }
        if wanted:
            self._listening = self.connection.ask("subscriptions/listen", {"notifications": wanted})

    async def _keep_listening(self) -> None:
        """A modern server sends change notices only while a `subscriptions/listen` is open."""
        pause = _LISTEN_PAUSE
        while self._listening:
            began = trio.current_time()
            await self._listening.arrived.wait()
            lasted = trio.current_time() - began > _LONGEST_PAUSE
            pause = _LISTEN_PAUSE if lasted else min(pause * 2, _LONGEST_PAUSE)
            await trio.sleep(pause)
            self._listen()
            if "tools" in self.profile.capabilities:
                self._tools_changed.set()
