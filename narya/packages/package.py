"""An installed package, as the host uses it."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from attrs import field, frozen

HookEvent: TypeAlias = Literal["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"]
Slot: TypeAlias = Literal["compaction", "title"]


@frozen(kw_only=True)
class Program:
    """Code of a package, which runs in a process of its own."""

    package: str
    # A line for a shell, or a program with its arguments.
    command: str | tuple[str, ...]
    # CLAUDE_PLUGIN_ROOT and CLAUDE_PLUGIN_DATA.
    variables: Mapping[str, str]
    seconds: float | None = None


@frozen(kw_only=True)
class Hook:
    event: HookEvent
    matcher: str
    program: Program


@frozen(kw_only=True)
class PackageCode:
    """What all installed packages have the host run for sessions."""

    hooks: tuple[Hook, ...] = ()
    # Only the claimant that has each slot.
    slots: Mapping[Slot, Program] = field(factory=dict)
