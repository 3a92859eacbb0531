"""The tool servers that a client gives to one session, and that nobody else sees."""

from collections.abc import Mapping

from attrs import asdict, evolve

from narya._util import limits
from narya._util.masking import Secrets
from narya._util.text import one_line, well_formed
from narya.config.servers import read_server
from narya.config.types import HttpTarget, ServerConfig, StdioTarget, Unusable
from narya.config.variables import Variables
from narya.errors import invalid_request
from narya.importing.entry_command import is_narya
from narya.model.tools import ToolServerEntry
from narya.sessions.turn import ActiveTurn
from narya.toolservers.pool import Pool
from narya.toolservers.servers import ToolServers


class _NoVariables(Variables):
    def expand(self, text: str) -> str:
        return text


def read_own_servers(entries: Mapping[str, ToolServerEntry]) -> dict[str, ServerConfig]:
    """Raises `NaryaError` for a mistake in any."""
    if len(entries) > limits.SERVERS:
        raise invalid_request({"toolServers": f"the limit is {limits.SERVERS:,} servers"})
    servers = {}
    for name, given in entries.items():
        entry = asdict(given, filter=lambda _, value: value is not None)
        config = read_server(name, entry, {}, _NoVariables({}, {}, Secrets()))
        if isinstance(target := config.target, Unusable):
            raise invalid_request({"toolServers": f'"{one_line(well_formed(name), 128)}": {target.reason}'})
        if isinstance(target, HttpTarget):
            # A login is stored under its server's name, and only a declared server has that to itself.
            target = evolve(target, oauth=None)
        if not is_narya(entry):
            servers[name] = evolve(config, target=target, template=None)
    return servers


class OwnServers:
    def __init__(self, declared: ToolServers) -> None:
        # Changed in place, so that a turn on another lane never starts an instance in a closed pool.
        self.pools: dict[str, Pool] = {}
        self._declared = declared

    def follow(self, turn: ActiveTurn) -> bool:
        """Run the servers that came with the turn's message, if any did. Returns whether one was started."""
        if turn.own_servers is None:
            return False
        wanted = {
            name: _in_directory(config, turn.session.working_directory)
            for name, config in turn.own_servers.items()
            if not self._declared.declares(name)
        }
        for name in [name for name, pool in self.pools.items() if pool.config != wanted.get(name)]:
            self.pools.pop(name).close()
        new = sorted(wanted.keys() - self.pools.keys())
        for name in new:
            self.pools[name] = self._declared.start_unlisted(wanted[name], turn.environment)
        return bool(new)

    def close(self) -> None:
        while self.pools:
            self.pools.popitem()[1].close()


def _in_directory(config: ServerConfig, directory: str) -> ServerConfig:
    if isinstance(config.target, StdioTarget):
        return evolve(config, target=evolve(config.target, cwd=directory))
    return config
