"""Workflows and their runs."""

from typing import Any, cast

import trio
from attrs import evolve

from narya.api.ladder import page_of_entries
from narya.api.paging import Place, page_of, read_cursor
from narya.api.services import Services, handles
from narya.api.sessions import session_directory
from narya.api.tools import caller_context
from narya.automation.workflows.signature import describe
from narya.model import Accepted, Page, Workflow, WorkflowRun, WorkflowStep
from narya.operations import (
    CancelWorkflowRun,
    GetWorkflowRun,
    ListWorkflowRuns,
    ListWorkflows,
    ListWorkflowSteps,
    Paged,
    ResumeWorkflowRun,
    StartWorkflowRun,
)


@handles
async def list_workflows(services: Services, request: ListWorkflows) -> Page[Workflow]:
    ladder = await (await services.sessions()).ladders.load(request.directory)
    entries = (each for each in ladder.entries if each.kind == "workflow")
    page = await page_of_entries(entries, cast(Paged[Any], request), lambda entry: entry)
    return evolve(page, items=await trio.to_thread.run_sync(list, map(describe, page.items)))


@handles
async def start_workflow_run(services: Services, request: StartWorkflowRun) -> Accepted:
    directory = session_directory(request.directory, request.environment)
    await services.reloader.check()
    return Accepted(id=await (await services.automation()).workflows.begin(request, directory))


@handles
async def list_workflow_runs(services: Services, request: ListWorkflowRuns) -> Page[WorkflowRun]:
    workflows, before = (await services.automation()).workflows, read_cursor(request.cursor, Place)
    return page_of(await workflows.latest(request, before), request.limit)


@handles
async def get_workflow_run(services: Services, request: GetWorkflowRun) -> WorkflowRun:
    return await (await services.automation()).workflows.get(request.id, request.wait)


@handles
async def list_workflow_steps(services: Services, request: ListWorkflowSteps) -> Page[WorkflowStep]:
    workflows, after = (await services.automation()).workflows, read_cursor(request.cursor, Place)
    return page_of(await workflows.steps(request, after), request.limit)


@handles
async def cancel_workflow_run(services: Services, request: CancelWorkflowRun) -> Accepted:
    await (await services.automation()).workflows.cancel(request.id)
    return Accepted(id=request.id)


@handles
async def resume_workflow_run(services: Services, request: ResumeWorkflowRun) -> Accepted:
    caller_context(None, request.environment)
    await services.reloader.check()
    await (await services.automation()).workflows.resume(request)
    return Accepted(id=request.id)
