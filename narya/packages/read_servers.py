"""From a package's .mcp.json to entries as config.toml has them."""

import os
from collections.abc import Iterable, Mapping

from narya._util import limits
from narya.config.defaults import choose_scope
from narya.config.table import subtable
from narya.config.variables import literal
from narya.importing.convert_entries import convert
from narya.importing.convert_variables import filled_in
from narya.importing.dialects import Dialect
from narya.importing.entry_command import code_paths
from narya.importing.entry_parts import Document, command_line
from narya.importing.find_files import Source
from narya.importing.read_servers import Declared
from narya.packages.folder import PackageFolder, reading

_DIALECT = Dialect("a package", variables=("${X}",), passes_environment=False)


def read_servers(
    documents: Iterable[Document], folder: PackageFolder, variables: Mapping[str, str], unsupported: list[str]
) -> dict[str, Document]:
    declared: Document = {}
    for document in documents:
        declared |= subtable(document.get("mcpServers", document))
    declared.pop("$schema", None)
    if len(declared) > limits.SERVERS:
        raise ValueError(f"there are more than the limit of {limits.SERVERS:,}")
    servers, source = {}, Source(_DIALECT, folder.root, {})
    for name, written in declared.items():
        if "${user_config." in repr(written):
            unsupported.append(f'the server "{name}", which needs userConfig')
            continue
        with reading(name):
            # As a project's server, its relative `cwd` is taken from the package's folder.
            converted = convert(Declared(source, (), name, written, folder.root), {})
            entry = converted.entry
            if "command" in entry:
                entry = _in_package(entry, folder)
            entry = _with_variables(entry, variables)
        entry["scope"], _ = choose_scope(entry)
        if "command" in entry:
            entry["env"] = entry.get("env", {}) | {key: literal(value) for key, value in variables.items()}
        switch = {} if converted.rules.enabled else {"enabled": False}
        servers[converted.name] = entry | converted.rules.as_entry() | switch
    return servers


def _in_package(entry: Document, folder: PackageFolder) -> Document:
    """A server whose own code has a relative path runs in the package's folder."""
    words = command_line(entry)
    for word in [*words, entry.get("cwd", "")]:
        if word.startswith("${CLAUDE_PLUGIN_ROOT}/"):
            folder.path(word)
    if "cwd" in entry and "${" not in entry["cwd"]:
        folder.path(os.path.expanduser(entry["cwd"]))  # noqa: PTH111
    relative = [path for path in code_paths(words) if path and not path.startswith(("/", "~", "$"))]
    # Any other operand may be a name in a registry, or a file in the user's project.
    own = [path for path in relative if path == words[0] or path.startswith(".") or folder.has(path)]
    for path in own:
        folder.path(path)
    return {"cwd": literal(folder.root)} | entry if own else entry


def _with_variables(entry: Document, variables: Mapping[str, str]) -> Document:
    def fill(value: object) -> object:
        if isinstance(value, dict):
            return _with_variables(value, variables)
        if isinstance(value, list):
            return list(map(fill, value))
        return filled_in(value, variables) if isinstance(value, str) else value

    return {key: fill(value) for key, value in entry.items()}
