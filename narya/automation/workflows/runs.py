"""Runs. Each is a session, and starting or resuming it is a turn, which gives it its status."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from math import inf
from typing import Any
from uuid import uuid4

import trio
from attrs import asdict, evolve

from narya._util.text import shorten, well_formed
from narya.automation.workflows.process import run_code
from narya.automation.workflows.signature import check_inputs
from narya.errors import NaryaError, Problem, invalid_request
from narya.ladder.entries import Entry
from narya.ladder.ladder import Ladder
from narya.model import EventType, JsonObject, Limits, TextPart, Turn, WorkflowRun, WorkflowStep
from narya.operations import (
    CreateSession,
    ListWorkflowRuns,
    ListWorkflowSteps,
    ResumeWorkflowRun,
    StartWorkflowRun,
    SubmitMessage,
)
from narya.sessions import creating
from narya.sessions.equipment import Equipment
from narya.sessions.intake import Start
from narya.sessions.journal import as_body, from_body
from narya.sessions.limits import GO_ON
from narya.sessions.sessions import Sessions
from narya.sessions.transcript import new_message
from narya.store import workflows as table
from narya.wire.codec import MalformedError, decode, encode

_LONGEST_TOLD = 30_000


class Workflows:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions, self._journal = sessions, sessions.journal
        self._resuming: set[str] = set()

    async def start(self) -> None:
        for body in await self._journal.read(table.open_runs):
            await self._report_end(from_body(body, WorkflowRun))

    async def begin(self, request: StartWorkflowRun, directory: str) -> str:
        try:
            inputs = JsonObject(decode(encode(request.inputs or {})))
        except MalformedError as error:
            raise invalid_request({"inputs": str(error)}) from None
        await self._check(directory, request.name, inputs, request.environment)
        title = f"Workflow {request.name}"
        creation = CreateSession(
            directory, request.model, policy=request.policy, title=title, environment=request.environment
        )
        session = await creating.create(self._sessions, creation, directory, origin="workflow")
        run = WorkflowRun(
            # One id serves for `narya workflows` and for `narya sessions`.
            id=session.id,
            name=request.name,
            directory=directory,
            inputs=inputs,
            limits=request.limits or Limits(),
            session_id=session.id,
            turn_id=str(uuid4()),
            created_at=datetime.now(UTC),
        )
        try:
            await self._submit(run, request, f"Run {run.name} with {encode(inputs).decode()}", rerun=False)
        except NaryaError:
            with suppress(NaryaError):
                await self._sessions.set_archived(session.id, True)
            raise
        return run.id

    async def resume(self, request: ResumeWorkflowRun) -> None:
        busy = NaryaError(Problem.NOT_RESUMABLE, "The run has not ended. Wait for it, or cancel it.")
        if request.id in self._resuming:
            raise busy
        self._resuming.add(request.id)
        try:
            stored = await self._load(request.id)
            if not (turn := await self._sessions.turn(stored.turn_id, 0)).status.has_ended:
                raise busy
            await self._check(stored.directory, stored.name, stored.inputs, request.environment)
            raised = asdict(request.limits or Limits(), filter=lambda _, value: value is not None)
            run = evolve(stored, turn_id=str(uuid4()), result=None, usage=stored.usage + turn.usage)
            run = evolve(run, limits=evolve(run.limits, **raised))
            await self._submit(run, request, f"Resume {run.name}", rerun=request.rerun)
        finally:
            self._resuming.remove(request.id)

    async def cancel(self, run_id: str) -> None:
        run = await self._load(run_id)
        if turn := self._sessions.context.turns.get(run.turn_id):
            turn.scope.cancel()
            await turn.ended.wait()

    async def get(self, run_id: str, wait: float) -> WorkflowRun:
        while True:
            turn = await self._sessions.turn((await self._load(run_id)).turn_id, wait)
            # It is read after its turn, since the result is stored before the turn ends.
            if (run := await self._load(run_id)).turn_id == turn.id:
                return await self._shown(run, turn)

    async def latest(self, request: ListWorkflowRuns, before: int | None) -> list[tuple[int, WorkflowRun]]:
        """One more than a page."""
        prefix = well_formed(request.id_prefix or "")
        rows = await self._journal.read(
            partial(table.latest_runs, prefix=prefix, before=before or 2**62, limit=request.limit + 1)
        )
        runs = ((place, from_body(body, WorkflowRun)) for place, body in rows)
        return [
            (place, await self._shown(run, await self._sessions.turn(run.turn_id, 0))) for place, run in runs
        ]

    async def steps(self, request: ListWorkflowSteps, after: int | None) -> list[tuple[int, WorkflowStep]]:
        """One more than a page."""
        run = await self._load(request.id)

        def shown(step: WorkflowStep) -> WorkflowStep:
            is_cut_off = step.status == "running" and step.turn_id not in self._sessions.context.turns
            return evolve(step, status="interrupted") if is_cut_off else step

        query = partial(table.steps, run=run.id, after=after or 0, limit=request.limit + 1)
        return [
            (place, shown(from_body(body, WorkflowStep))) for place, body in await self._journal.read(query)
        ]

    async def _load(self, run_id: str) -> WorkflowRun:
        """Its `usage` is that of its earlier turns."""
        if body := await self._journal.read(partial(table.load_run, run=well_formed(run_id))):
            return from_body(body, WorkflowRun)
        raise NaryaError(Problem.UNKNOWN_RUN, f'There is no run "{run_id[:100]}". See: narya workflows runs')

    async def _shown(self, run: WorkflowRun, turn: Turn) -> WorkflowRun:
        return evolve(
            run,
            status=turn.status,
            steps=await self._journal.read(partial(table.count_completed, run=run.id)),
            error=turn.error and evolve(turn.error, message=turn.error.message.removesuffix(GO_ON)),
            usage=run.usage + turn.usage,
            finished_at=turn.finished_at,
        )

    async def _check(
        self, directory: str, name: str, inputs: JsonObject, environment: dict[str, str] | None
    ) -> None:
        variables = {**self._sessions.context.environment, **(environment or {})}
        entry = _entry(await self._sessions.ladders.load(directory, variables), name)
        await trio.to_thread.run_sync(check_inputs, entry, inputs)

    async def _submit(
        self, run: WorkflowRun, request: StartWorkflowRun | ResumeWorkflowRun, text: str, *, rerun: bool
    ) -> None:
        start = Start(
            origin="workflow",
            turn_id=run.turn_id,
            work=partial(self._work, run, rerun),
            steps=await self._journal.read(partial(table.count_requests, session=run.session_id)),
            usage=run.usage,
            also=partial(table.save_run, run=run.id, body=as_body(run)),
        )
        message = SubmitMessage(
            run.session_id,
            shorten(text, _LONGEST_TOLD),
            unattended=request.unattended,
            limits=run.limits,
            environment=request.environment,
        )
        with trio.CancelScope(shield=True):
            await self._sessions.submit(message, start)
            self._sessions.context.tasks.start_soon(self._report_end, run)

    async def _work(self, run: WorkflowRun, rerun: bool, equipment: Equipment) -> None:
        turn = equipment.turn.shown
        self._journal.record(EventType.WORKFLOW_STARTED, turn, {"runId": run.id, "name": run.name})
        entry = _entry(equipment.ladder, run.name)
        result: Any = await run_code(self._sessions.context, equipment, entry, run, rerun=rerun)
        body = as_body(evolve(run, result=result))
        await self._journal.events.write_now(partial(table.save_run, run=run.id, body=body))
        # With this in the transcript, a person can go on to ask the session about it.
        text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, indent=2)
        told = [TextPart(text=shorten(text, _LONGEST_TOLD) or "[No result.]")]
        equipment.lane.transcript.append(turn, new_message(turn, "workflow", list(told)))

    async def _report_end(self, run: WorkflowRun) -> None:
        turn = await self._sessions.turn(run.turn_id, inf)
        close = partial(table.close_run, run=run.id, turn=turn.id)
        self._journal.events.along_with_records(f"end of {turn.id}", close)
        data = {"runId": run.id, "name": run.name, "status": turn.status.value}
        self._journal.record(EventType.WORKFLOW_FINISHED, turn, data)


def _entry(ladder: Ladder, name: str) -> Entry:
    if entry := ladder.active("workflow").get(name):
        return entry
    raise ladder.refusal(name, "workflow")
