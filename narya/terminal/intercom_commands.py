"""The slash command for the intercom. Its docstring is its help."""

from narya.cli.session_ids import short
from narya.errors import NaryaError, Problem
from narya.operations.intercom import ListPeers, SendIntercomMessage
from narya.operations.sessions import ListSessions
from narya.terminal.command_type import Command
from narya.terminal.conversation import Conversation


def _intercom(chat: Conversation, typed: str) -> None:
    """List the other sessions, or send one a message"""
    start, _, text = typed.partition(" ")
    if not start:
        peers = chat.call(ListPeers(session=chat.follower.session_id, limit=20))["items"]
        lines = [f"{short(each['id'])}  {each['status']}  {each.get('title', '-')}" for each in peers]
        for line in lines or ["There is no other session."]:
            chat.display.note(line)
        return
    found = chat.call(ListSessions(id_prefix=start[:100], limit=2))["items"]
    if len(found) != 1 or not text.strip():
        raise NaryaError(Problem.INVALID_REQUEST, "Give the start of one session's id, and then the message.")
    chat.call(SendIntercomMessage(found[0]["id"], text.strip(), chat.follower.session_id))
    chat.display.note(f"Queued for {short(found[0]['id'])}.")


COMMANDS = {"intercom": Command(_intercom, "[ID MESSAGE]")}
