"""The slash command for schedules. Its docstring is its help."""

import re
from collections.abc import Callable
from typing import Any

import click

from narya.cli.schedule_rows import find_schedule, fire_table, local, schedule_table
from narya.cli.session_ids import short
from narya.errors import NaryaError, Problem
from narya.model.messages import Limits
from narya.operations.common import Operation
from narya.operations.schedules import (
    CancelSchedule,
    CreateSchedule,
    FireSchedule,
    ListFires,
    ListSchedules,
    PauseSchedule,
    ResumeSchedule,
)
from narya.terminal.command_type import Command
from narya.terminal.conversation import Conversation

_EXAMPLE = "/schedules add 0 9 * * 1-5 $2 Fix any failing test."
_ADDED = re.compile(r"(?P<rule>[^$]+?)\s+\$(?P<cost>\d{1,6}(?:\.\d+)?)\s+(?P<prompt>.+)", re.DOTALL)
_ACTIONS: dict[str, Callable[[str], Operation[Any]]] = {
    "fire": FireSchedule,
    "pause": PauseSchedule,
    "resume": ResumeSchedule,
    "cancel": CancelSchedule,
}


def _add(chat: Conversation, typed: str) -> str:
    if not (given := _ADDED.fullmatch(typed)):
        raise NaryaError(
            Problem.INVALID_REQUEST, f"Give a rule, the USD that one fire may cost, and a prompt: {_EXAMPLE}"
        )
    limits = Limits(cost=float(given["cost"]))
    made = chat.call(CreateSchedule(chat.directory, given["prompt"], given["rule"], limits))
    following = ", ".join(map(local, made["nextFires"]))
    return f"Added {short(made['id'])}. Next: {following}\n{made.get('warning', '')}"


def _schedules(chat: Conversation, typed: str) -> None:
    """List schedules, add one, show its fires, or fire, pause, resume or cancel it"""
    match typed.split():
        case ["add", *_]:
            text = _add(chat, typed.removeprefix("add").strip())
        case []:
            found = chat.call(ListSchedules(limit=20))["items"]
            text = schedule_table(found) if found else f"There is no schedule. To add one: {_EXAMPLE}"
        case [start] | ["show", start]:
            schedule = find_schedule(chat.call, start)
            fires = chat.call(ListFires(schedule["id"], limit=10))["items"]
            text = fire_table(schedule, fires) if fires else "It has not fired yet."
        case [action, start] if action in _ACTIONS:
            done = chat.call(_ACTIONS[action](find_schedule(chat.call, start)["id"]))
            what = "The fire" if action == "fire" else short(done["id"])
            text = f"{what} is {done['status']}. {done.get('reason', '')}"
        case _:
            message = "Give an id, alone or after fire, pause, resume or cancel. To add one: " + _EXAMPLE
            raise NaryaError(Problem.INVALID_REQUEST, message)
    for line in click.unstyle(text).splitlines():
        chat.display.note(line)


COMMANDS = {"schedules": Command(_schedules, "[[ACTION] ID]")}
