"""Which paths in a workspace are protected: those that other programs obey unasked."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress

from narya.permissions.locations import home_folder, is_within

_NAMES = """
    .git .husky .envrc .vscode .mcp.json .narya .agents .claude .codex .cursor .gemini .opencode opencode.json
    opencode.jsonc .pi .windsurf .qwen .kiro .roo .cline .continue .crush.json crush.json .amp .zed
    .aider.conf.yml
""".split()  # noqa: SIM905

_MOST_BYTES = 1024 * 1024
_MOST_CONFIGS = 500
# As in the kernel.
_MOST_LINKS = 40
# A section's name, a setting that may hold a path, or both.
_CONFIG_LINE = re.compile(
    r'^[ \t]*+(?:\[([\w-]++)(?:"(?:[^"\\\n]|\\.)*+"|[^\]"\n])*+\][ \t]*+)?'
    r'(?:(path|hookspath|worktree)[ \t]*+=((?:"(?:[^"\\\n]|\\.)*+"|\\(?s:.)|[^"\\#;\n])*+))?',
    re.IGNORECASE | re.MULTILINE,
)
_QUOTING = re.compile(r'\\\n|\\(.)|"')


def protected_paths(workspace: str) -> list[str]:
    """Absolute paths in a workspace, whose own path is real. They need not exist, and some are links."""
    paths = [os.path.join(workspace, name) for name in _NAMES]
    linked = [path for path in paths if os.access(path, os.F_OK, follow_symlinks=False)]
    for path in (*linked, *_named_by_git(workspace)):
        paths += (step for step in links_and_target(path) if step != workspace and is_within(step, workspace))
    return list(dict.fromkeys(paths))


def git_folders(workspace: str) -> list[str]:
    """Where git keeps a workspace's repository. A worktree has a folder of its own, and a common one."""
    folder = os.path.join(workspace, ".git")
    if (pointer := _text(folder)).startswith("gitdir: "):
        folder = os.path.join(workspace, pointer.removeprefix("gitdir: ").rstrip("\r\n"))
    common = _text(f"{folder}/commondir").rstrip("\r\n")
    return [folder, os.path.join(folder, common)] if common else [folder]


def links_and_target(path: str) -> Iterator[str]:
    """Each link that is followed on the way to an absolute path, and last its real path."""
    real, names, links = "", path.split("/")[::-1], 0
    while names and links <= _MOST_LINKS:
        if (name := names.pop()) == "..":
            real = real.rpartition("/")[0]
        elif name not in ("", "."):
            try:
                target = os.readlink(f"{real}/{name}")
            except OSError:
                real = f"{real}/{name}"
                continue
            yield f"{real}/{name}"
            links += 1
            names += target.split("/")[::-1]
            real = "" if target.startswith("/") else real
    if not names:
        yield real or "/"


def _named_by_git(workspace: str) -> Iterator[str]:
    folders = git_folders(workspace)
    yield from folders
    user = home_folder(os.environ)
    configs = [
        f"{folders[-1]}/config",
        f"{folders[0]}/config.worktree",
        os.environ.get("GIT_CONFIG_GLOBAL") or f"{user}/.gitconfig",
        f"{os.environ.get('XDG_CONFIG_HOME') or f'{user}/.config'}/git/config",
        "/etc/gitconfig",
    ]
    hooks = [f"{folders[-1]}/hooks"]
    for config in configs:
        if os.access(config, os.F_OK):
            yield config
        for key, value in _settings(config):
            if key == "core.hookspath":
                hooks.append(os.path.join(workspace, value))
                yield hooks[-1]
            elif key in ("include.path", "includeif.path") and len(configs) < _MOST_CONFIGS:
                configs.append(os.path.join(os.path.dirname(config), value))
                yield configs[-1]
    for folder in hooks:
        with suppress(OSError), os.scandir(folder) as entries:
            yield from (entry.path for entry in entries if entry.is_symlink())
    # `git status` enters each submodule. A command may edit .gitmodules, so git's own record counts too.
    for key, value in _settings(f"{workspace}/.gitmodules"):
        if key == "submodule.path":
            yield os.path.join(workspace, value, ".git")
    for folder, subfolders, files in os.walk(f"{folders[0]}/modules"):
        if "config" in files:
            subfolders[:] = {"modules"}.intersection(subfolders)
            for key, value in _settings(f"{folder}/config"):
                if key == "core.worktree":
                    yield os.path.join(folder, value, ".git")


def _settings(config: str) -> Iterator[tuple[str, str]]:
    section = ""
    for header, key, value in _CONFIG_LINE.findall(_text(config)):
        section = header or section
        if value and (value := _QUOTING.sub(r"\1", value.strip())):
            yield f"{section}.{key}".lower(), os.path.expanduser(value)


def _text(path: str) -> str:
    """Empty unless it is a regular file that can be read."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                content = os.read(file, min(status.st_size, _MOST_BYTES))
            finally:
                os.close(file)
            return os.fsdecode(content).replace("\0", "").replace("\r\n", "\n").removeprefix("\ufeff")
    return ""


def writable_folders(workspace: str | None, others: Sequence[str]) -> list[str]:
    """Real paths. A folder is left out if the way to it has a link that a command could have made."""
    ways = [[*links_and_target(path)] for path in (workspace, *others) if path]
    folders = [way[-1] for way in ways if way]
    if workspace and ways[0] != [workspace]:
        raise OSError(f"the workspace {workspace} has been replaced by a link")
    return [
        way[-1]
        for way in ways
        if way and os.path.isdir(way[-1])
        if not any(is_within(link, folder) for link in way[:-1] for folder in folders)
    ]
