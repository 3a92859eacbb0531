"""Packages' servers, merged with those of config.toml."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from narya._util import limits

PackageServers: TypeAlias = Mapping[str, Mapping[str, Mapping[str, Any]]]
"""The entries of each package, by their names in the host, which no other server has."""


def with_package_servers(
    declared: Mapping[str, Any], packages: PackageServers, diagnostics: list[str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """All entries, and the package of each that has one.

    An entry of the user's with no command or url adjusts the package's server of that name.
    """
    adjustments = {name: entry for name, entry in declared.items() if is_adjustment(entry)}
    packaged = {name for servers in packages.values() for name in servers}
    entries = {
        name: entry for name, entry in declared.items() if not (name in packaged and name in adjustments)
    }
    owners = {}
    for package, servers in packages.items():
        if servers and len(entries) + len(servers) > limits.SERVERS:
            diagnostics.append(
                f'package "{package}": its servers are not started: '
                f"they would pass the limit of {limits.SERVERS:,}"
            )
            continue
        # The user's own entry wins, if it was saved after the names were given.
        for name in [name for name in servers if name not in entries]:
            entry = servers[name]
            entries[name], owners[name] = _adjusted(entry, adjustments.get(name, {})), package
    return entries, owners


def is_adjustment(entry: Any) -> bool:
    """Whether it only changes a package's server, and declares none of its own."""
    return isinstance(entry, Mapping) and "command" not in entry and "url" not in entry


def _adjusted(entry: Mapping[str, Any], adjustment: Mapping[str, Any]) -> dict[str, Any]:
    """Tables such as `env` are merged, and so are `deny` and `ask`. Any other value is replaced."""
    merged = {**entry, **adjustment}
    for key in entry.keys() & adjustment.keys():
        old, new = entry[key], adjustment[key]
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            merged[key] = {**old, **new}
        elif key in ("deny", "ask") and isinstance(old, list) and isinstance(new, list):
            merged[key] = [*old, *new]
    return merged
