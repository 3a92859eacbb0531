"""Whether a command only reads, and whether it can run unasked with no sandbox."""

import glob
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

from narya.permissions.commands.git import git_reading, is_harmless_repository
from narya.permissions.commands.parsing import ParsedCommand, Part
from narya.permissions.commands.readers import Reads, reads_of
from narya.permissions.commands.words import EXPANDS, Word, names

_BUILTINS = names("cd echo printf pwd test [ [[ true false :")
# After one of these, the folder, variables or programs of the other parts are not known.
_CHANGE_THE_SHELL = names("""
    . source eval exec command builtin time trap alias set shopt hash enable pushd popd export unset declare
    typeset local readonly read mapfile readarray getopts let wait printf test [ cd
""")
# They make bash or a reader run other code, or take its arguments differently.
_UNSAFE_VARIABLE = re.compile(r"BASH_ENV|BASH_FUNC_.*|BASHOPTS|SHELLOPTS|POSIXLY_CORRECT|GREP_OPTIONS")
_SHOWN_VARIABLES = re.compile(rf"{EXPANDS}\$(?:\?|(?:HOME|PWD|PATH|USER|SHELL)\b)")
_MAX_FOLDERS = 16
_MAX_PATHS = 1000


class _UnknownError(Exception):
    """What the command would read cannot be told."""


def only_reads(part: Part) -> bool:
    if not part.is_understood or part.assignments or part.may_write:
        return False
    if not part.words:
        return True
    program, arguments = part.words[0].spelling, part.words[1:]
    return (git_reading(arguments) if program == "git" else reads_of(program, arguments)) is not None


def is_harmless(
    part: Part,
    command: ParsedCommand,
    directory: str,
    environment: Mapping[str, str],
    may_read: Callable[[str], bool],
    is_in_workspace: Callable[[str], bool],
) -> bool:
    """Whether the part only reads what it may, and runs no code from the workspace. It blocks."""
    if not only_reads(part) or command.defines_function or any(map(_UNSAFE_VARIABLE.fullmatch, environment)):
        return False
    inputs = [redirection.target for redirection in part.redirections if redirection.opens_file]
    inline = [redirection.target for redirection in part.redirections if redirection.is_inline]
    # A variable could hold a key, or the path of a private file.
    if any(
        word.has_expansion and "$" in _SHOWN_VARIABLES.sub("", word.spelling)
        for word in (*part.words, *inline)
    ):
        return False
    if part.expands_here_document:
        return False
    name, arguments = (part.words[0].text, part.words[1:]) if part.words else (":", ())
    if name == "rg" and "RIPGREP_CONFIG_PATH" in environment:
        return False
    try:
        for folder in _folders(command, directory, environment):
            program = name if name in _BUILTINS else _program(name, folder, environment, is_in_workspace)
            paths = [path for word in inputs for path in _paths(word, folder, environment)]
            if name == "git" and (git := git_reading(arguments)):
                for word in git.folders:
                    folder = _path(word, folder, environment)
                if not is_harmless_repository(program, folder, environment, may_read, is_in_workspace):
                    return False
                reads = Reads(git.operands)
            else:
                reads = reads_of(name, arguments) or Reads()
            paths += [path for word in reads.paths for path in _paths(word, folder, environment)]
            if name in ("echo", "printf", "basename", "dirname", "which", "tr", "cd"):
                # A pattern lists a folder, whichever program gets the names.
                patterns = [word for word in arguments if not word.is_literal and not word.has_expansion]
                paths += [path for word in patterns for path in _paths(word, folder, environment)]
                if any(
                    word.has_expansion and re.search(rf"{EXPANDS}[*?\[{{]", word.spelling)
                    for word in arguments
                ):
                    return False
            # Given folders, `diff` follows the links in them.
            if name == "diff" and any(map(os.path.isdir, paths)):
                return False
            if reads.reads_folder:
                paths.append(folder)
            if not all(_is_ordinary(path) and may_read(path) for path in paths):
                return False
    except _UnknownError:
        return False
    return True


def _folders(command: ParsedCommand, directory: str, environment: Mapping[str, str]) -> Sequence[str]:
    """Each folder that a part could run in, since any `cd` could fail or be skipped."""
    folders = [directory]
    for part in command.parts:
        name = part.words[0].text if part.words else ""
        if (part.assignments and not name) or (name in _CHANGE_THE_SHELL and not only_reads(part)):
            raise _UnknownError
        if name != "cd":
            continue
        if len(part.words) != 2 or part.words[1].text.startswith("-") or command.has_loop:
            raise _UnknownError
        if environment.get("CDPATH") and not part.words[1].text.startswith(("/", "~/", "./", "../")):
            raise _UnknownError
        targets = [_path(part.words[1], folder, environment) for folder in folders]
        # Bash removes `..` before it follows links, and tries the other order if that fails.
        reached = [path for target in targets for path in (os.path.normpath(target), target)]
        if ".." in part.words[1].text:
            reached += [os.path.realpath(path) for path in reached]
        folders = list(dict.fromkeys(folders + [path for path in reached if os.path.isdir(path)]))
        if len(folders) > _MAX_FOLDERS or not any(map(os.path.isdir, targets)):
            raise _UnknownError
    return folders


def _program(
    name: str, folder: str, environment: Mapping[str, str], is_in_workspace: Callable[[str], bool]
) -> str:
    search = os.pathsep.join(
        os.path.join(folder, entry) for entry in environment.get("PATH", "").split(os.pathsep)
    )
    found = shutil.which(name, path=search)
    if found is None or is_in_workspace(found) or is_in_workspace(os.path.realpath(os.path.dirname(found))):
        raise _UnknownError
    return found


def _path(word: Word, folder: str, environment: Mapping[str, str]) -> str:
    if not word.is_literal:
        raise _UnknownError
    return _joined(word, folder, environment, word.text)


def _joined(word: Word, folder: str, environment: Mapping[str, str], text: str) -> str:
    if not word.starts_at_home:
        return os.path.join(folder, text)
    if "HOME" not in environment:
        raise _UnknownError
    return os.path.join(folder, environment["HOME"] + text[1:])


def _paths(word: Word, folder: str, environment: Mapping[str, str]) -> Iterator[str]:
    """Of patterns, only `*` and `?` in the last name are followed, where Python and bash agree."""
    yield (path := _joined(word, folder, environment, word.text))
    if word.prefix is None:
        return
    rest = word.text[len(word.prefix) :]
    parent, pattern = os.path.split(path)
    if word.has_expansion or re.search(r"[/\[{~]", rest) or pattern.startswith(".") or "[" in pattern:
        raise _UnknownError
    # In some locales, `?` is one byte of a character.
    matches = list(islice(glob.iglob(re.sub(r"[*?]+", "*", pattern), root_dir=parent), _MAX_PATHS + 1))
    if len(matches) > _MAX_PATHS:
        raise _UnknownError
    yield from (os.path.join(parent, name) for name in matches)


def _is_ordinary(path: str) -> bool:
    """`/proc/self` and `/dev/fd` lead elsewhere for the command than for the host."""
    real = os.path.realpath(path)
    return path == "/dev/null" or not any(
        re.match(r"/+(?:proc|dev|sys)(?:/|\Z)|/+\Z", form) for form in (os.path.normpath(path), real)
    )
