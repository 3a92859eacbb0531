"""Giving a turn the built-in tools that work on files."""

from functools import cache, partial

from narya.model import EventType
from narya.permissions.policy import Policy
from narya.sessions.context import SessionContext
from narya.sessions.turn import ActiveTurn
from narya.workspace.command_tool import CommandTool
from narya.workspace.definitions import BASH, EDIT, READ, SEARCH, WRITE
from narya.workspace.reading_tools import ReadingTools
from narya.workspace.seen import SeenFiles
from narya.workspace.shell import Shell, command_environment
from narya.workspace.tools import BuiltinTools
from narya.workspace.undo_guard import UndoGuard
from narya.workspace.writing_tools import WritingTools


def workspace_tools(
    context: SessionContext,
    turn: ActiveTurn,
    policy: Policy,
    seen: SeenFiles,
    shell: Shell,
    most_characters: int,
) -> tuple[BuiltinTools, CommandTool]:
    ids = turn.shown.session_id, turn.shown.id
    guard = turn.shared.guard = turn.shared.guard or UndoGuard(
        partial(context.checkpoints.for_turn, *ids), policy
    )
    environment = partial(
        command_environment, policy.environment, policy.settings.inherit_env, context.providers.key_variables
    )
    commands = CommandTool(policy, shell, partial(_has_sandbox, context, turn), guard, cache(environment))
    tools = BuiltinTools(policy, turn.tools.allows)
    tools.add(ReadingTools(policy, seen, context.reaper, most_characters).judge, READ, SEARCH)
    tools.add(WritingTools(policy, seen, guard, shell).judge, EDIT, WRITE)
    tools.add(commands.judge, BASH)
    return tools, commands


async def _has_sandbox(context: SessionContext, turn: ActiveTurn) -> bool:
    """Why there is none is said once, to whoever first needs it."""
    problem = await context.sandboxes.problem()
    if problem and problem not in context.diagnostics:
        context.diagnostics.append(problem)
        context.tasks.log.warning("%s", problem)
        context.journal.record(EventType.SANDBOX_UNAVAILABLE, turn.shown, {"reason": problem})
    return not problem
