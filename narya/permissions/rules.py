"""Which tools the user's rules deny, or hold for approval."""

import re
from fnmatch import fnmatchcase

from narya.config.types import ToolSettings
from narya.wire.names import listed_name

_UNFIT_FOR_MODELS = re.compile(r"[^A-Za-z0-9_-]")


def is_denied(config: ToolSettings, tool: str, with_imported: bool) -> bool:
    for rules in config.rules_for(with_imported):
        if any_names(rules.deny, config.name, tool):
            return True
        if rules.allow is not None and not any_names(rules.allow, config.name, tool):
            return True
    return False


def needs_approval(config: ToolSettings, tool: str, with_imported: bool) -> bool:
    return any(any_names(rules.ask, config.name, tool) for rules in config.rules_for(with_imported))


def any_names(globs: tuple[str, ...], server: str, tool: str) -> bool:
    """People copy a tool's name from their agent, so `git__reset` and `mcp__narya__git__reset` count too."""
    if not globs:
        return False
    listed, prefix = f"_{listed_name(server, tool)}", f"_{server}__"
    return _matches(tool, globs) or any(
        glob.endswith(listed) or (prefix in glob and _matches(tool, (glob.partition(prefix)[2],)))
        for glob in (f"_{glob}" for glob in globs)
    )


def _matches(tool: str, globs: tuple[str, ...]) -> bool:
    """A tool's own name matches it, even with `[` in it. So does `a_b` for `a.b`, as agents spell that."""
    spellings = {tool, _UNFIT_FOR_MODELS.sub("_", tool)}
    return any(name == glob or fnmatchcase(name, glob) for glob in globs for name in spellings)
