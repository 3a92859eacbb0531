"""Whether an agent's settings may name a server. In doubt they do, since no importer knows every rule."""

import re
from pathlib import Path

from narya._util import limits
from narya.config.loading import read_text
from narya.config.table import strings_in
from narya.errors import NaryaError
from narya.importing.declarations import Declared
from narya.importing.dialects import files_matching, locate
from narya.importing.documents import read_document
from narya.importing.entry_parts import table_at
from narya.importing.rules import tools_under
from narya.importing.settings import gemini_policy_files, identifier
from narya.importing.sources import Source

# A pattern over MCP tools of any server, or a hook on all of them.
_ANY_SERVER = re.compile(r"mcp[_:(]*[.\\(\[*?]\S*[*+]|mcp[_:(]*\*|MCPExecution|mcp_tool_use", re.IGNORECASE)
_GLOB = re.compile(r"[\w*?-]*\w[\w*?-]*")


class Mentions:
    def __init__(self) -> None:
        self._texts: dict[tuple[Source, tuple[str, ...]], dict[Path, set[str] | None]] = {}

    def file_naming(self, declared: Declared) -> Path | None:
        place = (declared.source, declared.table)
        if place not in self._texts:
            self._texts[place] = {path: _texts(path, declared) for path in _settings_files(declared)}
        spellings = "|".join(map(re.escape, {declared.name, identifier(declared.name)}))
        # Not as a word of a sentence or a part of a path.
        name = re.compile(rf"(?<![a-z0-9/.-])(?:{spellings})(?![a-z0-9 -])", re.IGNORECASE)

        def names_it(text: str) -> bool:
            is_glob = "*" in text and _GLOB.fullmatch(text)
            matches_a_tool = is_glob and tools_under(f"{identifier(declared.name)}_", [text])
            return bool(matches_a_tool or name.search(text) or _ANY_SERVER.search(text))

        files = self._texts[place].items()
        return next((path for path, texts in files if texts is None or any(map(names_it, texts))), None)


def _settings_files(declared: Declared) -> list[Path]:
    source, dialect = declared.source, declared.source.dialect
    patterns = [locate(file) for file in (*dialect.files, *dialect.rule_files, *dialect.other_files)]
    patterns += gemini_policy_files(source.document)
    projects = map(Path, table_at(source.document, "projects"))
    for project in [declared.project] if declared.project else [Path.cwd(), *projects]:
        files = (*dialect.project_files, *dialect.project_rule_files, *dialect.other_project_files)
        patterns += [project / file for file in files]
    return [source.path, *(path for pattern in patterns for path in files_matching(pattern))]


def _texts(path: Path, declared: Declared) -> set[str] | None:
    """Every key and text in a file, outside the table that declares the server. None if it is unreadable."""
    if path == declared.source.path:
        document = declared.source.document
        return set(strings_in(document, table_at(document, *declared.table)))
    try:
        if path.suffix in (".json", ".jsonc", ".toml"):
            return set(strings_in(read_document(path)))
        return set(read_text(path, limits.MESSAGE_BYTES).splitlines())
    except NaryaError:
        return None
