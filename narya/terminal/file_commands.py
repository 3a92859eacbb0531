"""The commands about files and trust. Each docstring is the command's help."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from narya._util.text import count
from narya.cli.diffs import visible_lines
from narya.operations.agents import ListAgents
from narya.operations.changes import ApplyChanges, GetDiff, UndoChanges
from narya.operations.ladder import ListLadder, ListTrust, SetTrust
from narya.terminal.calls import diff_rows, diff_size
from narya.terminal.conversation import Conversation
from narya.terminal.display import CHANGES, from_home
from narya.terminal.lines import cut, gist, joined, plain, wrapped

_VERBS = {"added": ("create ", "green"), "changed": ("change ", "yellow"), "deleted": ("delete ", "red")}
_PAGE = 1000
_LISTED_ENTRIES = 8


def diff(chat: Conversation, _: str) -> None:
    """Show what this session changed in files"""
    files, width = chat.call(GetDiff(chat.session_id))["files"], chat.screen.columns
    for file in files:
        size = diff_size(file["diff"]) if "diff" in file else "not shown"
        title = joined((_name(file), "bold"), (f"  {file['kind']}, {size}", "dim"))
        chat.display.block(
            [*wrapped(title, width, plain("● ", "cyan")), *diff_rows(file.get("diff", ""), width)]
        )
    if not files:
        chat.display.note("No file was changed.")


def undo(chat: Conversation, _: str) -> None:
    """Put back the files that the latest turn changed"""
    planned = chat.call(UndoChanges(chat.session_id, dry_run=True))
    _confirm(chat, planned, "Undo", UndoChanges(chat.session_id, planned["id"]))


def apply(chat: Conversation, _: str) -> None:
    """Bring the worktree's changes to your own files"""
    if (planned := chat.call(ApplyChanges(chat.session_id, dry_run=True)))["files"]:
        _confirm(chat, planned, "Apply", ApplyChanges(chat.session_id))
    else:
        chat.display.note("There is nothing new to apply.")


def _confirm(chat: Conversation, planned: Mapping[str, Any], verb: str, operation: Any) -> None:
    rows = [plain(f"  {verb} will:", "bold")]
    for file in planned["files"]:
        problem = f" ({file['problem']})" if "problem" in file else ""
        action = ("leave  ", "") if problem else _VERBS[file["kind"]]
        rows += wrapped(plain(_name(file) + problem), chat.screen.columns, joined("  ", action))
    chat.display.block(rows)
    title = f"{verb} the changes to {count(len(planned['files']), 'file')}?"
    chat.offer(CHANGES, title, f"Yes, {verb.lower()}", partial(chat.client.get, operation))


def _name(file: Mapping[str, Any]) -> str:
    return "\\n".join(visible_lines(file["path"]))


def trust(chat: Conversation, _: str) -> None:
    """Let this repository's own skills, commands and agents count"""
    if not offer_trust(chat):
        chat.display.note("Nothing is withheld here.")


def offer_trust(chat: Conversation) -> bool:
    directory, width = chat.session["directory"], chat.screen.columns
    [repository] = chat.call(ListTrust(directory=directory))["items"]
    if not repository["withheld"]:
        return False
    queries = [kind(directory=directory, limit=_PAGE) for kind in (ListLadder, ListAgents)]
    entries = [each for query in queries for each in chat.client.every(query) if each["state"] == "withheld"]
    chat.display.note(
        f"{from_home(repository['directory'])} has skills, commands or agents of its own ({len(entries):,}). "
        "They instruct the model and may run commands, so they are withheld until you trust it.",
        "yellow",
    )
    chat.display.block(
        [
            cut(joined("  ", gist(each["name"], 40, "bold"), "  ", (each["description"], "dim")), width)
            for each in entries[:_LISTED_ENTRIES]
        ]
    )

    def accept() -> None:
        chat.call(SetTrust(directory, True))
        load_entries(chat)
        chat.display.note("Trusted. To take that back, run: narya trust --revoke")

    chat.offer("trust", "Trust this repository?", "Yes, with whatever is pulled into it later", accept)
    return True


def load_entries(chat: Conversation) -> None:
    entries = chat.client.every(ListLadder(directory=chat.session["directory"], limit=_PAGE))
    chat.entries = {
        each["name"]: each for each in entries if each["state"] == "active" and each["userInvocable"]
    }
