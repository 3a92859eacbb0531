"""The hooks before and after one call of a tool. They can narrow its verdict, and never widen it."""

from collections.abc import Container
from typing import Any

from attrs import evolve

from narya._util.text import one_line
from narya.model import ToolResultPart
from narya.packages.hooks.answers import Answer
from narya.packages.hooks.running import MOST_BYTES
from narya.packages.hooks.translation import HookTool, built_in_tool, server_tool
from narya.packages.package import HookEvent
from narya.permissions.verdicts import Verdict
from narya.sessions.hooks import Hooks
from narya.tools.source import Tool
from narya.wire.codec import Raw, decode, encode
from narya.workspace.blocking import in_thread


class CallHooks:
    def __init__(self, hooks: Hooks, call_id: str) -> None:
        self._hooks, self._call_id = hooks, call_id
        self._tool: HookTool | None = None
        self._arguments = Raw(b"{}")
        self._answers: list[Answer] = []

    async def before_built_in(self, tool: Tool, arguments: Raw) -> Raw:
        """The arguments to judge and run."""
        if not self._hooks.installed:
            return arguments
        known = tool.definition["inputSchema"]["properties"]
        return await self._before(built_in_tool(tool.name, decode(arguments)), arguments, known)

    async def before_server(self, server: str, tool: str, arguments: Raw) -> Raw:
        return (
            await self._before(server_tool(server, tool), arguments) if self._hooks.installed else arguments
        )

    def narrowed(self, verdict: Verdict) -> Verdict:
        if verdict.decision == "deny":
            return verdict
        if objection := next((each for each in self._answers if each.objects), self._hooks.stop):
            return Verdict("deny", f'a hook of the package "{objection.package}" denies it')
        if questions := [_question(each) for each in self._answers if each.outcome != "passed"]:
            # With no grants, only a person can answer it.
            return Verdict("ask", ", and ".join([verdict.reason] * (verdict.decision == "ask") + questions))
        return verdict

    async def after(self, result: ToolResultPart) -> ToolResultPart:
        """With what the hooks have to tell the model."""
        if not self._tool:
            return result
        answers = self._answers + ([] if result.is_error else await self._run("PostToolUse", result))
        texts = [text for each in answers for text in (each.reason if each.objects else "", each.context)]
        said = self._hooks.joined(texts)
        return evolve(result, text=f"{result.text}\n[A hook says: {said}]") if said else result

    async def _before(self, tool: HookTool, arguments: Raw, known: Container[str] | None = None) -> Raw:
        self._tool, self._arguments = tool, arguments
        self._answers = await self._run("PreToolUse")
        if updates := [each for each in self._answers if each.updated_input is not None]:
            first = updates[0]
            changed = tool.arguments_of(first.updated_input or {})
            # Hooks know arguments that Narya's tools do not have, such as `description`.
            kept = {name: value for name, value in changed.items() if known is None or name in known}
            self._arguments = Raw(encode(kept))
            self._answers.append(Answer(first.package, "passed", context="It changed the call's arguments."))
            if any(each.updated_input != first.updated_input for each in updates):
                self._answers.append(Answer(first.package, "asked", "hooks changed it in different ways"))
        return self._arguments

    async def _run(self, event: HookEvent, result: ToolResultPart | None = None) -> list[Answer]:
        if not (tool := self._tool) or not (hooks := self._hooks.matching(event, tool.names)):
            return []
        given = await in_thread(lambda: tool.input_of(decode(self._arguments), self._hooks.programs.policy))
        fields: dict[str, Any] = {
            "tool_name": tool.names[0],
            "tool_input": given,
            "tool_use_id": self._call_id,
        }
        if result:
            fields["tool_response"] = tool.response_of(given, result.text)
        answers = await self._hooks.run(hooks, fields, {"callId": self._call_id})
        self._hooks.stop = next((each for each in answers if each.outcome == "stopped"), self._hooks.stop)
        return answers


def _question(answer: Answer) -> str:
    hook = f'a hook of the package "{answer.package}"'
    if answer.outcome == "flooded":
        return f"{hook} gave no answer (its output is over the limit of {MOST_BYTES >> 20} MiB)"
    if answer.outcome != "asked":
        return f"{hook} gave no answer ({answer.outcome})"
    return f"{hook} asks about it" + (f" ({one_line(answer.reason, 300)})" if answer.reason else "")
