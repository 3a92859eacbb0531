"""What all agents share."""

from collections import defaultdict
from collections.abc import Collection

from narya._util.tasks import Tasks
from narya.gateway.changes import Changes
from narya.gateway.client import McpClient
from narya.gateway.exchange import Send
from narya.gateway.history import ListingHistory
from narya.gateway.listings import Listings
from narya.gateway.merged import MergedView
from narya.gateway.questions import DirectQuestions, Rounds
from narya.gateway.relay import RelayContext
from narya.gateway.single import SingleView
from narya.tools.call_path import ToolPath
from narya.tools.caller import Caller, CallerContext
from narya.tools.registry import Registry
from narya.toolservers.servers import ToolServers


class Gateway:
    def __init__(self, path: ToolPath, tool_servers: ToolServers, registry: Registry, tasks: Tasks) -> None:
        self.tool_servers, self.tasks = tool_servers, tasks
        self.changes = Changes(tool_servers, tasks.log)
        self._path, self._registry = path, registry
        self._rounds, self._listings = Rounds(tasks), Listings(tasks)
        # Nothing tells one stateless agent from another, so together they are one client.
        self._stateless_histories = defaultdict[str | None, ListingHistory](
            lambda: ListingHistory(is_shared=True)
        )
        self._stateless_calls: set[object] = set()
        tasks.keep_running(self.changes.run)

    def connect(
        self,
        send: Send | None,
        *,
        server: str | None = None,
        only: Collection[str] | None = None,
        context: CallerContext | None = None,
    ) -> McpClient:
        """A new agent, of one `server` as it is or of the merged endpoint. It must be closed.

        A modern agent over HTTP has no `send`, and only the bridge has a `context`.
        """
        caller = Caller(
            "agent",
            is_agent=True,
            is_transient=send is None,
            obeys_imported_rules=server is None or context is None,
            context=context or CallerContext(),
            in_flight=set() if send else self._stateless_calls,
        )
        history = ListingHistory(is_shared=False) if send else self._stateless_histories[server]
        send = send or (lambda _: None)
        relaying = RelayContext(caller, self.tasks, DirectQuestions(send), self._rounds)
        parts = (
            self.tool_servers,
            self._registry,
            caller,
            only if server is None else [server],
            self._path,
            relaying,
            history,
        )
        view = MergedView(*parts, self._listings) if server is None else SingleView(*parts)
        return McpClient(relaying, view, self.changes, send)
