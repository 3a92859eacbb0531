"""What a turn works with, for the tools and the kinds of turn that are defined above sessions."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from attrs import frozen

from narya.ladder.ladder import Ladder
from narya.permissions.policy import Policy
from narya.sessions.lane import LiveLane
from narya.sessions.subagents import Subagents
from narya.sessions.toolbox import Toolbox
from narya.sessions.turn import ActiveTurn
from narya.workspace.command_tool import CommandTool


@frozen
class Equipment:
    lane: LiveLane
    turn: ActiveTurn
    policy: Policy
    ladder: Ladder
    tools: Toolbox
    commands: CommandTool
    subagents: Subagents


AddTools: TypeAlias = Callable[[Equipment], None]
"""Adds to `tools.builtins`, as each turn is set up."""

Work: TypeAlias = Callable[[Equipment], Awaitable[None]]
"""Takes the place of the model in one turn. It raises `NaryaError` unless the turn is to complete."""
