"""Putting an ask to the person in the editor."""

import json
from contextlib import suppress
from typing import Any

import acp
from acp import schema
from pydantic import ValidationError

from narya._util.text import with_nothing_invisible
from narya.acp.tool_calls import as_edits, as_output
from narya.client.asynchronous import AsyncClient
from narya.model import Permission
from narya.model.choices import Remember

_REMEMBERED: dict[str, Remember] = {"session": "session", "directory": "directory"}


async def put_to_person(
    editor: acp.Client, host: AsyncClient, ask: Permission, call: schema.ToolCallStart, *, is_editors: bool
) -> None:
    """Cancelling this withdraws the request. Only the choice of an offered option approves the call.

    With no answer, a turn that the editor started is denied the call. Any other goes on waiting.
    """
    options, chosen = _options(ask), None
    shown = schema.ToolCallUpdate(
        tool_call_id=call.tool_call_id,
        title=call.title,
        kind=call.kind,
        locations=call.locations,
        raw_input=ask.arguments,
        content=_content(ask, call),
    )
    with suppress(acp.RequestError, ValidationError):
        answer = await editor.request_permission(str(ask.session_id), shown, options)
        if isinstance(answer.outcome, schema.AllowedOutcome):
            chosen = next((each for each in options if each.option_id == answer.outcome.option_id), None)
    if chosen and chosen.kind != "reject_once":
        await host.decide(ask.id, "allow", remember=_REMEMBERED.get(chosen.option_id))
    elif chosen or is_editors:
        await host.decide(ask.id, "deny", None if chosen else "The editor gave no answer.")


def _options(ask: Permission) -> list[schema.PermissionOption]:
    offered: list[tuple[str, str, schema.PermissionOptionKind]] = [("once", "Allow once", "allow_once")]
    if ask.grants:
        offered += [(each, f"Allow for this {each}", "allow_always") for each in _REMEMBERED]
    offered.append(("no", "No", "reject_once"))
    return [schema.PermissionOption(option_id=key, name=name, kind=kind) for key, name, kind in offered]


def _content(ask: Permission, call: schema.ToolCallStart) -> list[Any]:
    why = [f"Narya asks because {ask.because}."] if ask.because else []
    why += [f"For this session or directory, you would allow: {each}" for each in ask.grants or ()]
    # A command with a character that could not be seen is shown as JSON, which spells it out.
    if ask.command and ask.command.replace("\n", "").isprintable():
        exactly = ask.command
    else:
        exactly = with_nothing_invisible(json.dumps(ask.arguments, indent=2, ensure_ascii=False))
    return [*(as_edits(call, ask.diff) or [as_output(exactly)]), as_output("\n".join(why))]
