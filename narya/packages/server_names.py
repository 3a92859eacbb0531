"""The names that packages' servers have in the host.

Rules, grants and hooks' matchers go by a server's name, so a name is saved when it is first given. No later
install, removal or edit of config.toml changes it.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from attrs import frozen

from narya.config.loading import parse_toml, read_text
from narya.config.package_servers import PackageServers, is_adjustment
from narya.home import Home, replace_private

_RECORD = "server-names.json"


@frozen
class NamedServers:
    # The entries of each package, by their names in the host.
    by_package: PackageServers
    diagnostics: list[str]

    def package_of(self, name: str) -> str | None:
        return next((package for package, servers in self.by_package.items() if name in servers), None)


def name_servers(home: Home, servers: PackageServers, config: Mapping[str, Any] | None) -> NamedServers:
    """Blocks. `servers` has every package, even a broken one. `config` stands in for config.toml."""
    if not any(servers.values()):
        return NamedServers({}, [])
    users = _users_servers(parse_toml(read_text(home.config), home.config) if config is None else config)
    saved = _read_owners(home)
    owners, names = dict(saved), {owner: name for name, owner in saved.items()}
    # A removed package gets its names back with its next install, unless another has needed them meanwhile.
    taken = users | {name for name, (package, _) in saved.items() if package in servers}
    by_package: dict[str, dict[str, Mapping[str, Any]]] = {package: {} for package in servers}
    diagnostics = []
    for package, entries in servers.items():
        for own_name, entry in entries.items():
            if (name := names.get((package, own_name))) is None:
                name = own_name
                while name in taken:
                    name = f"{package}-{name}"
                taken.add(name)
                owners[name] = package, own_name
            if name in users:
                diagnostics.append(
                    f'package "{package}": its server "{name}" is not started, '
                    "since config.toml declares another of that name"
                )
            else:
                by_package[package][name] = entry
    if owners != saved:
        # A full disk must not stop a host. The next reading gives the same names, and saves them.
        with suppress(OSError):
            replace_private(home.path / _RECORD, json.dumps(owners).encode())
    return NamedServers(by_package, diagnostics)


def _users_servers(config: Mapping[str, Any]) -> set[str]:
    entries = config.get("servers")
    return {
        name
        for name, entry in (entries.items() if isinstance(entries, Mapping) else ())
        if not is_adjustment(entry)
    }


def _read_owners(home: Home) -> dict[str, tuple[str, str]]:
    """For each name, the package and its own name for the server."""
    try:
        saved = json.loads((home.path / _RECORD).read_bytes())
        return {name: (str(package), str(own_name)) for name, (package, own_name) in saved.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}
