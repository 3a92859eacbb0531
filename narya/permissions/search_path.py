"""The programs that PATH finds where a model can write, which matter to a command with no sandbox."""

import os
import shutil

from narya.permissions.commands.parsing import ParsedCommand
from narya.permissions.commands.words import names
from narya.permissions.commands.wrappers import RUNNERS, SHELLS, WRAPPERS, program_name
from narya.permissions.policy import Policy
from narya.permissions.protected import links_and_target

# They run what the project or their arguments name, which expects to find the project's own tools first.
_RUN_OTHERS = RUNNERS | SHELLS | WRAPPERS.keys() | names("make just tox nox source . eval")


def shadowing_program(policy: Policy, command: ParsedCommand) -> str | None:
    """One that the command would run in place of a program of the same name elsewhere."""
    for name in _programs(command):
        found = [] if "/" in name else _matches(policy, name)
        if found and _is_writable(policy, found[0]) and not all(_is_writable(policy, each) for each in found):
            return found[0]
    return None


def safer_search_path(policy: Policy, command: ParsedCommand) -> str | None:
    """PATH with its writable folders last, since a program such as git looks there for ssh and others.

    None if the command runs the project's own programs.
    """
    if not command.is_understood or "PATH" not in policy.environment:
        return None
    if any(program_name(part.words[0]) in _RUN_OTHERS for part in command.parts if part.words):
        return None
    for name in _programs(command):
        if any(
            _is_writable(policy, path) for path in ([name] if "/" in name else _matches(policy, name)[:1])
        ):
            return None
    folders = os.get_exec_path(policy.environment)
    return os.pathsep.join(sorted(folders, key=lambda each: each[:1] != "/" or _is_writable(policy, each)))


def _programs(command: ParsedCommand) -> list[str]:
    return list(dict.fromkeys(part.words[0].text for part in command.parts if part.words))


def _matches(policy: Policy, name: str) -> list[str]:
    paths = (os.path.join(policy.directory, folder, name) for folder in os.get_exec_path(policy.environment))
    return list(filter(shutil.which, paths))


def _is_writable(policy: Policy, path: str) -> bool:
    """Whether a model could change it, or a link on the way to it."""
    whole = os.path.join(policy.directory, path)
    return any(map(policy.writable_folder_of, links_and_target(whole)))
