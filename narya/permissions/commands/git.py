"""Git's commands that only read, and whether a repository could make them run a program."""

import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from narya.permissions.commands.readers import DIGITS, Options
from narya.permissions.commands.words import Word

_HISTORY = Options(
    DIGITS + "abipRsuUwzMCEF",
    "nSGL",
    """abbrev abbrev-commit all branches cached check color date-order decorate diff-filter exit-code
    first-parent follow format graph ignore-all-space ignore-space-change left-right merge-base merges
    name-only name-status no-color no-decorate no-ext-diff no-merges no-patch no-renames no-textconv numstat
    oneline patch pretty quiet raw remotes reverse shortstat staged stat summary tags topo-order unified
    word-diff count""",
    "after author before committer date grep max-count since skip until",
)
_SUBCOMMANDS = {
    **dict.fromkeys(["diff", "log", "show", "rev-list"], _HISTORY),
    "blame": Options("CMelpsw", "L", "line-porcelain porcelain", "date"),
    "branch": Options("arv", long="all list remotes show-current verbose merged no-merged no-color"),
    "ls-files": Options("cdimostz", long="cached deleted exclude-standard ignored modified others stage"),
    "merge-base": Options(long="is-ancestor"),
    "remote": Options("v"),
    "rev-parse": Options(
        "q", long="abbrev-ref git-dir is-inside-work-tree quiet short show-prefix show-toplevel verify"
    ),
    "status": Options("bsuvz", long="branch ignored porcelain short untracked-files"),
    "tag": Options("l", long="list"),
}

# Keys that name no program and no file to show. No reading command looks at a remote's URL, unless the
# clone is partial, which takes keys that are not listed.
_HARMLESS_KEY = re.compile(
    r"""core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks
        |autocrlf|eol|safecrlf|quotepath|sparsecheckout|sparsecheckoutcone|hookspath|editor)
    | extensions\.(?:objectformat|worktreeconfig) | remote\..+\.(?:url|pushurl|fetch|push|tagopt|gh-resolved)
    | (?:branch|user|pull|push|init|color|gc|advice|alias|include|includeif)\..+
    | commit\.gpgsign | lfs\.repositoryformatversion""",
    re.VERBOSE,
)
_HARMLESS_VARIABLE = re.compile(
    r"GIT_(?:AUTHOR_|COMMITTER_|CONFIG_|SSH|ASKPASS|EDITOR|PAGER|TERMINAL_|OPTIONAL_).*"
)
# In the user's own config, as git-lfs leaves it.
_KEY_OF_PROGRAM = re.compile(
    r"filter\..+\.(?:clean|smudge|process)|diff\.(?:external|.+\.(?:command|textconv))|core\.fsmonitor"
)
_TIMEOUT = 5


class GitReading(NamedTuple):
    # The values of `-C`.
    folders: Sequence[Word]
    operands: Sequence[Word]


def git_reading(arguments: Sequence[Word]) -> GitReading | None:
    """None if git might do more than read."""
    folders: list[Word] = []
    remaining = iter(arguments)
    for word in remaining:
        if word.spelling == "-C":
            folders.append(next(remaining, word))
        elif word.spelling not in ("--no-pager", "--no-optional-locks"):
            break
    else:
        return None
    rest = list(remaining)
    split = _SUBCOMMANDS[word.spelling].split(rest) if word.spelling in _SUBCOMMANDS else None
    if split is None or not all(folder.is_literal for folder in folders):
        return None
    given, operands = split
    if word.text in ("branch", "tag", "remote") and operands and given.isdisjoint(("l", "list")):
        return None
    # These placeholders run gpg.
    if any(re.search(r"%[-+ ]?G", argument.text) for argument in rest):
        return None
    return GitReading(folders, operands)


def is_harmless_repository(
    git: str,
    directory: str,
    environment: Mapping[str, str],
    may_read: Callable[[str], bool],
    is_in_workspace: Callable[[str], bool],
    trusted_program: Callable[[str], str],
) -> bool:
    """Whether git, run there, reads only what it may, and runs no program that the repository chose.

    `trusted_program` raises an error if the workspace could supply the program of that name.
    """
    if any(name.startswith("GIT_") and not _HARMLESS_VARIABLE.fullmatch(name) for name in environment):
        return False

    def ask(folder: str, *arguments: str) -> str:
        output = subprocess.check_output(
            [git, "-C", folder, *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_TIMEOUT,
        )
        return os.fsdecode(output)

    try:
        fields = ask(directory, "config", "--list", "--show-scope", "--show-origin", "-z").split("\0")
        for scope, origin, entry in zip(fields[0::3], fields[1::3], fields[2::3], strict=False):
            is_users = scope in ("system", "global", "command") and not (
                origin.startswith("file:") and is_in_workspace(os.path.join(directory, origin[5:]))
            )
            key, _, value = entry.partition("\n")
            if not is_users and not _HARMLESS_KEY.fullmatch(key):
                return False
            if _KEY_OF_PROGRAM.fullmatch(key) and value.strip():
                trusted_program(value.split()[0])
        places = ["--show-toplevel", "--git-common-dir", "--git-path", "hooks/post-index-change"]
        root, common, hook = ask(directory, "rev-parse", *places).splitlines()
        common = os.path.join(directory, common)
        if os.path.lexists(os.path.join(directory, hook)) or not (may_read(root) and may_read(common)):
            return False
        if os.path.lexists(f"{common}/objects/info/alternates"):
            return False
        # Git runs itself in each submodule that is checked out, with that one's config.
        submodules = re.findall(r"(?:\A|\0)160000 [^\t]*\t([^\0]*)", ask(root, "ls-files", "--stage", "-z"))
        return not any(os.path.lexists(f"{root}/{path}/.git") for path in submodules)
    except (OSError, ValueError, subprocess.SubprocessError):
        return False
