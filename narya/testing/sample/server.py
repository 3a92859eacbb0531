"""The protocol core that every transport shares."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext

from . import content, protocol
from .options import Settings
from .protocol import STATELESS_REVISION, Channel, Json, McpSession, Request, RpcError, encode
from .toolbox import Toolbox, die, write_stderr
from .tools import DEFAULT_TOOLS

_SERVER_INFO = {"name": "narya-sample", "version": "1.0.0"}
# The endings of the methods whose results say how long they may be cached.
_CACHEABLE = ("/discover", "/list", "/read")

# A method that returns None answers later, or never.
Method = Callable[[Request], Json | None]


class Server(Toolbox):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, DEFAULT_TOOLS if settings.default_tools else {})
        self.faults = frozenset(settings.faults)
        self.speaks_stateless = STATELESS_REVISION in settings.revisions
        self.older_revisions = [each for each in settings.revisions if each != STATELESS_REVISION]
        self.silent = "no-handshake" in self.faults
        self._serial_lock = threading.Lock() if settings.serial else nullcontext()
        self._journal = None
        if settings.journal:
            self._journal = os.open(settings.journal, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        shared: dict[str, Method] = dict(content.METHODS)
        if "no-tools" not in self.faults:
            shared |= {"tools/list": self._list_tools, "tools/call": self.call_tool}
        self._stateless_methods = shared | {
            "server/discover": self._discover,
            "subscriptions/listen": self._listen,
        }
        self._older_methods = shared | {
            "initialize": self._initialize,
            "ping": self._ping,
            **dict.fromkeys(("logging/setLevel", "resources/subscribe", "resources/unsubscribe"), _set_up),
        }

    def record(self, message: Json, **details: object) -> None:
        """Append to the journal, in one write so that several processes can share the file."""
        if self._journal is not None:
            entry = {"pid": os.getpid(), "time": time.time(), "message": message, **details}
            os.write(self._journal, encode(entry) + b"\n")

    def receive(self, message: Json, session: McpSession, channel: Channel) -> None:
        """Handle one message. What it causes goes to the channel, now or later."""
        with self._serial_lock:
            if not self.silent:
                self._receive(message, session, channel)

    def end(self, session: McpSession) -> None:
        """Forget a client, and cancel what it was waiting for."""
        self.sessions.discard(session)
        for request in list(session.open_requests.values()):
            request.cancel()

    def _receive(self, message: Json, session: McpSession, channel: Channel) -> None:
        method = message.get("method")
        if session.revision is None and method != "initialize":
            if "exit-unless-initialize" in self.faults:
                die("expected initialize as the first message", 1)
            if "silent-unless-initialize" in self.faults:
                return
        if "stderr-flood" in self.faults:
            write_stderr("\n".join(["flood ".ljust(127, ".")] * 8192))  # One MiB
        if method is None:
            if on_answer := session.questions.pop(message.get("id"), None):
                on_answer(message)
        elif "id" in message:
            self._answer(Request(message, session, channel, self.speaks_stateless))
        elif method == "notifications/cancelled":
            request_id = message.get("params", {}).get("requestId")
            if isinstance(request_id, int | str) and (request := session.open_requests.get(request_id)):
                request.cancel()

    def _answer(self, request: Request) -> None:
        try:
            result = self._find_method(request)(request)
        except RpcError as error:
            request.refuse(error)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            request.refuse(
                RpcError(protocol.INVALID_PARAMS, f"Invalid params for {request.method}: {error!r}")
            )
        else:
            if result is not None:
                if request.stateless and request.method.endswith(_CACHEABLE):
                    result = result | {"ttlMs": 0, "cacheScope": "private"}
                request.reply(result)

    def _find_method(self, request: Request) -> Method:
        if request.stateless or not self.older_revisions:
            if request.revision != STATELESS_REVISION:
                supported = self.settings.revisions
                requested = request.revision or request.params.get("protocolVersion", "")
                raise RpcError(
                    protocol.UNSUPPORTED_REVISION,
                    f"Unsupported protocol version: this server speaks {', '.join(supported)}",
                    {"supported": supported, "requested": requested},
                )
            if protocol.META_CAPABILITIES not in request.meta:
                raise RpcError(protocol.INVALID_PARAMS, f"_meta lacks {protocol.META_CAPABILITIES}")
        method = (self._stateless_methods if request.stateless else self._older_methods).get(request.method)
        if method is None:
            raise RpcError(protocol.METHOD_NOT_FOUND, f"Method not found: {request.method}")
        if request.revision is None and request.method not in ("initialize", "ping"):
            raise RpcError(protocol.INVALID_REQUEST, "Send initialize first")
        return method

    def _greet(self) -> Json:
        if "dies-soon" in self.faults:
            threading.Timer(1, die, ("fatal: lost the connection to the backend", 1)).start()
        capabilities: Json = {
            "prompts": {},
            "resources": {"subscribe": True},
            "completions": {},
            "logging": {},
        }
        if "no-tools" not in self.faults:
            capabilities["tools"] = {"listChanged": True}
        instructions = self.settings.instructions
        return {"capabilities": capabilities} | ({"instructions": instructions} if instructions else {})

    def _initialize(self, request: Request) -> Json:
        wanted, session = request.params["protocolVersion"], request.session
        session.revision = wanted if wanted in self.older_revisions else self.older_revisions[0]
        session.capabilities = request.params.get("capabilities", {})
        return {"protocolVersion": session.revision, "serverInfo": _SERVER_INFO, **self._greet()}

    def _discover(self, request: Request) -> Json:
        meta = {protocol.META_SERVER_INFO: _SERVER_INFO}
        return {"supportedVersions": self.settings.revisions, "_meta": meta, **self._greet()}

    def _ping(self, request: Request) -> Json | None:
        if "ping-error" in self.faults:
            raise RpcError(protocol.INTERNAL_ERROR, "This server does not handle ping")
        return None if "ignores-ping" in self.faults else {}

    def _list_tools(self, request: Request) -> Json:
        definitions = list(self.definitions.values())
        start = int(request.params.get("cursor") or 0)
        end = start + (self.settings.page_size or len(definitions))
        page: Json = {"tools": definitions[start:end]}
        if end < len(definitions):
            return page | {"nextCursor": str(end)}
        self.silent = "silent" in self.faults
        return page | {"nextCursor": str(start)} if "endless-cursor" in self.faults else page

    def _listen(self, request: Request) -> None:
        wanted = request.params["notifications"].items()
        agreed = {key: value for key, value in wanted if key in ("toolsListChanged", "resourceSubscriptions")}
        meta = {protocol.META_SUBSCRIPTION: request.id}
        # The request is opened before it is acknowledged, so that no change falls between the two.
        request.keep_open()
        request.notify("notifications/subscriptions/acknowledged", {"_meta": meta, "notifications": agreed})


def _set_up(request: Request) -> Json:
    """What an older client sets for the rest of its session."""
    if request.method == "logging/setLevel":
        request.session.log_level = request.params["level"]
    elif request.method == "resources/subscribe":
        request.session.subscriptions.add(request.params["uri"])
    else:
        request.session.subscriptions.discard(request.params["uri"])
    return {}
