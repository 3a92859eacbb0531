"""`[sessions]` and `[permissions]`."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, get_args

from attrs import field, frozen

from narya.config.rule_syntax import mistake_in_rule
from narya.config.table import (
    Reader,
    choice,
    flag,
    list_of,
    read_table,
    read_whole,
    seconds,
    text,
    whole_number,
)
from narya.errors import NaryaError, Problem
from narya.model.choices import Effort, PolicyName


@frozen(kw_only=True)
class PermissionRules:
    """Each rule is a glob over tools' names, or a kind of action with a glob, such as `read(*.pem)`."""

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()


@frozen(kw_only=True)
class SessionSettings:
    model: str | None = None
    effort: Effort | None = None
    policy: PolicyName = "workspace"
    limits: Mapping[str, Any] = field(factory=dict)
    writable: tuple[str, ...] = ()
    network: bool = False
    inherit_env: tuple[str, ...] = ()
    permissions: PermissionRules = PermissionRules()
    mistakes: tuple[str, ...] = ()

    def check(self) -> None:
        """Raises NRY-1035. No turn runs with a mistake here, so that a typo lifts no rule or limit."""
        if self.mistakes:
            message = f"No turn runs until config.toml is mended: {'; '.join(self.mistakes[:5])}."
            raise NaryaError(Problem.SETTINGS_UNUSABLE, message)


def read_sessions(sections: Mapping[str, Any], mistaken_sections: Sequence[str]) -> SessionSettings:
    """`mistaken_sections` has a line for each section that could not be read, or whose name is unknown."""
    values, mistakes = read_table(sections.get("sessions", {}), _READERS, "sessions.")
    rules, more = read_table(sections.get("permissions", {}), _RULE_READERS, "permissions.")
    # The line for a misspelt section suggests the right name.
    ours = [line for line in mistaken_sections if "sessions" in line or "permissions" in line]
    return SessionSettings(**values, permissions=PermissionRules(**rules), mistakes=(*ours, *mistakes, *more))


def _dollars(value: Any) -> float:
    if type(value) not in (int, float, Decimal) or not 0 < float(Decimal(value)) <= 1e9:
        raise ValueError("expected a number of USD, above 0")
    return float(value)


def _folder(value: Any) -> str:
    if not (folder := text(value)).startswith(("/", "~/")):
        raise ValueError('expected a path that starts with "/" or "~/"')
    return folder


def _rule(value: Any) -> str:
    if mistake := mistake_in_rule(text(value)):
        raise ValueError(f'"{text(value)[:100]}" is no rule, since {mistake}')
    return text(value)


_LIMIT_READERS = {"steps": whole_number(1), "tokens": whole_number(1), "cost": _dollars, "seconds": seconds}
_RULE_READERS = dict.fromkeys(("allow", "deny", "ask"), list_of(_rule))
_READERS: dict[str, Reader] = {
    "model": text,
    "effort": choice(*get_args(Effort)),
    "policy": choice(*get_args(PolicyName)),
    "limits": lambda table: read_whole(table, _LIMIT_READERS),
    "writable": list_of(_folder),
    "network": flag,
    "inherit_env": list_of(text),
}
