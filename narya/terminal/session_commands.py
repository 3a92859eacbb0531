"""The commands that change a session, or go to another. Each docstring is the command's help."""

import os
from itertools import islice
from typing import Any, get_args

from narya._util.text import one_line
from narya.cli.output import duration, seconds_since
from narya.cli.session_ids import find_session, short
from narya.cli.transcripts import text_of
from narya.errors import NaryaError, Problem
from narya.model.choices import Effort
from narya.operations.agents import ListAgents
from narya.operations.lanes import CreateLane
from narya.operations.messages import InterruptSession, ListMessages
from narya.operations.sessions import CompactSession, ForkSession, ListSessions
from narya.terminal.conversation import Conversation
from narya.terminal.display import from_home
from narya.terminal.frames import Item
from narya.terminal.transcript import Transcript

_POLICIES = {
    "read-only": "changes nothing",
    "workspace": "works in the project unasked, in a sandbox",
    "unrestricted": "does anything unasked, with no sandbox",
}
_MOST_SESSIONS, _MOST_MESSAGES = 500, 2000


def agent(chat: Conversation, name: str) -> None:
    """Change the agent"""
    agents = chat.client.every(ListAgents(directory=chat.session["directory"], limit=1000))
    usable = {each["name"]: each["description"] for each in agents if each["state"] == "active"}
    _choose(chat, "agent", name, usable)


def policy(chat: Conversation, name: str) -> None:
    """Change what the model may do unasked"""
    _choose(chat, "policy", name, _POLICIES)


def effort(chat: Conversation, name: str) -> None:
    """Change how hard the model reasons"""
    _choose(chat, "effort", name, dict.fromkeys(get_args(Effort), "") | {"default": "the provider's own"})


def _choose(chat: Conversation, setting: str, value: str, choices: dict[str, str]) -> None:
    items = [Item(name, name, detail) for name, detail in choices.items()]
    value = value or chat.prompt(f"Choose the {setting}", items, current=chat.session.get(setting))
    if value not in choices:
        raise NaryaError(Problem.INVALID_REQUEST, f"The {setting} is one of: {', '.join(choices)}.")
    chat.change(**{setting: None if (setting, value) == ("effort", "default") else value})
    chat.display.note(f"The {setting} is {value}.")


def plan(chat: Conversation, task: str) -> None:
    """Have the agent plan work out a task, changing nothing"""
    agent(chat, "plan")
    if task:
        chat.send(task, steers=False)


def go(chat: Conversation, remarks: str) -> None:
    """Hand the plan to the agent code"""
    if not chat.display.transcript.last_reply:
        raise NaryaError(Problem.INVALID_REQUEST, "There is no plan yet. Ask for one with /plan TASK.")
    agent(chat, "code")
    chat.send(f"Carry out the plan. {remarks}".strip(), steers=False)


def stop(chat: Conversation, _: str) -> None:
    """Interrupt the turn"""
    if chat.follower.session_id:
        chat.client.fetch(InterruptSession(chat.session_id))


def aside(chat: Conversation, question: str) -> None:
    """Ask a side question, which the conversation never sees"""
    session_id, question = chat.session_id, question or chat.prompt("Your side question")
    chat.send(question, lane_id=chat.call(CreateLane(session_id))["id"])


def compact(chat: Conversation, _: str) -> None:
    """Summarise the conversation, to free context"""
    chat.client.fetch(CompactSession(chat.session_id, dict(os.environ)))


def rename(chat: Conversation, title: str) -> None:
    """Give the session a title"""
    chat.change(title=title or chat.prompt("The session's title"))
    chat.display.note(f"The title is {chat.session['title']}.")


def new(chat: Conversation, _: str) -> None:
    """Start a new session. A running turn goes on"""
    chat.begin_anew()
    chat.display.note("── A new session")


def sessions(chat: Conversation, start: str) -> None:
    """Go to another session"""
    if start:
        chat.open(find_session(chat.client, start)["id"])
        return
    here = chat.session["directory"]
    queries = [ListSessions(directory=each, limit=_MOST_SESSIONS) for each in (here, None)]
    found = {each["id"]: each for query in queries for each in chat.call(query)["items"]}
    items = [Item(key, each.get("title", "Untitled"), _about(each, here)) for key, each in found.items()]
    chat.open(chat.prompt("Choose a session", items))


def _about(session: dict[str, Any], here: str) -> str:
    parts = [f"{duration(seconds_since(session['updatedAt']))} ago", short(session["id"])]
    parts += [session["status"]] if session["status"] != "idle" else []
    parts += [from_home(session["directory"])] if session["directory"] != here else []
    return " · ".join(parts)


def back(chat: Conversation, _: str) -> None:
    """Go back to an earlier message, in a copy of the session"""
    messages, before = _latest_messages(chat), chat.session_id
    texts = {
        str(index): each.get("typed") or text_of(each)
        for index, each in enumerate(messages[:_MOST_MESSAGES])
        if each["origin"] == "person"
    }
    index = chat.prompt("Go back to before which message?", [Item(*each) for each in texts.items()])
    if earlier := messages[int(index) + 1 :]:
        chat.open(chat.client.get(ForkSession(before, earlier[0]["id"]))["id"])
    else:
        chat.begin_anew()
    chat.display.note(
        f'You are back before "{one_line(texts[index], 40)}". No file was changed: '
        f"/sessions {short(before)} returns to the whole conversation, where /undo puts files back."
    )
    chat.screen.give_back(texts[index])


def history(chat: Conversation, _: str) -> None:
    """Print the conversation again, with its earlier messages"""
    messages, display = _latest_messages(chat), chat.display
    transcript = Transcript(display.page, chat.session["laneId"])
    if len(messages) > _MOST_MESSAGES:
        display.note(f"For those before these, run: narya sessions export {short(chat.session_id)}")
    for message in reversed(messages):
        with display.changing():
            transcript.add(message)


def _latest_messages(chat: Conversation) -> list[Any]:
    """Newest first, and one over the limit if there are more."""
    pages = chat.client.pages(ListMessages(chat.session_id, newest_first=True, limit=500))
    return list(islice((each for _, items in pages for each in items), _MOST_MESSAGES + 1))
