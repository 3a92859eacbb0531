"""A request for a schedule. What would fail every fire is refused now, while a person is there to see it."""

from datetime import datetime
from functools import cache
from uuid import uuid4
from zoneinfo import available_timezones

import trio
from attrs import evolve

from narya._util.text import well_formed
from narya.automation.schedules.timing import times_after
from narya.errors import NaryaError, Problem, invalid_request
from narya.model import Schedule
from narya.operations import CreateSchedule
from narya.permissions.locations import repository_root
from narya.sessions.creating import agent_and_model
from narya.sessions.limits import check_cost_limit
from narya.sessions.sessions import Sessions

DEFAULT_SECONDS = 3600


async def checked(
    sessions: Sessions, request: CreateSchedule, directory: str, now: datetime
) -> tuple[Schedule, str | None]:
    """The schedule, and a warning about what may go wrong in its fires."""
    if directory != well_formed(directory):
        raise invalid_request({"directory": "expected a path in UTF-8"})
    if not (request.limits.cost or request.limits.tokens):
        raise invalid_request({"limits": "expected cost or tokens, as the most that one fire may spend"})
    timezone = await trio.to_thread.run_sync(_checked_zone, request.timezone)
    rule = " ".join(well_formed(request.rule).split())
    try:
        if not next(times_after(rule, timezone, now), None):
            raise ValueError("it names no time in the future")
    except ValueError as error:
        raise invalid_request({"rule": str(error)}) from None
    root = await trio.to_thread.run_sync(repository_root, directory, abandon_on_cancel=True)
    worktree = bool(root) if request.worktree is None else request.worktree
    if worktree and not root:
        raise invalid_request({"worktree": "the directory is in no git repository"})
    if request.setup and not worktree:
        raise invalid_request({"setup": "it is only for a schedule with a worktree"})
    model_id = await _checked_model(sessions, request, directory)
    seconds = request.limits.seconds or sessions.context.settings.limits.get("seconds") or DEFAULT_SECONDS
    schedule = Schedule(
        id=str(uuid4()),
        directory=directory,
        prompt=sessions.providers.mask_keys(well_formed(request.prompt), {}),
        rule=rule,
        timezone=timezone,
        limits=evolve(request.limits, seconds=seconds),
        model=request.model,
        agent=request.agent,
        policy=request.policy,
        worktree=worktree,
        setup=request.setup and well_formed(request.setup),
        created_at=now,
    )
    return schedule, await _warning(sessions, model_id)


async def _warning(sessions: Sessions, model_id: str) -> str | None:
    warnings, name = [], model_id.partition("/")[0]
    provider = next(each for each in sessions.providers.describe({}) if each.name == name)
    if provider.key_source == "host":
        warnings.append(
            f"Its key, {provider.key_variable}, is only in this host's environment, so every fire would fail "
            f"under a host that starts without it. To save it, run: narya providers key {name}"
        )
    if problem := await sessions.context.sandboxes.problem():
        warnings.append(f"Its commands would have no sandbox, so any that would ask is denied. {problem}")
    return "\n".join(warnings) or None


async def _checked_model(sessions: Sessions, request: CreateSchedule, directory: str) -> str:
    _, model_id = await agent_and_model(sessions.context, directory, request.agent, request.model, {})
    if not model_id:
        advice = "Name one, or run: narya models --default PROVIDER/MODEL"
        raise NaryaError(Problem.NO_MODEL, f"No model is chosen. {advice}")
    try:
        model = sessions.providers.model(model_id, {})
    except NaryaError as error:
        advice = (
            f"A fire has none of your shell's variables, so save them in {sessions.context.home.path}/.env."
        )
        raise NaryaError(error.problem, f"{error.message} {advice}") from None
    if request.limits.cost:
        await model.describe()
        check_cost_limit(model, request.limits)
    return model_id


def _checked_zone(given: str | None) -> str:
    from tzlocal import get_localzone_name

    try:
        name = given or get_localzone_name()
    except (LookupError, ValueError, OSError):
        name = None
    if name not in _zones():
        cause = "" if given else "the machine's zone has no name, so "
        raise invalid_request({"timezone": f'{cause}expected an IANA zone, such as "Europe/Paris"'})
    return str(name)


@cache
def _zones() -> set[str]:
    return available_timezones() - {"localtime"}
