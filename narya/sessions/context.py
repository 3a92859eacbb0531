"""What one host lends to all of its sessions."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from attrs import define, field

from narya._util.tasks import Tasks
from narya.config.sessions import SessionSettings
from narya.home import Home
from narya.ladder.loading import Ladders
from narya.packages.package import PackageCode
from narya.permissions.policy import Policy
from narya.processes.reaper import Reaper
from narya.providers.registry import Providers
from narya.sessions.environments import ClientEnvironments
from narya.sessions.journal import Journal
from narya.sessions.turn import ActiveTurn
from narya.tools.call_path import ToolPath
from narya.tools.registry import Registry
from narya.toolservers.servers import ToolServers
from narya.workspace.checkpoints import Checkpoints
from narya.workspace.shell import Sandboxes
from narya.workspace.worktrees import Worktrees


@define(kw_only=True)
class SessionContext:
    home: Home
    environment: Mapping[str, str]
    tasks: Tasks
    reaper: Reaper
    journal: Journal
    providers: Providers
    path: ToolPath
    registry: Registry
    tool_servers: ToolServers
    sandboxes: Sandboxes
    checkpoints: Checkpoints
    worktrees: Worktrees
    ladders: Ladders
    # What was found wrong only when a session needed it.
    diagnostics: list[str]
    # Applies a config that was just saved, and raises NRY-1035 if it cannot be read.
    check_config: Callable[[], Awaitable[None]]
    # This is replaced when the config changes.
    settings: SessionSettings
    # This is replaced when a package is installed or removed.
    package_code: PackageCode = field(factory=PackageCode)
    # Those whose end is not in the store yet, by id.
    turns: dict[str, ActiveTurn] = field(factory=dict)
    client_environments: ClientEnvironments = field(factory=ClientEnvironments)

    def variables_of(self, session_id: str) -> Mapping[str, str]:
        """The host's, and over them those of the session's client."""
        return {**self.environment, **self.client_environments.of(session_id)}

    def policy_of(self, turn: ActiveTurn, result_folders: Sequence[Path] = ()) -> Policy:
        session, environment = turn.session, {**self.environment, **turn.environment}
        own_folders = [*result_folders, *([self.home.worktrees / session.id] if session.worktree else [])]
        directory = Path(session.working_directory)
        return Policy(lambda: turn.policy, self.settings, directory, self.home, environment, own_folders)

    def mask_keys_of(self, turn: ActiveTurn) -> Callable[[str], str]:
        return partial(self.providers.mask_keys, client_environment=turn.environment)
