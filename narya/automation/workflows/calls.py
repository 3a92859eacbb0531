"""A workflow's commands and tool calls. They take a model's path, and their results are whole."""

from collections.abc import Callable
from typing import Any

from attrs import evolve

from narya.automation.workflows.channel import Bash, Tool, as_json
from narya.model import JsonObject, ToolCallPart
from narya.sessions.equipment import Equipment
from narya.tools.fixed import CALL_TOOL
from narya.wire.codec import Raw, decode
from narya.workspace.calls import Judged, Request
from narya.workspace.definitions import BASH
from narya.workspace.results import ToolError
from narya.workspace.shell import Access, Shell
from narya.workspace.shell.shell import CommandResult

RESULT_BYTES = 16 * 1024 * 1024

_TOO_LARGE = f"Its result is over the limit of {RESULT_BYTES >> 20} MiB, as JSON."


class _KeepingStdout(Shell):
    """The session's shell, for one command."""

    def __init__(self, shell: Shell) -> None:
        self._shell, self.outside_links, self.stdout = shell, shell.outside_links, bytearray()

    async def run(
        self, command: str, access: Access, *, seconds: float, on_output: Callable[[str], None], **more: Any
    ) -> CommandResult:
        access = evolve(access, on_stdout=self._keep)
        return await self._shell.run(command, access, seconds=seconds, on_output=on_output, **more)

    def _keep(self, chunk: bytes) -> None:
        if len(self.stdout) <= RESULT_BYTES:
            self.stdout += chunk


class CallError(ToolError):
    def __init__(self, message: str, stdout: str) -> None:
        super().__init__(message)
        self.stdout = stdout


class Calls:
    def __init__(self, equipment: Equipment) -> None:
        self._commands, self._tools = equipment.commands, equipment.tools
        self._shells: dict[str, _KeepingStdout] = {}
        self._tools.builtins.add(self._judge_command, BASH)

    async def bash(self, step: Bash, call_id: str) -> str:
        """Raises `ToolError`."""
        shell = self._shells[call_id] = _KeepingStdout(self._commands.shell)
        arguments = JsonObject({**step.options, "command": step.command})
        try:
            result = await self._tools.result_of(
                ToolCallPart(id=call_id, name=BASH.name, arguments=arguments)
            )
        finally:
            del self._shells[call_id]
        if len(shell.stdout) > RESULT_BYTES:
            raise ToolError(_TOO_LARGE)
        stdout = self._tools.mask_keys(shell.stdout.decode(errors="surrogateescape"))
        # A control character takes six bytes in the store and on the way to the workflow.
        if len(as_json(stdout)) > RESULT_BYTES:
            raise ToolError(_TOO_LARGE)
        if result.is_error:
            raise CallError(result.text, stdout)
        return stdout

    async def tool(self, step: Tool, call_id: str) -> Any:
        """Raises `ToolError`."""
        arguments = JsonObject({"server": step.server, "tool": step.tool, "arguments": step.arguments})
        call, whole = ToolCallPart(id=call_id, name=CALL_TOOL, arguments=arguments), list[Raw]()
        if (result := await self._tools.result_of(call, whole.append)).is_error:
            raise ToolError(result.text)
        if len(whole[0]) > RESULT_BYTES:
            raise ToolError(_TOO_LARGE)
        return decode(self._tools.mask_keys(bytes(whole[0]).decode(errors="replace")).encode())

    async def _judge_command(self, request: Request) -> Judged:
        return await evolve(self._commands, shell=self._shells[request.call_id]).judge(request)
