"""From an agent's way of writing variables to Narya's."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any

from narya.config.table import strings_in, text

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
# Written plainly before a reference, a dollar sign would escape it.
_DOLLAR = "${NARYA_DOLLAR:-$}"


def literal(value: object) -> str:
    return str(value).replace("${", "$${")


def needed_variables(value: Any) -> list[str]:
    """The variables with no default, anywhere in a converted entry."""
    return [name for each in strings_in(value) for name in _NEEDED.findall(each)]


def filled_in(value: str, variables: Mapping[str, str]) -> str:
    """With each variable that has a value replaced by it."""
    return _NEEDED.sub(lambda each: literal(variables[each[1]]) if each[1] in variables else each[0], value)


class Translator:
    """Rewrites the values of one server."""

    def __init__(self, forms: Iterable[str], server: str, project: Path | None) -> None:
        self._forms = [re.compile(pattern) for form, pattern in FORMS.items() if form in forms]
        self._server = server
        self._project = project
        self.stand_ins: dict[str, str] = {}
        """The variables made for what only the agent can fill in, each with what it stands for."""
        self.used: dict[str, str] = {}
        """Each variable in the values so far, with how the agent writes it."""
        self.follows_the_agent = False
        """Whether a value means whichever folder the agent has open."""

    def __call__(self, value: Any) -> str:
        source = text(value)
        matches = [match for form in self._forms for match in form.finditer(source)]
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
        if self._project:
            return self._project.name if name.endswith("Basename") else str(self._project)
        if name.endswith("Basename"):
            raise ValueError("${workspaceFolderBasename} has no value outside a project")
        self.follows_the_agent = True
        return "."

    def _reference(self, match: re.Match[str]) -> str:
        parts = match.groupdict()
        if "name" in parts:
            self.used[parts["name"]] = match[0]
            return f"${{{parts['name']}{parts.get('default') or ''}}}"
        kind, what = parts["kind"], parts["id"]
        # With the server's name, since many call theirs "token" and mean different ones.
        words = f"{self._server}_{kind}_{PurePath(what).name if kind == 'file' else what}"
        name = re.sub(r"^(?=\d)|[^A-Z0-9]+", "_", words.upper())
        meaning = f"the content of {what}" if kind == "file" else f'the {kind} "{what}"'
        while self.stand_ins.setdefault(name, meaning) != meaning:
            name += "_"
        self.used[name] = match[0]
        return f"${{{name}}}"
