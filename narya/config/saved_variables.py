"""Changing .env for the user, with its other lines kept."""

import io
import re

from dotenv.parser import parse_stream

from narya.config.editing import edit_lock
from narya.config.loading import parse_variables, read_text, unreadable
from narya.errors import NaryaError, Problem
from narya.home import Home, replace_private

# What comes before the name of a variable: blank lines, indentation and `export`.
_LEAD = re.compile(r"\s*(?:export[ \t]+)?")


def save_variable(home: Home, name: str, value: str) -> None:
    """Set one variable, atomically, in a file that only its owner can read."""
    path = home.variables
    if path.exists() and not path.is_file():
        raise unreadable(path, f"it is no plain file, so nothing was written; set {name} where it comes from")
    with edit_lock(home):
        before = read_text(path)
        after = _with_variable(before, name, value)
        if parse_variables(after)[0] != parse_variables(before)[0] | {name: value}:
            raise unreadable(
                path, f"this edit cannot be made safely, so nothing was written; set {name} by hand"
            )
        try:
            # A link is followed, since many people keep the real file with their dotfiles.
            replace_private(path.resolve(), after.encode())
        except OSError as error:
            raise NaryaError(Problem.BAD_CONFIG, f"{path} cannot be written: {error.strerror}.") from error


def _with_variable(source: str, name: str, value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    line, texts, was_set = f"{name}='{escaped}'\n", [], False
    for binding in parse_stream(io.StringIO(source)):
        text = binding.original.string
        if binding.key == name and (lead := _LEAD.match(text)):
            text, was_set = lead[0] + line, True
        texts.append(text)
    if was_set:
        return "".join(texts)
    return source + ("\n" if source and not source.endswith("\n") else "") + line
