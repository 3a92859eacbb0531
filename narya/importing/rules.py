"""An agent's rules for one server, as sets that can be combined and compared with another agent's."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any, Self

from attrs import frozen


@frozen
class Rules:
    allow: frozenset[str] | None = None
    deny: frozenset[str] = frozenset()
    ask: frozenset[str] = frozenset()
    not_in: frozenset[str] = frozenset()
    enabled: bool = True
    keeps_transport: str = ""
    """Why the agent's entry must keep its command or url, if it must."""

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> Self:
        """The rules of an entry in config.toml, or of its `imported` table."""
        deny, ask, not_in = (names(entry.get(key)) for key in ("deny", "ask", "not_in"))
        return cls(only(entry.get("allow")), deny, ask, not_in)

    def __and__(self, other: "Rules") -> "Rules":
        """Rules that permit only what both do."""
        return Rules(
            _common(self.allow, other.allow),
            self.deny | other.deny,
            self.ask | other.ask,
            self.not_in | other.not_in,
            self.enabled and other.enabled,
            self.keeps_transport or other.keeps_transport,
        )

    def covers(self, other: "Rules") -> bool:
        """Whether these are at least as strict as the other's `imported` part."""
        return self & other.as_imported() == self

    def as_imported(self) -> "Rules":
        """The part that an `imported` table holds."""
        return Rules(self.allow, self.deny, self.ask, self.not_in)

    def as_entry(self) -> dict[str, Any]:
        lists = {"deny": self.deny, "ask": self.ask, "not_in": self.not_in}
        entry = {key: sorted(values) for key, values in lists.items() if values}
        return entry if self.allow is None else {"allow": sorted(self.allow), **entry}


def strictest(rules: Iterable[Rules]) -> Rules:
    return reduce(Rules.__and__, rules, Rules())


def names(value: Any) -> frozenset[str]:
    """One name or a list. Raises `ValueError` for any other value, lest a restriction be lifted."""
    listed = [] if value is None else [value] if isinstance(value, str) else value
    if not isinstance(listed, list) or not all(isinstance(name, str | int) for name in listed):
        raise ValueError("one of its rules is not a list of names")
    return frozenset(map(str, listed))


def only(value: Any) -> frozenset[str] | None:
    return None if value is None else names(value)


def is_true(value: Any, default: bool) -> bool:
    if value is None:
        return default
    if not isinstance(value, str | int) or str(value).lower() not in ("true", "false", "1", "0"):
        raise ValueError("one of its switches is neither true nor false")
    return str(value).lower() in ("true", "1")


def tools_under(prefix: str, globs: Iterable[str]) -> frozenset[str]:
    """Turn globs over `prefix` + tool into globs over the tool alone."""
    rests = set(globs)
    for character in prefix:
        rests |= {rest.lstrip("*") for rest in rests}
        rests = {rest if rest[0] == "*" else rest[1:] for rest in rests if rest[:1] in ("*", "?", character)}
    return frozenset(rests - {""})


def _common(one: frozenset[str] | None, other: frozenset[str] | None) -> frozenset[str] | None:
    if one is None or other is None:
        return other if one is None else one

    def within(globs: frozenset[str], bounds: frozenset[str]) -> frozenset[str]:
        return globs & bounds | {glob for glob in globs if any(fnmatchcase(glob, bound) for bound in bounds)}

    return within(one, other) | within(other, one)
