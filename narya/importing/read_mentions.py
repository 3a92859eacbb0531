"""Whether an agent's settings may name a server. If in doubt, yes: no importer knows every rule."""

import re
from functools import lru_cache
from pathlib import Path

from narya._util import limits
from narya.config.loading import read_text
from narya.config.table import strings_in
from narya.config.text_spans import Keys
from narya.errors import NaryaError
from narya.importing.dialects import files_matching, locate
from narya.importing.entry_parts import table_at
from narya.importing.find_files import Source
from narya.importing.parse_files import read_document
from narya.importing.read_rules import gemini_policy_files, identifier
from narya.importing.read_servers import Declared
from narya.importing.rules import tools_under

# A pattern over MCP tools of any server, or a hook on all of them.
_ANY_SERVER = re.compile(r"mcp[_:(]*[.\\(\[*?]\S*[*+]|mcp[_:(]*\*|MCPExecution|mcp_tool_use", re.IGNORECASE)
_GLOB = re.compile(r"[\w*?-]*\w[\w*?-]*")


def file_naming(declared: Declared) -> Path | None:
    """The first of the agent's files that may name a server, or that cannot be read."""
    spellings = "|".join(map(re.escape, {declared.name, identifier(declared.name)}))
    # The name does not count as a word in a sentence, or as a part of a path.
    name = re.compile(rf"(?<![a-z0-9/.-])(?:{spellings})(?![a-z0-9 -])", re.IGNORECASE)

    def names_it(text: str) -> bool:
        is_glob = "*" in text and _GLOB.fullmatch(text)
        matches_a_tool = is_glob and tools_under(f"{identifier(declared.name)}_", [text])
        return bool(matches_a_tool or name.search(text) or _ANY_SERVER.search(text))

    files = _texts_by_file(declared.source, declared.table, declared.project).items()
    return next((path for path, texts in files if texts is None or any(map(names_it, texts))), None)


@lru_cache
def _texts_by_file(source: Source, table: Keys, project: Path | None) -> dict[Path, set[str] | None]:
    """Every key and text in each of the agent's files, except in the `table` that declares the server."""
    dialect = source.dialect
    patterns = [locate(file) for file in (*dialect.files, *dialect.rule_files, *dialect.other_files)]
    patterns += gemini_policy_files(source.document)
    projects = map(Path, table_at(source.document, "projects"))
    for folder in [project] if project else [Path.cwd(), *projects]:
        files = (*dialect.project_files, *dialect.project_rule_files, *dialect.other_project_files)
        patterns += [folder / file for file in files]
    others = [path for pattern in patterns for path in files_matching(pattern) if path != source.path]
    own = set(strings_in(source.document, table_at(source.document, *table)))
    return {source.path: own, **{path: _texts(path) for path in others}}


def _texts(path: Path) -> set[str] | None:
    try:
        if path.suffix in (".json", ".jsonc", ".toml"):
            return set(strings_in(read_document(path)))
        return set(read_text(path, limits.MESSAGE_BYTES).splitlines())
    except NaryaError:
        return None
