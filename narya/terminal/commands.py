"""The table of slash commands. To add one, write a function whose docstring is its help, and list it here."""

import re
from base64 import b64encode
from collections.abc import Iterable

from rich.text import Text

from narya._util.text import printable, suggestion
from narya.cli.amounts import usage_in_words
from narya.cli.health import COLOURS, reason_of, summary
from narya.cli.session_ids import short
from narya.errors import NaryaError, Problem
from narya.operations.host import ListToolServers
from narya.terminal import (
    choosing_models,
    file_commands,
    intercom_commands,
    monitor_commands,
    schedule_commands,
    session_commands,
    workflow_commands,
)
from narya.terminal.command_type import Command
from narya.terminal.conversation import Conversation
from narya.terminal.frames import Item
from narya.terminal.keys import KEYS
from narya.terminal.lines import joined, plain, wrapped

_COMMAND = re.compile(r"/([\w:.-]+)(?:\s+|\Z)")
_SPACING = "\n\t"


def _help(chat: Conversation, _: str) -> None:
    """List the commands and keys"""
    commands = {f"/{name} {each.arguments}": each.run.__doc__ or "" for name, each in COMMANDS.items()}
    for table in (commands, KEYS):
        chat.display.block(_columns(chat, ((plain(key, "cyan"), plain(text)) for key, text in table.items())))
    chat.display.note("Type / for your own skills and commands too. An @image is attached.")


def _queue(chat: Conversation, text: str) -> None:
    """Send a message once the running turn has ended"""
    text = text or chat.prompt("The message to queue")
    if (match := _COMMAND.match(text)) and match[1] in COMMANDS:
        raise NaryaError(Problem.INVALID_REQUEST, f"/{match[1]} is a command. Only a message can be queued.")
    chat.send(text, steers=False)


def _servers(chat: Conversation, _: str) -> None:
    """Show the tool servers' health"""
    with chat.display.doing("Probing the servers"):
        servers = chat.call(ListToolServers())
    rows = []
    for each in servers:
        detail = reason_of(each) or f"tools: {each['tools']:,}, calls: {each['calls']:,}"
        status = joined((each["status"], COLOURS[each["status"]]), "  ", (detail, "dim"))
        rows.append((plain(each["name"], "bold"), status))
    if servers:
        chat.display.block(_columns(chat, rows))
    chat.display.note(summary(servers) if servers else "No tool server is declared. Run: narya import")


def _asks(chat: Conversation, _: str) -> None:
    """Answer the next ask of another session or agent"""
    chat.follower.refresh_asks(of_all=True)
    if not chat.display.ask:
        chat.display.note("No call waits for a decision.")


def _usage(chat: Conversation, _: str) -> None:
    """Show this session's id, tokens and cost"""
    chat.display.note(f"Session {short(chat.session_id)}: {usage_in_words(chat.session['usage'])}")


def _unfold(chat: Conversation, _: str) -> None:
    """Print the latest folded reasoning or output whole"""
    display = chat.display
    with display.changing():
        if display.transcript.folds:
            display.page.block(display.transcript.folds.pop()(display.page.width))


def _copy(chat: Conversation, _: str) -> None:
    """Put the latest reply on the terminal's clipboard"""
    if not (text := chat.display.transcript.last_reply):
        raise NaryaError(Problem.INVALID_REQUEST, "There is no reply yet.")
    with chat.display.changing():
        chat.display.page.control(
            f"\x1b]52;c;{b64encode(printable(text, keep=_SPACING).encode()).decode()}\x1b\\"
        )
        chat.display.page.note("Copied, if your terminal lets programs set the clipboard.")


def _quit(chat: Conversation, _: str) -> None:
    """Leave. A running turn goes on"""
    if session_id := chat.follower.session_id:
        start = "The turn goes on. To return" if chat.display.is_busy else "To continue"
        chat.display.note(f"{start}: narya chat --session {short(session_id)}")
    chat.display.paint()
    chat.screen.leave()


COMMANDS = {
    "help": Command(_help),
    "model": Command(choosing_models.choose_model, "[MODEL]"),
    "default": Command(choosing_models.keep_model),
    "effort": Command(session_commands.effort, "[LEVEL]"),
    "agent": Command(session_commands.agent, "[NAME]"),
    "policy": Command(session_commands.policy, "[NAME]"),
    "plan": Command(session_commands.plan, "[TASK]"),
    "go": Command(session_commands.go, "[REMARKS]"),
    "aside": Command(session_commands.aside, "QUESTION"),
    "queue": Command(_queue, "MESSAGE"),
    "stop": Command(session_commands.stop),
    "diff": Command(file_commands.diff),
    "undo": Command(file_commands.undo),
    "apply": Command(file_commands.apply),
    "new": Command(session_commands.new),
    "sessions": Command(session_commands.sessions, "[ID]"),
    "back": Command(session_commands.back),
    "history": Command(session_commands.history),
    "rename": Command(session_commands.rename, "[TITLE]"),
    "compact": Command(session_commands.compact),
    "usage": Command(_usage),
    "unfold": Command(_unfold),
    "copy": Command(_copy),
    "asks": Command(_asks),
    "servers": Command(_servers),
    **monitor_commands.COMMANDS,
    **intercom_commands.COMMANDS,
    **schedule_commands.COMMANDS,
    **workflow_commands.COMMANDS,
    "trust": Command(file_commands.trust),
    "quit": Command(_quit),
}
# What people are used to from other clients. An entry of the ladder wins such a name.
_ALIASES = {"exit": "quit", "clear": "new", "resume": "sessions", "btw": "aside", "mcp": "servers"}


def run_typed(chat: Conversation, text: str) -> None:
    """Run a command, or else send the text. The host expands the name of an entry of the ladder."""
    if not (match := _COMMAND.match(text)):
        chat.send(text)
        return
    if (name := match[1]) not in COMMANDS:
        file_commands.load_entries(chat)
        if name in chat.entries:
            chat.send(text)
            return
    if not (command := COMMANDS.get(_ALIASES.get(name, name))):
        hint = suggestion(name, [*COMMANDS, *chat.entries])
        message = f"There is no command /{name}{hint}. To send this as a message, put a space before it."
        raise NaryaError(Problem.UNKNOWN_ENTRY, message)
    command.run(chat, text[match.end() :].strip())


def matching_commands(chat: Conversation, word: str) -> list[Item]:
    known = {
        name: Item(f"/{name}", f"/{name} {each.arguments}", each.run.__doc__ or "", not each.needs_text)
        for name, each in COMMANDS.items()
    }
    for name, entry in chat.entries.items():
        known.setdefault(
            name, Item(f"/{name}", f"/{name} {entry.get('argumentHint', '')}", entry["description"])
        )
    start = word[1:].lower()
    names = [name for name in known if start in name.lower()]
    names.sort(key=lambda name: (name != start, not name.lower().startswith(start)))
    return [known[name] for name in names]


def _columns(chat: Conversation, pairs: Iterable[tuple[Text, Text]]) -> list[Text]:
    rows = list(pairs)
    width = max(name.cell_len for name, _ in rows) + 2
    return [
        row
        for name, text in rows
        for row in wrapped(text, chat.screen.columns, joined("  ", name, " " * (width - name.cell_len)))
    ]
