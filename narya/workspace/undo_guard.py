"""A turn's checkpoint, and the one question that is asked where none can be made."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import cached_property

from narya.model.choices import PolicyName
from narya.permissions.policy import Policy
from narya.permissions.verdicts import Verdict
from narya.workspace.checkpoints import TurnCheckpoint

_GRANT = "changes that cannot be undone"


class UndoGuard:
    def __init__(
        self, begin: Callable[[str | None, Mapping[str, str]], TurnCheckpoint], policy: Policy
    ) -> None:
        """`begin` takes the workspace and the environment. A turn that only reads never calls it."""
        self._begin, self._policy = begin, policy
        self._asked_about: set[str | None] = set()
        self._was_approved = self._had_command = False

    @cached_property
    def _checkpoint(self) -> TurnCheckpoint:
        return self._begin(self._policy.workspace, self._policy.environment)

    async def with_question(self, policy: PolicyName, verdict: Verdict, real_path: str | None) -> Verdict:
        """For a write to that path, or with None for a command. Call it before each `around_` method."""
        if self._was_approved or policy == "unrestricted":
            return verdict
        if not (problem := await self._checkpoint.problem(real_path)):
            return verdict
        self._asked_about.add(real_path)
        return verdict.with_question(f"this turn's changes cannot be undone, since {problem}", _GRANT)

    def around_write(self, real_path: str) -> AbstractAsyncContextManager[object]:
        self._was_approved |= real_path in self._asked_about
        return self._checkpoint.around_write(real_path)

    def around_command(self) -> AbstractAsyncContextManager[object]:
        self._was_approved |= None in self._asked_about
        self._had_command = True
        return self._checkpoint.around_command()

    async def finish(self) -> None:
        """At the end of the turn, however it ends."""
        if self._had_command:
            await self._checkpoint.finish()
