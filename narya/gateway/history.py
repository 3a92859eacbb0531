"""What an agent's earlier listings mean for its next request."""

from collections.abc import Hashable, Set

import trio

# Many agents list tools only once, so their first listing waits this long for servers that are connecting.
WAIT_FOR_FIRST_LIST = 5


class ListingHistory:
    """Modern agents over HTTP cannot be told apart, so all those of one front share theirs."""

    def __init__(self, *, is_shared: bool) -> None:
        # The state of each list when it was last given, by its kind and whether the agent was modern.
        self.given: dict[tuple[str, bool], object] = {}
        self._is_shared = is_shared
        self._deadline: float | None = None
        self._awaited: Set[Hashable] = frozenset()

    def deadline(self, connecting: Set[Hashable]) -> float:
        """Only a first listing waits. In a shared history, so does the first to meet each new attempt."""
        if self._deadline is None or (self._is_shared and not connecting <= self._awaited):
            self._deadline, self._awaited = trio.current_time() + WAIT_FOR_FIRST_LIST, connecting
        return self._deadline
