"""The slash command for schedules. Its docstring is its help."""

from collections.abc import Callable
from typing import Any

import click

from narya.cli.schedule_rows import find_schedule, fire_table, schedule_table
from narya.cli.session_ids import short
from narya.errors import NaryaError, Problem
from narya.operations.common import Operation
from narya.operations.schedules import (
    CancelSchedule,
    FireSchedule,
    ListFires,
    ListSchedules,
    PauseSchedule,
    ResumeSchedule,
)
from narya.terminal.command_type import Command
from narya.terminal.conversation import Conversation

_ACTIONS: dict[str, Callable[[str], Operation[Any]]] = {
    "fire": FireSchedule,
    "pause": PauseSchedule,
    "resume": ResumeSchedule,
    "cancel": CancelSchedule,
}


def _schedules(chat: Conversation, typed: str) -> None:
    """List schedules, show one's fires, or fire, pause, resume or cancel it"""
    match typed.split():
        case []:
            found = chat.call(ListSchedules(limit=20))["items"]
            text = schedule_table(found) if found else "There is no schedule. See: narya schedules add --help"
        case [start] | ["show", start]:
            schedule = find_schedule(chat.call, start)
            fires = chat.call(ListFires(schedule["id"], limit=10))["items"]
            text = fire_table(schedule, fires) if fires else "It has not fired yet."
        case [action, start] if action in _ACTIONS:
            done = chat.call(_ACTIONS[action](find_schedule(chat.call, start)["id"]))
            what = "The fire" if action == "fire" else short(done["id"])
            text = f"{what} is {done['status']}. {done.get('reason', '')}"
        case _:
            message = (
                "Give an id, alone or after fire, pause, resume or cancel. To add one: narya schedules add"
            )
            raise NaryaError(Problem.INVALID_REQUEST, message)
    for line in click.unstyle(text).splitlines():
        chat.display.note(line)


COMMANDS = {"schedules": Command(_schedules, "[[ACTION] ID]")}
