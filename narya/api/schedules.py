"""Prompts that run at set times, with nobody present."""

from attrs import evolve

from narya.api.paging import Place, page_of, read_cursor
from narya.api.services import Services, handles
from narya.api.tools import caller_context
from narya.model import Fire, Page, Schedule
from narya.operations import (
    CancelSchedule,
    CreateSchedule,
    FireSchedule,
    GetSchedule,
    ListFires,
    ListSchedules,
    PauseSchedule,
    ResumeSchedule,
)


@handles
async def create_schedule(services: Services, request: CreateSchedule) -> Schedule:
    directory = str(caller_context(request.directory, None).directory)
    await services.reloader.check()
    return await (await services.automation()).schedules.create(request, directory)


@handles
async def list_schedules(services: Services, request: ListSchedules) -> Page[Schedule]:
    schedules, before = (await services.automation()).schedules, read_cursor(request.cursor, Place)
    page = page_of(await schedules.latest(request.id_prefix or "", before, request.limit + 1), request.limit)
    fires = await schedules.fires.last_of([each.id for each in page.items])
    for index, schedule in enumerate(page.items):
        if fire := fires.get(schedule.id):
            page.items[index] = evolve(schedule, last_fire=fire)
    return page


@handles
async def get_schedule(services: Services, request: GetSchedule) -> Schedule:
    return await (await services.automation()).schedules.get(request.id)


@handles
async def list_fires(services: Services, request: ListFires) -> Page[Fire]:
    schedules, before = (await services.automation()).schedules, read_cursor(request.cursor, Place)
    await schedules.get(request.id)
    return page_of(await schedules.fires.latest(request.id, before, request.limit + 1), request.limit)


@handles
async def fire_schedule(services: Services, request: FireSchedule) -> Fire:
    await services.reloader.catch_up()
    return await (await services.automation()).schedules.fire_now(request.id)


@handles
async def pause_schedule(services: Services, request: PauseSchedule) -> Schedule:
    return await (await services.automation()).schedules.set_status(request.id, "paused")


@handles
async def resume_schedule(services: Services, request: ResumeSchedule) -> Schedule:
    return await (await services.automation()).schedules.set_status(request.id, "active")


@handles
async def cancel_schedule(services: Services, request: CancelSchedule) -> Schedule:
    return await (await services.automation()).schedules.set_status(request.id, "cancelled")
