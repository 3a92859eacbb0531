"""Whether a command only reads, and whether it can run unasked with no sandbox."""

import os
import re
import shutil
from collections.abc import Callable, Mapping

from narya.permissions.commands.git import git_reading, is_harmless_repository
from narya.permissions.commands.parsing import ParsedCommand, Part
from narya.permissions.commands.paths import UnknownError, folders_of, is_the_same_for_all, path_of, paths_of
from narya.permissions.commands.readers import NEVER_WRITE, OPEN_NO_FILE, Reads, reads_of
from narya.permissions.commands.words import EXPANDS, Word, names

_BUILTINS = names("cd echo printf pwd test [ [[ true false :")
# After one of these, the folder, variables or programs of the other parts are not known.
_CHANGE_THE_SHELL = names("""
    . source eval exec command builtin time trap alias set shopt hash enable pushd popd export unset declare
    typeset local readonly read mapfile readarray getopts let wait printf test [
""")
# They make bash or a reader run other code, or take its arguments differently.
_UNSAFE_VARIABLE = re.compile(r"BASH_ENV|BASH_FUNC_.*|BASHOPTS|SHELLOPTS|POSIXLY_CORRECT|GREP_OPTIONS")
# Any other variable could hold a key.
_PUBLIC_VARIABLE = re.compile(rf"{EXPANDS}\$(?:\?|(?:HOME|PWD|PATH|USER|SHELL)\b)")


def only_reads(part: Part) -> bool:
    if not part.is_understood or part.assignments or part.may_write:
        return False
    if not part.words:
        return True
    program, arguments = part.words[0].spelling, part.words[1:]
    if program == "git":
        return git_reading(arguments) is not None
    return program in NEVER_WRITE or reads_of(program, arguments) is not None


def is_harmless(
    part: Part,
    command: ParsedCommand,
    directory: str,
    environment: Mapping[str, str],
    may_read: Callable[[str], bool],
    is_in_workspace: Callable[[str], bool],
) -> bool:
    """Whether the part only reads what it may, and runs no code from the workspace. It blocks."""
    if not only_reads(part) or not command.is_chain or any(map(_changes_the_shell, command.parts)):
        return False
    if part.expands_here_document or any(map(_UNSAFE_VARIABLE.fullmatch, environment)):
        return False
    try:
        return all(
            _is_harmless_in(folder, part, environment, may_read, is_in_workspace)
            for folder in folders_of(command, directory, environment)
        )
    except UnknownError:
        return False


def _changes_the_shell(part: Part) -> bool:
    if not part.words:
        return bool(part.assignments)
    return part.words[0].text in _CHANGE_THE_SHELL and not only_reads(part)


def _is_harmless_in(
    folder: str,
    part: Part,
    environment: Mapping[str, str],
    may_read: Callable[[str], bool],
    is_in_workspace: Callable[[str], bool],
) -> bool:
    def trusted_program(name: str) -> str:
        entries = environment.get("PATH", "").split(os.pathsep)
        search = os.pathsep.join(os.path.join(folder, entry) for entry in entries)
        found = shutil.which(os.path.join(folder, name) if "/" in name else name, path=search)
        if not found or is_in_workspace(found) or is_in_workspace(os.path.realpath(os.path.dirname(found))):
            raise UnknownError
        return found

    name, arguments = (part.words[0].text, part.words[1:]) if part.words else (":", ())
    program = name if name in _BUILTINS else trusted_program(name)
    # Every argument counts as a path, so that nothing depends on telling operands from options' values.
    named = [word for word in arguments if name not in OPEN_NO_FILE or not _is_public(word)]
    named += [
        redirection.target
        for redirection in part.redirections
        if redirection.opens_file or not _is_public(redirection.target)
    ]
    paths = [path for word in named for path in paths_of(word, folder, environment)]
    if name == "git" and (git := git_reading(arguments)):
        start = folder
        for word in git.folders:
            start = path_of(word, start, environment)
        paths += [start, *(path for word in git.operands for path in paths_of(word, start, environment))]
        return all(is_the_same_for_all(path) and may_read(path) for path in paths) and is_harmless_repository(
            program, start, environment, may_read, is_in_workspace, trusted_program
        )
    # `paths_of` has made sure that no pattern matches a name that looks like an option.
    reads = reads_of(name, [word._replace(prefix="./") if word.prefix == "" else word for word in arguments])
    if reads is None or (name == "rg" and "RIPGREP_CONFIG_PATH" in environment):
        return False
    # Given folders, `diff` follows the links in them.
    if name == "diff" and any(map(os.path.isdir, paths)):
        return False
    paths += [folder] if reads is Reads.CURRENT_FOLDER else []
    return all(is_the_same_for_all(path) and may_read(path) for path in paths)


def _is_public(word: Word) -> bool:
    """Whether printing it shows no secret variable and lists no folder."""
    return word.is_literal or EXPANDS not in _PUBLIC_VARIABLE.sub("", word.spelling)
