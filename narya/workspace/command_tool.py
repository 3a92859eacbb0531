"""The calls of `bash`, and whether a monitor may start."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from time import monotonic

from attrs import frozen

from narya.permissions.command_policy import CommandRequest, CommandRights, judge_command
from narya.permissions.outside_links import LinkedPaths
from narya.permissions.policy import Policy
from narya.permissions.protected import protected_paths
from narya.workspace.blocking import in_thread
from narya.workspace.calls import Judged, Request
from narya.workspace.results import Block, ToolError, text_block
from narya.workspace.shell import Access, Shell
from narya.workspace.undo_guard import UndoGuard

_DEFAULT_SECONDS = 120
_MOST_SECONDS = 3600
# After a longer wait, as for a person's answer, hard links are looked for again.
_FRESH_SECONDS = 0.5
_LINKS_GRANT = "writes through hard links"
_LINKS_REASON = "the command could change files outside the workspace through hard links, since {}"
_JOB_NOTE = (
    "[Background jobs end with the call that starts them. Start a server and use it in the same command.]"
)


@frozen
class CommandTool:
    policy: Policy
    shell: Shell
    has_sandbox: Callable[[], Awaitable[bool]]
    guard: UndoGuard
    environment: Callable[[], Mapping[str, str]]

    async def judge(
        self, request: Request, start: Callable[[Access], Awaitable[Block]] | None = None
    ) -> Judged:
        """With `start`, a command that is permitted is handed to that, and not run here."""
        given = request.arguments
        command = CommandRequest(
            given["command"], given.get("network", False), given.get("unsandboxed", False)
        )
        has_sandbox = self.policy.name != "unrestricted" and await self.has_sandbox()
        rights = await in_thread(partial(judge_command, self.policy, command, has_sandbox=has_sandbox))
        verdict, linked = rights.verdict, LinkedPaths()
        if verdict.decision != "deny" and self._may_change_files(rights):
            if (linked := await self._linked(request, rights)).problem:
                verdict = verdict.with_question(_LINKS_REASON.format(linked.problem), _LINKS_GRANT)
            verdict = await self.guard.with_question(self.policy.name, verdict, None)
        return Judged(
            request.tool, verdict, partial(self._run, request, rights, linked, start), command=command.text
        )

    def _may_change_files(self, rights: CommandRights) -> bool:
        return rights.may_write and bool(self.policy.workspace or not rights.is_sandboxed)

    async def _linked(self, request: Request, rights: CommandRights) -> LinkedPaths:
        policy = self.policy
        if not (rights.is_sandboxed and rights.may_write and (root := policy.workspace)):
            return LinkedPaths()
        links = self.shell.outside_links(root)

        def find() -> LinkedPaths:
            linked = links.find([*protected_paths(root), *policy.own_installation, *policy.private.existing])
            return linked.for_install(root) if request.arguments.get("network") else linked

        return await in_thread(find)

    async def _run(
        self,
        request: Request,
        rights: CommandRights,
        linked: LinkedPaths,
        start: Callable[[Access], Awaitable[Block]] | None,
    ) -> Block:
        seconds = min(request.arguments.get("timeout") or _DEFAULT_SECONDS, _MOST_SECONDS)
        if monotonic() > linked.found_at + _FRESH_SECONDS:
            was_asked, linked = bool(linked.problem), await self._linked(request, rights)
            if linked.problem and not was_asked:
                raise ToolError(
                    f"It did not run: {_LINKS_REASON.format(linked.problem)}. Try again, which asks."
                )
        if start:
            return await start(self._access(rights, linked))
        async with AsyncExitStack() as stack:
            if self._may_change_files(rights):
                await stack.enter_async_context(self.guard.around_command())
                if self.policy.workspace and (request.arguments.get("network") or not rights.is_sandboxed):
                    stack.callback(self.shell.outside_links(self.policy.workspace).forget)
            access = self._access(rights, linked)
            on_output = await stack.enter_async_context(request.open_output())
            result = await self.shell.run(
                request.arguments["command"], access, seconds=seconds, on_output=on_output
            )
        text = result.text.removesuffix("\n") + f"\n{_JOB_NOTE}" if rights.leaves_job else result.text
        if result.is_error:
            raise ToolError(text)
        return text_block(text)

    def _access(self, rights: CommandRights, linked: LinkedPaths) -> Access:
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
            read_only=policy.own_installation,
            linked=linked,
            environment={
                **self.environment(),
                **({"PATH": rights.search_path} if rights.search_path else {}),
            },
        )
