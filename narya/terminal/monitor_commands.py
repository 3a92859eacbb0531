"""The slash command for monitors. Its docstring is its help."""

from narya._util.text import one_line
from narya.cli.monitors import find_monitor, running_and_recent
from narya.cli.session_ids import short
from narya.errors import NaryaError, Problem
from narya.operations.monitors import KillMonitor, StartMonitor
from narya.terminal.command_type import Command
from narya.terminal.conversation import Conversation


def _monitors(chat: Conversation, typed: str) -> None:
    """List this session's monitors, or start or kill one"""
    action, _, rest = typed.partition(" ")
    if not action:
        found = running_and_recent(chat.client, session) if (session := chat.follower.session_id) else []
    elif action in ("start", "wake") and rest.strip():
        found = [chat.client.get(StartMonitor(chat.session_id, rest.strip(), wake=action == "wake"))]
    elif action == "kill":
        found = [chat.call(KillMonitor(find_monitor(chat.client, rest.strip())["id"]))]
    else:
        raise NaryaError(Problem.INVALID_REQUEST, "Give start COMMAND, wake COMMAND or kill ID.")
    lines = [
        f"{short(each['id'])}  {each['status']}  {one_line(each['command'], 60)}  {each.get('reason', '')}"
        for each in found
    ]
    for line in lines or ["This session has no monitor."]:
        chat.display.note(line.strip())


COMMANDS = {"monitors": Command(_monitors, "[start|wake COMMAND, or kill ID]")}
