"""What an agent's earlier listings mean for its next request."""

from collections.abc import Hashable, Set

import trio

# Many agents list only once.
WAIT_FOR_FIRST_LIST = 5


class History:
    """Modern agents over HTTP cannot be told apart, so all those of one front share theirs."""

    def __init__(self, *, is_shared: bool) -> None:
        # The state of each list when it was last given, by its kind and whether the agent was modern.
        self.given: dict[tuple[str, bool], object] = {}
        self._is_shared = is_shared
        self._patience_ends: float | None = None
        self._awaited: Set[Hashable] = frozenset()

    def patience_ends(self, connecting: Set[Hashable]) -> float:
        """Only a first listing waits. In a shared history, so does the first to meet each new attempt."""
        if self._patience_ends is None or (self._is_shared and not connecting <= self._awaited):
            self._patience_ends, self._awaited = trio.current_time() + WAIT_FOR_FIRST_LIST, connecting
        return self._patience_ends
