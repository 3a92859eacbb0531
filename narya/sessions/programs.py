"""Running the programs of packages on behalf of a turn."""

from collections.abc import Mapping
from functools import cached_property

from narya.model import EventType
from narya.packages.hooks.running import Finished, run_program, search_path
from narya.packages.package import Program
from narya.permissions.policy import Policy
from narya.sessions.context import SessionContext
from narya.sessions.turn import ActiveTurn
from narya.workspace.blocking import in_thread
from narya.workspace.shell import command_environment


class Programs:
    def __init__(self, context: SessionContext, turn: ActiveTurn) -> None:
        self.context, self.turn, self.mask_keys = context, turn, context.mask_keys_of(turn)
        self._environment: dict[str, str] | None = None

    @cached_property
    def policy(self) -> Policy:
        """It only says where paths lead and where a model can write."""
        return self.context.policy_of(self.turn)

    async def run(self, program: Program, given: bytes, directory: str) -> Finished:
        self._environment = self._environment or await in_thread(self._make_environment)
        return await run_program(program, given, directory, self._environment, self.context.reaper)

    def record(self, kind: EventType, program: Program, finished: Finished, data: Mapping[str, str]) -> None:
        about = {"package": program.package, **data, "durationMs": round(finished.seconds * 1000)}
        code = {"exitCode": finished.status} if isinstance(finished.status, int) else {}
        self.context.journal.record(kind, self.turn.shown, {**about, **code})

    def _make_environment(self) -> dict[str, str]:
        policy, keys = self.policy, self.context.providers.key_variables
        return command_environment(policy.environment, policy.settings.inherit_env, keys) | {
            "PATH": search_path(policy),
            "CLAUDE_PROJECT_DIR": policy.workspace or str(policy.directory),
        }
