"""From an agent's way of writing variables to Narya's."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path, PurePath
from typing import Any

from attrs import define, field

from narya.config.table import strings_in, text
from narya.config.variables import literal

_NAME = r"(?P<name>[A-Za-z_][A-Za-z0-9_]*)"
FORMS = {
    "${userHome}": r"\$\{(?P<known>userHome|workspace(?:Folder|Root|FolderBasename)|pathSeparator|/)\}",
    "${X}": rf"\$\{{{_NAME}(?P<default>:-[^{{}}]*)?\}}",
    "$X": rf"\${_NAME}",
    "${env:X}": rf"\$\{{env:{_NAME}\}}",
    "{env:X}": rf"\{{env:{_NAME}\}}",
    "${input:id}": r"\$\{(?P<kind>input|config|command|workspaceFolder):(?P<id>[^{}]+)\}",
    "${file:path}": r"\$\{(?P<kind>file):(?P<id>[^{}]+)\}",
    "{file:path}": r"\{(?P<kind>file):(?P<id>[^{}]+)\}",
}
_NEEDED = re.compile(rf"(?<!\$)\$\{{{_NAME}\}}")
# A dollar sign that may stand right before a variable, where a plain one would make the escape `$${`.
_DOLLAR = "${NARYA_DOLLAR:-$}"


def needed_variables(value: Any) -> list[str]:
    """The variables with no default, anywhere in a converted entry."""
    return [name for each in strings_in(value) for name in _NEEDED.findall(each)]


def filled_in(value: str, variables: Mapping[str, str]) -> str:
    """The text with each of these variables replaced by its value. Any other stays as it is."""
    return _NEEDED.sub(lambda each: literal(variables[each[1]]) if each[1] in variables else each[0], value)


@define
class Translator:
    """Rewrites the values in one part of a server's entry, and notes what they refer to."""

    _forms: Collection[str]
    _server: str
    _project: Path | None
    placeholders: dict[str, str] = field(factory=dict)
    """Variables made up for an input or a file that only the agent can read, each with its meaning."""
    used: dict[str, str] = field(factory=dict)
    """Each variable in the values so far, with how the agent writes it."""
    uses_workspace: bool = False
    """Whether a value means whichever folder the agent has open."""

    def __call__(self, value: Any) -> str:
        source = text(value)
        # The patterns keep the order of `FORMS`, so that `${userHome}` is not taken for a `${X}`.
        patterns = [pattern for form, pattern in FORMS.items() if form in self._forms]
        matches = [match for pattern in patterns for match in re.finditer(pattern, source)]
        result, plain, end = "", "", 0
        for match in sorted(matches, key=re.Match.start):
            if match.start() < end:
                continue
            plain, end = plain + source[end : match.start()], match.end()
            if known := match.groupdict().get("known"):
                plain += self._known(known)
                continue
            bare = plain.rstrip("$")
            result += literal(bare) + _DOLLAR * (len(plain) - len(bare)) + self._reference(match)
            plain = ""
        return result + literal(plain + source[end:])

    def _known(self, name: str) -> str:
        if not name.startswith("workspace"):
            return str(Path.home()) if name == "userHome" else "/"
        self.uses_workspace = True
        if self._project:
            return self._project.name if name.endswith("Basename") else str(self._project)
        if name.endswith("Basename"):
            raise ValueError("${workspaceFolderBasename} has no value outside a project")
        return "."

    def _reference(self, match: re.Match[str]) -> str:
        parts = match.groupdict()
        if "name" in parts:
            self.used[parts["name"]] = match[0]
            return f"${{{parts['name']}{parts.get('default') or ''}}}"
        kind, what = parts["kind"], parts["id"]
        # A placeholder has the server's name in it, since many servers have an input called "token".
        words = f"{self._server}_{kind}_{PurePath(what).name if kind == 'file' else what}"
        name = re.sub(r"^(?=\d)|[^A-Z0-9]+", "_", words.upper())
        meaning = f"the content of {what}" if kind == "file" else f'the {kind} "{what}"'
        while self.placeholders.setdefault(name, meaning) != meaning:
            name += "_"
        self.used[name] = match[0]
        return f"${{{name}}}"
