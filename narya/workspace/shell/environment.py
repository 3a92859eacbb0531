"""The variables that a command gets."""

import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from narya._util.secret_search import is_secret_name

# Each holds a setting's name. Git refuses to run if one that GIT_CONFIG_COUNT promises is missing.
_NO_SECRET = re.compile(r"GIT_CONFIG_KEY_\d+")
_SHORTEST_KEY = 16
_NON_INTERACTIVE = {
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER"), "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "TERM": "dumb",
}


def command_environment(
    environment: Mapping[str, str], inherit: Sequence[str], key_variables: Collection[str]
) -> dict[str, str]:
    """Variables named like secrets pass only if a glob in `inherit` names them. Providers' keys never do."""
    keys = {key for name in key_variables if len(key := environment.get(name, "")) >= _SHORTEST_KEY}
    return {
        name: value
        for name, value in environment.items()
        if name not in key_variables and value not in keys and _can_be_passed(name, value)
        if not _is_secret(name) or any(fnmatchcase(name, glob) for glob in inherit)
    } | _NON_INTERACTIVE


def _can_be_passed(name: str, value: str) -> bool:
    return bool(name) and "=" not in name and "\0" not in name + value


@lru_cache(1024)
def _is_secret(name: str) -> bool:
    return is_secret_name(name) and not _NO_SECRET.fullmatch(name)
