"""A host's monitors: starting, listing and killing them, and recording how each ends."""

from datetime import UTC, datetime
from functools import partial
from uuid import uuid4

import trio
from attrs import evolve

from narya._util import limits
from narya._util.text import one_line, well_formed
from narya.automation.monitors import kept
from narya.automation.monitors.lines import compile_match
from narya.automation.monitors.notice import Notice
from narya.automation.monitors.running import Running
from narya.automation.monitors.tool import Launch, MonitorTool
from narya.errors import NaryaError, Problem
from narya.events.log import Write
from narya.model import EventType, Monitor, MonitorOutput
from narya.model.choices import PolicyName
from narya.operations import ListMonitors, StartMonitor
from narya.processes.children import describe_exit
from narya.sessions.journal import as_body, from_body
from narya.sessions.sessions import Sessions
from narya.sessions.turn import strictest
from narya.store import monitors as table
from narya.workspace.shell import Access

_PRUNE_SECONDS = 3600


class Monitors:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions, self._journal, self._context = sessions, sessions.journal, sessions.context
        self._running: dict[str, Running] = {}
        sessions.more_tools.append(lambda equipment: MonitorTool(self, equipment).add())
        sessions.on_archived.append(self._kill_all_of)

    async def start(self) -> None:
        for _, body in await self._journal.read(partial(table.latest, status="running")):
            left = from_body(body, Monitor)
            session = await self._sessions.open(left.session_id)
            left = self._record_end(left, None, "The host stopped unexpectedly.")
            Notice(session.inbox, left).post(left.reason, wakes=False)
        self._context.tasks.keep_running(self._keep_pruned)

    async def start_for_person(self, request: StartMonitor) -> Monitor:
        session = await self._sessions.get(request.id)
        access = Access(
            directory=session.working_directory,
            workspace=None,
            environment=self._context.variables_of(session.id),
            is_sandboxed=False,
        )
        return await self.launch(request, Launch(self._context.sandboxes.shell(session.id), access, None))

    async def launch(self, request: StartMonitor, launch: Launch) -> Monitor:
        """It is in the store when this returns."""
        fits = await trio.to_thread.run_sync(compile_match, request.match)
        session, command = await self._sessions.open(request.id), well_formed(request.command)

        def mask_keys(text: str) -> str:
            return self._sessions.providers.mask_keys(text, environment)

        environment = self._context.client_environments.of(request.id)
        shown = Monitor(
            id=str(uuid4()),
            session_id=request.id,
            command=mask_keys(command),
            match=mask_keys(well_formed(request.match or "")) or None,
            wake=request.wake,
            started_by="model" if launch.policy else "person",
            created_at=datetime.now(UTC),
        )
        async with session.changing:
            session.check_open()
            if len(self._of(request.id)) >= limits.MONITORS:
                cause = f"The session is at the limit of {limits.MONITORS} running monitors. Kill one first."
                raise NaryaError(Problem.TOO_MANY_MONITORS, cause)
            with trio.CancelScope(shield=True):
                data = {"sessionId": request.id, "monitorId": shown.id, "startedBy": shown.started_by}
                await self._journal.events.commit(EventType.MONITOR_STARTED, data, _saving(shown))
                running = Running(shown, session, fits, self._kept(shown.id), mask_keys)
                self._running[shown.id] = running
                session.users.add(running)
                self._context.tasks.start_soon(self._run, running, command, launch)
        return shown

    async def latest(self, request: ListMonitors, before: int | None = None) -> list[tuple[int, Monitor]]:
        """One more than a page."""
        query = partial(
            table.latest,
            session=request.session and well_formed(request.session),
            id_prefix=request.id_prefix and well_formed(request.id_prefix),
            status="running" if request.running else None,
            before=before,
            limit=request.limit + 1,
        )
        return [(place, from_body(body, Monitor)) for place, body in await self._journal.read(query)]

    async def output(self, monitor_id: str, offset: int, wait: float) -> MonitorOutput:
        read, deadline = self._kept((await self._get(monitor_id)).id).read, trio.current_time() + wait
        while True:
            changed = running.changed if (running := self._running.get(monitor_id)) else None
            start, lines = await trio.to_thread.run_sync(read, offset)
            if lines or changed is None or trio.current_time() >= deadline:
                return MonitorOutput(
                    text=lines.decode(errors="replace"),
                    offset=start,
                    next_offset=start + len(lines),
                    finished=changed is None and not lines,
                )
            with trio.move_on_at(deadline):
                await changed.wait()

    async def kill(self, monitor_id: str, cause: str) -> Monitor:
        if not (running := self._running.get(monitor_id)):
            return await self._get(monitor_id)
        running.kill(cause, wakes=False)
        await running.ended.wait()
        return running.shown

    async def _get(self, monitor_id: str) -> Monitor:
        if running := self._running.get(monitor_id):
            return running.shown
        if body := await self._journal.read(partial(table.load, monitor=well_formed(monitor_id))):
            return from_body(body, Monitor)
        raise NaryaError(Problem.UNKNOWN_MONITOR, f'There is no monitor "{one_line(monitor_id, 100)}".')

    def _of(self, session_id: str) -> list[Running]:
        return [each for each in self._running.values() if each.shown.session_id == session_id]

    def _kept(self, monitor_id: str) -> kept.KeptOutput:
        return kept.KeptOutput(self._context.home.monitors / monitor_id)

    async def _kill_all_of(self, session_id: str) -> None:
        for running in (all_of := self._of(session_id)):
            running.kill("Its session was archived.", wakes=False)
        for running in all_of:
            await running.ended.wait()

    async def _run(self, running: Running, command: str, launch: Launch) -> None:
        try:
            async with trio.open_nursery() as nursery:
                if launch.policy:
                    nursery.start_soon(self._follow_policy, running, launch.policy)
                await running.run(launch.shell, command, launch.access)
                nursery.cancel_scope.cancel()
        except Exception:
            running.kill("Narya met an unexpected error. See: narya logs")
            raise
        finally:
            running.kill("The host stopped.", wakes=False)
            code = None if running.cause else running.exit_code
            cause = running.cause or f"It {'was ' if (code or 0) < 0 else ''}{describe_exit(code or 0)}."
            running.shown = self._record_end(running.shown, code, " ".join([cause, *running.notes]))
            del self._running[running.shown.id]
            running.session.users.discard(running)
            running.ended.set()
            running.changed.set()
            is_host_stopping = self._context.tasks.nursery.cancel_scope.cancel_called
            running.notice.post(running.shown.reason, wakes=running.wakes and not is_host_stopping)

    async def _follow_policy(self, running: Running, needed: PolicyName) -> None:
        session = running.session
        with self._journal.events.readers.add(session.stored.id) as reader:
            while True:
                await reader.has_records.wait()
                reader.has_records = trio.Event()
                async with session.changing:
                    if strictest(policy := session.stored.policy, needed) != needed:
                        running.kill(f'The session\'s policy was narrowed to "{policy}".', wakes=False)

    def _record_end(self, monitor: Monitor, code: int | None, reason: str) -> Monitor:
        ended = evolve(
            monitor,
            status="killed" if code is None else "exited",
            exit_code=code,
            reason=well_formed(reason),
            finished_at=datetime.now(UTC),
        )
        data = {
            "sessionId": ended.session_id,
            "monitorId": ended.id,
            "status": ended.status,
            "reason": ended.reason,
        }
        self._journal.events.along_with_records(f"monitor {ended.id}", _saving(ended))
        self._journal.events.record(
            EventType.MONITOR_FINISHED, data | ({} if code is None else {"exitCode": code})
        )
        return ended

    async def _keep_pruned(self) -> None:
        while True:
            await trio.to_thread.run_sync(
                kept.prune, self._context.home.monitors, self._running, abandon_on_cancel=True
            )
            await trio.sleep(_PRUNE_SECONDS)


def _saving(monitor: Monitor) -> Write:
    return partial(
        table.save,
        monitor=monitor.id,
        session=monitor.session_id,
        status=monitor.status,
        body=as_body(monitor),
    )
