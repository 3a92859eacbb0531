"""Running a workflow's own code in a child process, with no more rights than the run's policy gives."""

import os
import shlex
import socket
import sys
from contextlib import aclosing
from math import inf
from pathlib import Path
from typing import Any
from uuid import uuid4

import trio

from narya._util import limits
from narya._util.tasks import ungrouped
from narya._util.text import one_line
from narya.automation.workflows.channel import MESSAGE_BYTES, Channel, Checked, Raised, Returned
from narya.automation.workflows.steps import MOST_OPEN, Steps
from narya.errors import NaryaError, Problem
from narya.ladder.entries import Entry
from narya.model import JsonObject, ToolCallPart, WorkflowRun
from narya.permissions.verdicts import Verdict
from narya.sessions.context import SessionContext
from narya.sessions.equipment import Equipment
from narya.sessions.journal import output_of
from narya.wire.codec import decode, encode
from narya.workspace.blocking import in_thread
from narya.workspace.calls import Judged, Request
from narya.workspace.definitions import STRING, define_tool
from narya.workspace.results import Block, text_block
from narya.workspace.shell import Access

_CHILD = str(Path(__file__).with_name("child.py"))
_RUN_CODE = define_tool("workflow", "Run a workflow's code with no sandbox.", {"path": STRING})
_LAST_WORDS = 2000


async def run_code(
    context: SessionContext, equipment: Equipment, entry: Entry, run: WorkflowRun, *, rerun: bool
) -> Any:
    """What its `run` returns. Raises `NaryaError`."""
    policy = equipment.policy.name
    mask_keys, is_sandboxed = equipment.tools.mask_keys, await _admit(equipment, entry)
    ours, theirs = socket.socketpair()
    stream = trio.SocketStream(trio.socket.from_stdlib_socket(ours))
    channel, ending, last_words = Channel(stream), None, ""

    async def run_child() -> None:
        nonlocal last_words
        access = await in_thread(_access, equipment, is_sandboxed, theirs.fileno())
        # With -P and no PYTHON variable of the client's, no file of the project stands in for a module.
        command = shlex.join([sys.executable, "-PBu", _CHILD, str(theirs.fileno())])
        with output_of(context.journal.events, equipment.turn.shown, "workflow", mask_keys) as on_output:
            ended = await equipment.commands.shell.run(
                f"exec {command}", access, seconds=inf, on_output=on_output
            )
        last_words = mask_keys(ended.text)[-_LAST_WORDS:]
        theirs.close()

    with ours, theirs, stream.socket, ungrouped():
        async with trio.open_nursery() as child:
            child.start_soon(run_child)
            await channel.send(
                path=entry.path,
                source=entry.body,
                inputs=run.inputs,
                most_open=MOST_OPEN,
                most_steps=limits.WORKFLOW_STEPS,
                most_bytes=MESSAGE_BYTES,
                most_memory=limits.WORKFLOW_MEMORY_BYTES,
            )
            async with trio.open_nursery() as running, aclosing(channel.messages()) as messages:
                steps = Steps(context.journal, equipment, run.id, channel, running, rerun)
                async for message in messages:
                    if equipment.policy.name != policy and not is_sandboxed:
                        cause = "The run's policy was narrowed, and its code has no sandbox. Resume the run."
                        raise NaryaError(Problem.INTERRUPTED, cause)
                    if isinstance(message, Returned | Raised):
                        ending = message
                        break
                    if isinstance(message, Checked):
                        steps.on_checked(message)
                    else:
                        steps.start(message)
                running.cancel_scope.cancel()
            if ending:
                child.cancel_scope.cancel()
    if isinstance(ending, Returned):
        return decode(mask_keys(encode(ending.value).decode()).encode())
    if ending:
        await steps.forget_failures(ending.keys)
        raise NaryaError(Problem.WORKFLOW_FAILED, mask_keys(ending.message))
    cause = f"The process of {one_line(entry.path, 500)} ended before the workflow did.\n{last_words}"
    raise NaryaError(Problem.WORKFLOW_FAILED, cause)


async def _admit(equipment: Equipment, entry: Entry) -> bool:
    """Whether the code runs in the sandbox. Raises NRY-1014 if it may not run."""
    if equipment.policy.name == "unrestricted":
        return False
    if await equipment.commands.has_sandbox():
        return True
    if entry.origin == "built-in":
        return False

    async def approved() -> Block:
        return text_block("")

    async def judge(request: Request) -> Judged:
        if equipment.policy.name == "read-only":
            verdict = Verdict("deny", 'with no sandbox, the policy "read-only" lets no workflow\'s code run')
        else:
            verdict = Verdict(
                "ask", "this machine has no sandbox, so the workflow's code has all your rights"
            )
        return Judged(request.tool, verdict, approved)

    equipment.tools.builtins.add(judge, _RUN_CODE)
    call = ToolCallPart(id=str(uuid4()), name=_RUN_CODE.name, arguments=JsonObject({"path": entry.path}))
    if (result := await equipment.tools.result_of(call)).is_error:
        raise NaryaError(Problem.DENIED, result.text)
    return False


def _access(equipment: Equipment, is_sandboxed: bool, descriptor: int) -> Access:
    policy, variables = equipment.policy, equipment.commands.environment()
    environment = {name: value for name, value in variables.items() if not name.startswith("PYTHON")}
    # The order of a set of strings, and so of the steps that come from one, must be the same at a resume.
    environment |= {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
    environment["PYTHONPATH"] = os.pathsep.join(filter(os.path.isabs, sys.path))
    return Access(
        directory=str(policy.directory),
        workspace=policy.workspace,
        environment=environment,
        descriptors=[descriptor],
        is_sandboxed=is_sandboxed,
        may_write=False,
        hidden=policy.private.existing,
        visible=policy.private.exceptions,
    )
