"""From a server's entry and its caller, to the instance that the caller would have run itself."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from os.path import expanduser, isdir, join, realpath
from pathlib import Path

from attrs import evolve, field, frozen

from narya.config.environment import common_environment, comparable, inherited_environment
from narya.config.types import ServerConfig, StdioTarget, Target, Unusable
from narya.tools.caller import CallerContext, Roots


@frozen(kw_only=True)
class Launch:
    """All that decides how an instance starts. Callers whose launches are equal may share one."""

    target: Target
    directory: str | None = None
    # A folder that is deleted and made again has the same path, and a process in the old one cannot see it.
    directory_inode: int | None = None
    roots: Roots | None = field(
        default=None, eq=lambda roots: roots and [each["uri"].rstrip("/") for each in roots]
    )
    # True if the caller named no roots, and so its directory stands in. Whether that matters depends on the
    # server, so the pool compares it apart.
    roots_are_assumed: bool = field(default=False, eq=False)
    # What a stdio server gets beside its `env`.
    common_environment: Mapping[str, str] = field(factory=dict, repr=False, eq=comparable)


def launch_for(config: ServerConfig, caller: CallerContext, host: Mapping[str, str]) -> Launch:
    """`host` is the host's environment."""
    if config.scope == "host":
        caller = CallerContext(entry_environment=caller.entry_environment)
    target, common = config.target, {}
    if config.template and (caller.environment or caller.entry_environment):
        target = config.template.fill_in(caller.environment, caller.entry_environment)
    if isinstance(target, Unusable) and config.scope != "host":
        # A value in .env would override every caller's own.
        target = Unusable(
            target.reason.replace("; add it to .env beside config.toml", " here. Each caller gives its own")
        )
    if isinstance(target, StdioTarget):
        common = common_environment(host, caller.environment)
        if caller.directory:
            # Set for every agent, so that Claude Code, which sets it, can share an instance with the others.
            common.setdefault("CLAUDE_PROJECT_DIR", caller.directory)
        if "PATH" in caller.environment and not _is_on_path(target.command, common["PATH"]):
            # A desktop app has a bare PATH, and relies on the host's.
            common["PATH"] = os.pathsep.join([common["PATH"], *os.get_exec_path(host)])
        env = {**inherited_environment(host, caller.environment, target.inherit_env), **target.env}
        target = evolve(target, env=env, cwd=target.cwd or caller.directory)
    roots = _default_roots(target, caller.directory) if caller.roots is None else caller.roots
    return Launch(
        target=target,
        directory=caller.directory,
        directory_inode=_inode_of(caller.directory),
        roots=roots,
        roots_are_assumed=caller.roots is None,
        common_environment=common,
    )


def _inode_of(directory: str | None) -> int | None:
    with suppress(OSError):
        return os.stat(directory).st_ino if directory else None
    return None


def _is_on_path(program: str, path: str) -> bool:
    return "/" in program or shutil.which(program, path=path) is not None


def _default_roots(target: Target, directory: str | None) -> Roots | None:
    """A caller that names no roots gets its directory as one, unless that could widen what is served."""
    # A desktop app starts in /, which is no project.
    if directory is None or directory == "/":
        return None
    if isinstance(target, StdioTarget):
        # A server puts a root in the place of the folders that its arguments end with.
        start = expanduser(target.cwd or directory)
        paths = (realpath(join(start, expanduser(arg))) for arg in reversed(target.args))
        if any(folder != directory for folder in takewhile(isdir, paths)):
            return None
    return ({"uri": Path(directory).as_uri(), "name": Path(directory).name},)
