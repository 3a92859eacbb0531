"""The calls of `bash`."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from itertools import islice

from attrs import frozen

from narya.permissions.command_policy import CommandRequest, CommandRights, judge_command
from narya.permissions.policy import Policy
from narya.workspace.blocking import in_thread
from narya.workspace.calls import Judged, Request
from narya.workspace.results import Block, ToolError, text_block
from narya.workspace.shell import Access, Shell
from narya.workspace.undo_guard import UndoGuard

_DEFAULT_SECONDS = 120
_MOST_SECONDS = 3600
# Each is a mount, and so adds to the time that a command takes to start.
_MOST_LINKED_FILES = 500


@frozen
class CommandTool:
    policy: Policy
    shell: Shell
    has_sandbox: Callable[[], Awaitable[bool]]
    guard: UndoGuard
    environment: Callable[[], Mapping[str, str]]

    async def judge(self, request: Request) -> Judged:
        given = request.arguments
        command = CommandRequest(
            given["command"], given.get("network", False), given.get("unsandboxed", False)
        )
        has_sandbox = self.policy.name != "unrestricted" and await self.has_sandbox()
        rights = await in_thread(partial(judge_command, self.policy, command, has_sandbox=has_sandbox))
        verdict = rights.verdict
        if verdict.decision != "deny" and self._may_change_files(rights):
            verdict = await self.guard.with_question(self.policy.name, verdict, None)
        return Judged(request.tool, verdict, partial(self._run, request, rights), command=command.text)

    def _may_change_files(self, rights: CommandRights) -> bool:
        return rights.may_write and bool(self.policy.workspace or not rights.is_sandboxed)

    async def _run(self, request: Request, rights: CommandRights) -> Block:
        seconds = min(request.arguments.get("timeout") or _DEFAULT_SECONDS, _MOST_SECONDS)
        async with AsyncExitStack() as stack:
            linked = (
                await stack.enter_async_context(self.guard.around_command())
                if self._may_change_files(rights)
                else {}
            )
            access = self._access(rights, list(islice(linked, _MOST_LINKED_FILES)))
            on_output = await stack.enter_async_context(request.open_output())
            result = await self.shell.run(
                request.arguments["command"], access, seconds=seconds, on_output=on_output
            )
        if result.is_error:
            raise ToolError(result.text)
        return text_block(result.text)

    def _access(self, rights: CommandRights, linked_elsewhere: list[str]) -> Access:
        policy = self.policy
        return Access(
            directory=str(policy.directory),
            workspace=policy.workspace,
            may_write=rights.may_write,
            writable=policy.writable,
            network=rights.has_network,
            is_sandboxed=rights.is_sandboxed,
            hidden=policy.private.existing,
            visible=policy.private.exceptions,
            read_only=[*policy.own_installation, *linked_elsewhere],
            environment=self.environment(),
        )
