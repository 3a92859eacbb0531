"""Commands that run in the background of a session."""

from narya.api.paging import Place, page_of, read_cursor
from narya.api.services import Services, handles
from narya.model import Monitor, MonitorOutput, Page
from narya.operations import GetMonitorOutput, KillMonitor, ListMonitors, StartMonitor


@handles
async def start_monitor(services: Services, request: StartMonitor) -> Monitor:
    return await (await services.automation()).monitors.start_for_person(request)


@handles
async def list_monitors(services: Services, request: ListMonitors) -> Page[Monitor]:
    monitors, before = (await services.automation()).monitors, read_cursor(request.cursor, Place)
    return page_of(await monitors.latest(request, before), request.limit)


@handles
async def get_monitor_output(services: Services, request: GetMonitorOutput) -> MonitorOutput:
    return await (await services.automation()).monitors.output(request.id, request.offset, request.wait)


@handles
async def kill_monitor(services: Services, request: KillMonitor) -> Monitor:
    return await (await services.automation()).monitors.kill(request.id, "A person killed it.")
