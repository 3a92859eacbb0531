"""Who is offered a server, and which of its tools they may call."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

from attrs import frozen

from narya.wire.names import listed_name

_UNFIT_FOR_MODELS = re.compile(r"[^A-Za-z0-9_-]")


@frozen(kw_only=True)
class Rules:
    only_in: tuple[Path, ...] | None = None
    not_in: tuple[Path, ...] = ()
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()

    def denies(self, server: str, tool: str) -> bool:
        return any_names(self.deny, server, tool) or not (
            self.allow is None or any_names(self.allow, server, tool)
        )

    def offers_in(self, directory: str | None) -> bool:
        if self.only_in is None and not self.not_in:
            return True
        if directory is None:
            return False
        is_in = Path(directory).is_relative_to
        return (self.only_in is None or any(map(is_in, self.only_in))) and not any(map(is_in, self.not_in))


def any_names(globs: tuple[str, ...], server: str, tool: str) -> bool:
    """People copy a tool's name from their agent, so `git__reset` and `mcp__narya__git__reset` count too."""
    if not globs:
        return False
    listed, prefix = f"_{listed_name(server, tool)}", f"_{server}__"
    return matches(tool, globs) or any(
        glob.endswith(listed) or (prefix in glob and matches(tool, (glob.partition(prefix)[2],)))
        for glob in (f"_{glob}" for glob in globs)
    )


def matches(tool: str, globs: tuple[str, ...]) -> bool:
    """A tool's own name matches it, even with `[` in it. So does `a_b` for `a.b`, as agents spell that."""
    spellings = {tool, _UNFIT_FOR_MODELS.sub("_", tool)}
    return any(name == glob or fnmatchcase(name, glob) for glob in globs for name in spellings)
