"""The steps of one turn of a run. Each outcome is in the store before the workflow sees it.

A failure is an outcome too, since the workflow may handle it and go on by it. Only a failure that ended the
run is forgotten, so that a resume tries that step again.
"""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any
from uuid import uuid4

import trio
from attrs import evolve

from narya._util import limits
from narya._util.text import one_line, shorten
from narya.automation.workflows.calls import CallError, Calls
from narya.automation.workflows.channel import Agent, Bash, Channel, Checked, Step, as_json, misbehaved
from narya.errors import NaryaError, Problem
from narya.events.log import Write
from narya.model import EventType, StepKind, TurnStatus, WorkflowStep
from narya.model.conversion import converter
from narya.sessions.equipment import Equipment
from narya.sessions.journal import Journal, as_body, from_body, labels_of
from narya.sessions.limits import GO_ON, limit_reached
from narya.store import workflows as table
from narya.workspace.results import ToolError

# The child holds further steps back, which bounds the host's memory.
MOST_OPEN = 24

_CALLS_AT_ONCE = 8
_MENDS = 2
_WITH_SCHEMA = "Your last reply must be only JSON that fits this JSON Schema: {}\n\n{}"
_MEND = "That reply cannot be used: {}\nReply again, with only JSON that fits the schema."


class Steps:
    def __init__(
        self,
        journal: Journal,
        equipment: Equipment,
        run_id: str,
        channel: Channel,
        nursery: trio.Nursery,
        rerun: bool,
    ) -> None:
        self._journal, self._equipment, self._turn = journal, equipment, equipment.turn
        self._run_id, self._channel, self._nursery, self._rerun = run_id, channel, nursery, rerun
        self._calls, self._room_for_calls = Calls(equipment), trio.Semaphore(_CALLS_AT_ONCE)
        self._seen, self._open = set[str](), 0
        self._checks: dict[str, trio.MemorySendChannel[str | None]] = {}
        # Why the run is ending. The steps that are under way may finish, since they are being paid for.
        self._stop: NaryaError | None = None
        self._turn.shared.most_subagents = limits.WORKFLOW_STEPS

    def start(self, step: Step) -> None:
        # An answer is counted as given only once it is written, and by then the child may have used it.
        if step.key in self._seen or self._open >= 2 * MOST_OPEN:
            raise misbehaved("a step twice, or too many at once")
        if not self._stop:
            self._seen.add(step.key)
            self._open += 1
            self._nursery.start_soon(self._answer, step, len(self._seen))

    def on_checked(self, message: Checked) -> None:
        if waiting := self._checks.pop(message.key, None):
            waiting.send_nowait(message.problem)

    async def forget_failures(self, keys: Sequence[str]) -> None:
        forget = partial(table.forget_failures, run=self._run_id, keys=list(self._seen.intersection(keys)))
        await self._journal.events.write_now(forget)

    async def _answer(self, step: Step, number: int) -> None:
        try:
            if number > limits.WORKFLOW_STEPS:
                raise limit_reached(f"the workflow reached the limit of {limits.WORKFLOW_STEPS:,} steps")
            await self._channel.send(key=step.key, **await self._outcome(step))
        except NaryaError as error:
            self._stop = self._stop or error
        self._open -= 1
        if self._stop and not self._open:
            raise self._stop

    async def _outcome(self, step: Step) -> dict[str, Any]:
        if stored := await self._journal.store.read(partial(table.load_step, run=self._run_id, key=step.key)):
            if stored[1] is not None:
                return dict(json.loads(stored[1]))
            if (earlier := from_body(stored[0], WorkflowStep)).needs_rerun and not self._rerun:
                did = "ran and failed" if earlier.status == "failed" else "may have run"
                message = f"The step `{earlier.title}` {did}. To repeat it, resume with --rerun."
                raise NaryaError(Problem.NOT_RESUMABLE, message)
        if isinstance(step, Agent):
            await self._equipment.subagents.wait_for_room()
            return await self._run(step)
        async with self._room_for_calls:
            return await self._run(step)

    async def _run(self, step: Step) -> dict[str, Any]:
        self._equipment.tools.hooks.check_not_stopped()
        if self._stop:
            raise self._stop
        kind, title = _about(step)
        shown = WorkflowStep(
            kind=kind,
            title=one_line(self._equipment.tools.mask_keys(title), 120),
            status="running",
            turn_id=self._turn.shown.id,
            call_id=str(uuid4()),
            needs_rerun=kind != "agent",
        )
        outcome: dict[str, Any] | None = None
        unstarted = self._turn.unstarted_calls
        try:
            if isinstance(step, Agent):
                # Nothing is awaited here, or another step could take the room that this one waited for.
                self._journal.events.along_with_records(shown.call_id, self._saving(step, shown, None))
                self._journal.events.record(EventType.WORKFLOW_STEP_STARTED, self._data(shown))
                value: Any = await self._agent(step, shown.call_id)
            else:
                unstarted.add(shown.call_id)
                await self._commit(EventType.WORKFLOW_STEP_STARTED, step, shown, None)
                calls, call_id = self._calls, shown.call_id
                value = await (
                    calls.bash(step, call_id) if isinstance(step, Bash) else calls.tool(step, call_id)
                )
            outcome, shown = {"value": value}, evolve(shown, status="completed", needs_rerun=False)
        except ToolError as error:
            outcome = {"error": str(error), "stdout": error.stdout if isinstance(error, CallError) else ""}
            shown = evolve(shown, status="failed", error=one_line(str(error), 300))
        finally:
            if shown.call_id in unstarted:
                unstarted.remove(shown.call_id)
                shown = evolve(shown, needs_rerun=False)
            shown = shown if outcome else evolve(shown, status="interrupted")
            await self._commit(EventType.WORKFLOW_STEP_FINISHED, step, shown, outcome)
        self._equipment.tools.hooks.check_not_stopped()
        return outcome

    async def _agent(self, step: Agent, call_id: str) -> str:
        """Raises `ToolError` if the step failed, and `NaryaError` if the run has to end."""
        problems: list[str] = []

        async def check(reply: str) -> str | None:
            self._checks[step.key], answer = trio.open_memory_channel[str | None](1)
            await self._channel.send(key=step.key, check=reply)
            if problem := await answer.receive():
                problems.append(shorten(problem, 1000))
                return _MEND.format(problems[-1]) if len(problems) <= _MENDS else None
            return None

        has_schema = step.schema is not None
        prompt = _WITH_SCHEMA.format(json.dumps(step.schema), step.prompt) if has_schema else step.prompt
        prompt = self._equipment.tools.mask_keys(prompt)
        try:
            ended = await self._equipment.subagents.run(
                prompt, step.agent, call_id, check if has_schema else None
            )
        except NaryaError as error:
            if error.problem is Problem.LIMIT_REACHED:
                raise
            raise ToolError(error.message) from None
        if ended.error and ended.status is TurnStatus.LIMITED:
            raise NaryaError(Problem.LIMIT_REACHED, ended.error.message)
        if ended.error:
            raise ToolError(f"The agent ended as {ended.status}: {ended.error.message.removesuffix(GO_ON)}")
        if len(problems) > _MENDS:
            raise ToolError(f"None of the agent's {len(problems)} replies fits the schema: {problems[-1]}")
        return ended.text or ""

    async def _commit(self, kind: EventType, step: Step, shown: WorkflowStep, outcome: object) -> None:
        with trio.CancelScope(shield=True):
            await self._journal.events.commit(kind, self._data(shown), self._saving(step, shown, outcome))

    def _saving(self, step: Step, shown: WorkflowStep, outcome: object) -> Write:
        result = as_json(outcome) if outcome else None
        return partial(table.save_step, run=self._run_id, key=step.key, body=as_body(shown), result=result)

    def _data(self, shown: WorkflowStep) -> dict[str, Any]:
        return {**labels_of(self._turn.shown), "runId": self._run_id, **converter.unstructure(shown)}


def _about(step: Step) -> tuple[StepKind, str]:
    if isinstance(step, Agent):
        return "agent", step.prompt
    return ("bash", step.command) if isinstance(step, Bash) else ("tool", f"{step.server} {step.tool}")
