"""Schedules and their fires as lines, for the commands and the chat."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from narya._util.text import one_line
from narya.cli.amounts import dollars
from narya.cli.output import Styled, format_rows, format_table
from narya.cli.session_ids import short
from narya.errors import NaryaError, Problem
from narya.operations.schedules import ListSchedules

_COLOURS = {"active": "green", "completed": "green", "failed": "red", "finished": "dim", "cancelled": "dim"}


def find_schedule(call: Callable[[ListSchedules], Any], start: str) -> dict[str, Any]:
    query, named = ListSchedules(id_prefix=start.lower()[:100], limit=2), one_line(start, 100)
    found: list[dict[str, Any]] = call(query)["items"] if start else []
    if not found:
        message = f'No schedule\'s id starts with "{named}". See: narya schedules'
        raise NaryaError(Problem.UNKNOWN_SCHEDULE, message)
    if len(found) > 1:
        raise NaryaError(Problem.INVALID_REQUEST, f'Several ids start with "{named}". Give more of one.')
    return found[0]


def local(moment: str) -> str:
    return datetime.fromisoformat(moment).astimezone().strftime("%a %Y-%m-%d %H:%M %Z")


def status_of(item: Mapping[str, Any]) -> Styled:
    return Styled(item["status"], _COLOURS.get(item["status"], "yellow"))


def schedule_table(schedules: list[dict[str, Any]]) -> str:
    rows: list[list[str | Styled]] = [
        [
            short(each["id"]),
            status_of(each),
            each["rule"],
            local(each["nextFires"][0]) if each["nextFires"] else "-",
            status_of(each["lastFire"]) if "lastFire" in each else "-",
            dollars(each["lastFire"]["usage"]) if "lastFire" in each else "-",
            one_line(each["prompt"], 200),
        ]
        for each in schedules
    ]
    return format_table(["ID", "STATUS", "RULE", "NEXT", "LAST", ">COST", "PROMPT"], rows, cut_tail=True)


def fire_table(schedule: Mapping[str, Any], fires: list[dict[str, Any]]) -> str:
    header = ["DUE", "STATUS", "SESSION", ">TOKENS", ">COST", ">FILES"]
    rows: list[list[str | Styled]] = [
        [
            local(fire["dueAt"]),
            status_of(fire),
            short(fire.get("sessionId", "-")),
            f"{fire['usage']['inputTokens'] + fire['usage']['outputTokens']:,}",
            dollars(fire["usage"]),
            str(fire.get("changedFiles", "-")),
        ]
        for fire in fires
    ]
    heading, *lines = format_rows(header, rows)
    shown = [heading]
    for line, fire in zip(lines, fires, strict=True):
        shown += [line, *(f"  {one_line(fire[key], 400)}" for key in ("text", "reason") if key in fire)]
        if fire.get("changedFiles"):
            verbs = ("take", "apply") if schedule["worktree"] else ("see", "diff")
            shown.append(f"  To {verbs[0]} its changes: narya sessions {verbs[1]} {short(fire['sessionId'])}")
    return "\n".join(shown)
