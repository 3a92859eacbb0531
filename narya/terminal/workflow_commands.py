"""The slash command for workflows. Its docstring is its help."""

import os
import shlex

from narya.cli.session_ids import short
from narya.cli.workflow_runs import find_run, read_inputs, usage_of
from narya.errors import NaryaError, Problem
from narya.operations.workflows import (
    CancelWorkflowRun,
    ListWorkflowRuns,
    ListWorkflows,
    ResumeWorkflowRun,
    StartWorkflowRun,
)
from narya.terminal.command_type import Command
from narya.terminal.conversation import Conversation

_USAGE = "Give nothing, or one of: run NAME [KEY=VALUE]..., runs, show ID, cancel ID, resume ID [--rerun]"


def _workflows(chat: Conversation, typed: str) -> None:
    """List workflows, or run, show, cancel or resume one"""
    client, note = chat.client, chat.display.note
    try:
        words = shlex.split(typed)
    except ValueError as error:
        raise NaryaError(Problem.INVALID_REQUEST, f"{error}.") from None
    match words:
        case []:
            for each in chat.call(ListWorkflows(directory=chat.directory))["items"]:
                about = (
                    each["description"] if each["state"] == "active" else each.get("problem", each["state"])
                )
                note(f"{each['name']} {usage_of(each)}  {about}")
        case ["runs"]:
            runs = chat.call(ListWorkflowRuns(limit=20))["items"]
            lines = [f"{short(each['id'])}  {each['name']}  {each['status']}" for each in runs]
            for line in lines or ["No workflow has run."]:
                note(line)
        case ["run", name, *pairs]:
            inputs, session = read_inputs(client, chat.directory, name, pairs), chat.session
            request = StartWorkflowRun(
                chat.directory, name, inputs, session.get("model"), session.get("policy")
            )
            _go_to(chat, client.get(request.replace(environment=dict(os.environ)))["id"])
        case ["resume", start, *rest] if rest in ([], ["--rerun"]):
            run_id = find_run(client, start)
            client.fetch(ResumeWorkflowRun(run_id, bool(rest), environment=dict(os.environ)))
            _go_to(chat, run_id)
        case ["show", start]:
            _go_to(chat, find_run(client, start))
        case ["cancel", start]:
            chat.call(CancelWorkflowRun(find_run(client, start)))
            note("The run has ended.")
        case _:
            raise NaryaError(Problem.INVALID_REQUEST, _USAGE)


def _go_to(chat: Conversation, run_id: str) -> None:
    """A run is a session, so its progress, its asks and Esc work as in any other."""
    if (before := chat.follower.session_id) != run_id:
        if before:
            chat.display.note(f"The run has a session of its own. /resume {short(before)} comes back here.")
        chat.open(run_id)


COMMANDS = {"workflows": Command(_workflows, "[run NAME KEY=VALUE…]")}
