"""The calls of `monitor`."""

from functools import partial
from typing import Protocol

from attrs import evolve, frozen

from narya.automation.monitors.lines import compile_match
from narya.automation.monitors.notice import title_of
from narya.errors import NaryaError
from narya.model import Monitor
from narya.model.choices import PolicyName
from narya.operations import ListMonitors, StartMonitor
from narya.sessions.equipment import Equipment
from narya.workspace.blocking import in_thread
from narya.workspace.calls import Judged, Request
from narya.workspace.definitions import BOOLEAN, STRING, define_tool
from narya.workspace.results import Block, ToolError, text_block
from narya.workspace.shell import Access, Shell

MONITOR = define_tool(
    "monitor",
    "Run a command in the background, as bash would, across turns: a server, a watcher or a log. Its lines "
    "that fit the regex match, and its exit, come to you as messages, so do not poll. With wake they start a "
    "turn. kill takes an id. With no argument, list the monitors.",
    {"command": STRING, "match": STRING, "wake": BOOLEAN, "network": BOOLEAN, "kill": STRING},
)

_ENDED_LISTED = 10


@frozen
class Launch:
    shell: Shell
    access: Access
    # The narrowest policy under which it may go on. A person's has none.
    policy: PolicyName | None


class _Monitors(Protocol):
    async def launch(self, request: StartMonitor, launch: Launch) -> Monitor: ...

    async def latest(self, request: ListMonitors) -> list[tuple[int, Monitor]]: ...

    async def kill(self, monitor_id: str, cause: str) -> Monitor: ...


class MonitorTool:
    def __init__(self, monitors: _Monitors, equipment: Equipment) -> None:
        self._monitors, self._equipment, self._session = monitors, equipment, equipment.turn.session

    def add(self) -> None:
        self._equipment.tools.builtins.add(self._judge, MONITOR)

    async def _judge(self, request: Request) -> Judged:
        equipment, given = self._equipment, request.arguments
        if equipment.turn.lineage[-1].shown.lane_id != self._session.lane_id:
            raise ToolError("A side question has no monitors.")
        if "command" not in given:
            if "match" in given:
                raise ToolError("match needs a command.")
            run = partial(self._kill, given["kill"]) if "kill" in given else self._list
            return Judged(request.tool, equipment.policy.for_read(request.tool.name, None), run)
        if "kill" in given:
            raise ToolError("Give command or kill, not both.")
        try:
            await in_thread(compile_match, given.get("match"))
        except NaryaError as error:
            raise ToolError(error.message) from None
        start = StartMonitor(self._session.id, given["command"], given.get("match"), given.get("wake", False))
        judged = await equipment.commands.judge(request, partial(self._start, start, equipment.policy.name))
        by_name = equipment.policy.for_read(request.tool.name, None)
        is_stricter = by_name.decision == "deny" or (by_name.decision, judged.verdict.decision) == (
            "ask",
            "allow",
        )
        return evolve(judged, verdict=by_name) if is_stricter else judged

    async def _start(self, request: StartMonitor, policy: PolicyName, access: Access) -> Block:
        only_reads = access.is_sandboxed and not (access.may_write or access.network)
        launch = Launch(self._equipment.commands.shell, access, "read-only" if only_reads else policy)
        try:
            started = await self._monitors.launch(request, launch)
        except NaryaError as error:
            raise ToolError(error.message) from None
        return text_block(f"Monitor {started.id[:8]} has started.")

    async def _kill(self, start: str) -> Block:
        found = await self._monitors.latest(ListMonitors(session=self._session.id, id_prefix=start[:100]))
        if len(found) != 1:
            raise ToolError("That is not the id of one monitor. Call monitor with no argument for a list.")
        if (monitor := found[0][1]).started_by == "person":
            raise ToolError("The user started that monitor, so only they can kill it.")
        return text_block(_line(await self._monitors.kill(monitor.id, "The model killed it.")))

    async def _list(self) -> Block:
        running = await self._monitors.latest(ListMonitors(session=self._session.id, running=True))
        recent = await self._monitors.latest(ListMonitors(session=self._session.id, limit=_ENDED_LISTED))
        lines = [_line(each) for _, each in sorted(dict([*running, *recent]).items())]
        return text_block("\n".join(lines) or "This session has no monitor.")


def _line(monitor: Monitor) -> str:
    return (
        f"{title_of(monitor)}, the {monitor.started_by}'s: {monitor.status}. {monitor.reason or ''}".strip()
    )
