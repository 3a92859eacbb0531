"""Noticing packages. A host that has none loads none of the code that reads them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from narya.events.log import EventLog
from narya.home import Home
from narya.model import EventType

if TYPE_CHECKING:
    from narya.packages.installed import Packages

PACKAGES_MODULE = "narya.packages.installed"

_MANIFESTS = (".claude-plugin/plugin.json", ".mcp.json", "hooks/hooks.json", "narya-package.toml")


def package_names(home: Home) -> list[str]:
    return sorted(entry.name for entry in _entries(home))


def watched_paths(home: Home) -> list[Path]:
    """The installer swaps a link, which changes the folder. A package put there by hand changes in place."""
    by_hand = sorted(entry.path for entry in _entries(home) if not _is_installers(entry))
    return [home.packages, *(Path(folder, name) for folder in by_hand for name in _MANIFESTS)]


def _entries(home: Home) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(home.packages) as entries:
            return [each for each in entries if each.name[0] != "." and (each.is_symlink() or each.is_dir())]
    except OSError:
        return []


def _is_installers(entry: os.DirEntry[str]) -> bool:
    try:
        return os.readlink(entry).startswith(".versions/")  # noqa: PTH115
    except OSError:
        return False


def unclaimed(tie_breaks: Mapping[str, str]) -> list[str]:
    """The diagnostics of a home with no package."""
    return [f"config: extensions.{slot}: no installed package claims that slot" for slot in tie_breaks]


def record_changes(events: EventLog, before: "Packages | None", after: "Packages | None") -> None:
    old, new = (each.by_name if each else {} for each in (before, after))
    for name, package in {**old, **new}.items():
        if old.get(name) == new.get(name):
            continue
        change = EventType.PACKAGE_UPDATED if name in old else EventType.PACKAGE_INSTALLED
        facts = {
            "package": name,
            "version": package.version,
            "commit": package.origin and package.origin.commit,
            "problem": package.problem,
        }
        events.record(
            change if name in new else EventType.PACKAGE_REMOVED,
            {key: value for key, value in facts.items() if value},
        )
