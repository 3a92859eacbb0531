"""What a package's folder declares. Reading it runs none of its code."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from attrs import evolve, frozen

from narya._util.text import one_line
from narya.config.table import read_whole, text
from narya.importing.entry_parts import Document
from narya.ladder.sources import PackageSource
from narya.packages.folder import PackageFolder, as_list, reading
from narya.packages.package import Hook, Program, Slot
from narya.packages.read_hooks import read_command, read_hooks
from narya.packages.read_servers import read_servers

MARKETPLACE_ENTRY = ".claude-plugin/marketplace-entry.json"

_OWN_MANIFEST = "narya-package.toml"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_LINE_LENGTH = 1000
# Each part that Narya lacks, with its key in a manifest and its usual place.
_UNSUPPORTED = {
    "LSP servers": ("lspServers", ".lsp.json"),
    "monitors": ("monitors", "monitors/monitors.json"),
    "output styles": ("outputStyles", "output-styles"),
    "programs for the PATH, in bin/": ("", "bin"),
    "settings": ("settings", "settings.json"),
    "options to ask for (userConfig)": ("userConfig", ""),
    "dependencies on other packages": ("dependencies", ""),
}


@frozen(kw_only=True)
class Manifest:
    name: str
    version: str | None
    description: str
    build: tuple[str, ...] | None
    source: PackageSource
    # As config.toml would have them.
    servers: Mapping[str, Mapping[str, Any]]
    hooks: tuple[Hook, ...]
    slots: Mapping[Slot, Program]
    # A line for each part that Narya lacks, and leaves out.
    unsupported: tuple[str, ...]


def read_package(
    root: Path,
    data: Path | None = None,
    *,
    name: str | None = None,
    marketplace_entry: Mapping[str, Any] | None = None,
) -> Manifest:
    """Blocks, and raises `ValueError` with the cause. `name` overrides the one that the package has.

    `data` is its CLAUDE_PLUGIN_DATA. Without it, references to that variable stay as they are.
    """
    folder = PackageFolder(root)
    own = _read_own_manifest(folder)
    entry = folder.read(MARKETPLACE_ENTRY) if marketplace_entry is None else dict(marketplace_entry)
    plugin = entry | folder.read(".claude-plugin/plugin.json")
    about = {key: own.get(key) or plugin.get(key) or "" for key in ("name", "version", "description")}
    about = read_whole(about, dict.fromkeys(about, lambda value: one_line(text(value), _LINE_LENGTH)))
    name = check_name(name or about["name"] or folder.root.name)

    variables = {"CLAUDE_PLUGIN_ROOT": str(folder.root)} | ({"CLAUDE_PLUGIN_DATA": str(data)} if data else {})
    base = Program(package=name, command="", variables=variables)
    unsupported = [
        part
        for part, (key, place) in _UNSUPPORTED.items()
        if plugin.get(key) or (place and folder.has(place))
    ]
    with reading("hooks"):
        hooks = read_hooks(folder.documents("hooks/hooks.json", plugin.get("hooks")), base, unsupported)
    with reading("servers"):
        documents = folder.documents(".mcp.json", plugin.get("mcpServers"))
        servers = read_servers(documents, folder, variables, unsupported)
    with reading(_OWN_MANIFEST):
        slots = {
            slot: evolve(base, command=_from_package(command, folder))
            for slot, command in own.get("extensions", {}).items()
        }
    return Manifest(
        name=name,
        version=about["version"] or None,
        description=about["description"],
        build=own.get("build"),
        source=PackageSource(
            name=name,
            root=str(folder.root),
            variables=variables,
            skills=tuple(dict.fromkeys(("skills", *_places(folder, plugin, "skills")))),
            commands=_places(folder, plugin, "commands"),
            agents=_places(folder, plugin, "agents"),
            workflows=_places(folder, plugin, "workflows"),
        ),
        servers=servers,
        hooks=hooks,
        slots=slots,
        unsupported=tuple(dict.fromkeys(one_line(line, _LINE_LENGTH) for line in unsupported)),
    )


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(
            f'"{one_line(name, 100)}" cannot be a package\'s name, which is 1 to 64 letters, digits, '
            "dots, dashes and underscores, and starts with a letter or a digit"
        )
    return name


def _read_own_manifest(folder: PackageFolder) -> Document:
    readers = {
        **dict.fromkeys(("name", "version", "description"), text),
        "build": _read_build,
        "extensions": lambda table: read_whole(table, dict.fromkeys(get_args(Slot), read_command)),
    }
    document = folder.read(_OWN_MANIFEST)
    with reading(_OWN_MANIFEST):
        return read_whole(document, readers)


def _read_build(value: Any) -> tuple[str, ...]:
    command = read_command(value)
    return ("sh", "-c", command) if isinstance(command, str) else command


def _from_package(command: str | tuple[str, ...], folder: PackageFolder) -> str | tuple[str, ...]:
    """The command, with each word that is a relative path to the package's code made absolute."""
    if isinstance(command, str):
        return command
    is_path = re.compile(r"\.\.?/|\$\{CLAUDE_PLUGIN_ROOT\}/").match
    return tuple(
        str(folder.path(word))
        if is_path(word) or (word[:1] != "/" and re.search(r"/|\w\.\w", word) and folder.has(word))
        else word
        for word in command
    )


def _places(folder: PackageFolder, plugin: Document, kind: str) -> tuple[str, ...]:
    declared = plugin.get(kind) or kind
    with reading(kind):
        return tuple(str(folder.path(each).relative_to(folder.root)) for each in as_list(declared))
