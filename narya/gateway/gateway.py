"""What all agents share."""

from collections import defaultdict
from collections.abc import Collection

from narya.calls.call import Call
from narya.calls.callers import Caller
from narya.calls.path import CallPath
from narya.catalogue.registry import Registry
from narya.gateway.agent import Agent
from narya.gateway.changes import Changes
from narya.gateway.exchange import Send
from narya.gateway.history import History
from narya.gateway.listings import Listings
from narya.gateway.merged import MergedView
from narya.gateway.rounds import Rounds
from narya.gateway.single import SingleView
from narya.gateway.view import View
from narya.tasks import Tasks
from narya.toolservers.launch import CallerContext


class Gateway:
    def __init__(self, path: CallPath, registry: Registry, tasks: Tasks) -> None:
        self.path, self.log, self.tasks = path, tasks.log, tasks
        self.rounds = Rounds(tasks)
        self.changes = Changes(path.fleet, tasks.log)
        self._registry, self._listings = registry, Listings(path, tasks)
        self._shared_histories = defaultdict[str | None, History](lambda: History(is_shared=True))
        # Nothing tells one stateless agent from another, so together they are one client.
        self._stateless_calls: set[Call] = set()
        tasks.keep_running(self.changes.run)

    def connect(
        self,
        send: Send | None,
        *,
        server: str | None = None,
        only: Collection[str] | None = None,
        context: CallerContext | None = None,
    ) -> Agent:
        """A new agent, of one `server` as it is or of the merged endpoint. It must be closed.

        Only the bridge has a `context` to give.
        """
        calls = set() if send else self._stateless_calls
        caller = Caller(
            "agent",
            is_agent=True,
            is_transient=send is None,
            obeys_imported_rules=server is None or context is None,
            context=context or CallerContext(),
            calls=calls,
        )
        history = History(is_shared=False) if send else self._shared_histories[server]
        view: View
        if server is None:
            view = MergedView(self.path, self._registry, self._listings, caller, history, only)
        else:
            view = SingleView(self.path, self._registry, caller, history, server)
        return Agent(self, caller, view, send)
