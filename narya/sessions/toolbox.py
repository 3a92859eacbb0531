"""The tools that a model has for one turn, and running its calls of them."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import trio
from attrs import evolve

from narya._util.text import shorten, suggestion, well_formed
from narya.errors import NaryaError, Problem
from narya.ladder.tool_rights import ToolRights
from narya.model import ToolCallPart, ToolResultPart
from narya.permissions.asks import Details
from narya.permissions.policy import Policy
from narya.permissions.verdicts import Verdict
from narya.sessions.call_hooks import CallHooks
from narya.sessions.hooks import Hooks
from narya.sessions.journal import output_of
from narya.sessions.model_call import ModelCall
from narya.sessions.results import Results
from narya.sessions.subagents import TASK
from narya.sessions.turn import ActiveTurn
from narya.tools import own_arguments
from narya.tools.call_path import ToolPath
from narya.tools.catalogue import FIXED_SIZE
from narya.tools.fixed import CALL_READ_ONLY_TOOL, CALL_TOOL, FIND_TOOLS
from narya.toolservers.selection import INSTRUCTIONS_LENGTH, Selection
from narya.wire.codec import MalformedError, Raw, check_nesting, decode, encode
from narya.workspace.blocking import in_thread
from narya.workspace.results import ToolError
from narya.workspace.tools import BuiltinTools

_MOST_AT_ONCE = 16
_ALWAYS_SIDE_BY_SIDE = (FIND_TOOLS, CALL_READ_ONLY_TOOL, TASK.name)
_LONGEST_KEPT_DIFF = 64 * 1024
_NOT_THE_AGENTS = Verdict("deny", "the agent's list of tools does not have it")
_MALFORMED = (
    "The call was not run, because its arguments were cut off or are not a JSON object. Make it again."
)


class Toolbox:
    def __init__(
        self,
        path: ToolPath,
        turn: ActiveTurn,
        policy: Policy,
        builtins: BuiltinTools,
        servers: Selection,
        budget: int,
        results: Results,
        hooks: Hooks,
    ) -> None:
        """`budget` is the most characters for the servers' tools, and likewise for their instructions."""
        self._path, self._turn, self._policy, self._results = path, turn, policy, results
        self.builtins, self.hooks, self.mask_keys = builtins, hooks, results.mask_keys
        self._servers, self._budget = servers, budget
        self._catalogue = servers.catalogue(max(budget, FIXED_SIZE))

    @cached_property
    def definitions(self) -> list[Mapping[str, Any]]:
        catalogue, allows = self._catalogue, self._turn.tools.allows
        items = [item for section in catalogue.sections.values() for item in section.entry.items]
        of_servers: list[Mapping[str, Any]] = []
        if self._budget < 2 * FIXED_SIZE and sum(item.size for item in items) <= self._budget:
            # In a small window, the tools that find others would leave no room for those that there are.
            of_servers = [decode(item.definition) for item in items]
        elif self._servers.servers():
            of_servers = decode(catalogue.tools)
        barred = set[str]()
        if self._turn.tools != ToolRights():
            barred = {item.listed_as for item in items if not allows(f"{item.server}__{item.tool.name}")}
        offered = (each for each in of_servers if each["name"] not in barred)
        return [*(tool.definition for tool in self.builtins.tools.values()), *offered]

    @property
    def instructions(self) -> dict[str, str]:
        """By server."""
        infos = {server.name: server.snapshot.info for server in self._servers.servers()}
        given = {name: info.instructions for name, info in infos.items() if info and info.instructions}
        length = min(INSTRUCTIONS_LENGTH, max(self._budget // (2 * len(given) or 1), 1))
        return {name: shorten(text, length) for name, text in given.items()}

    async def run(
        self, calls: Sequence[ToolCallPart], on_result: Callable[[ToolResultPart], None]
    ) -> list[ToolResultPart]:
        """In order, but neighbouring reads and subagents run side by side. Results are reported at once."""
        results, limiter = [], trio.Semaphore(_MOST_AT_ONCE)

        async def run_one(call: ToolCallPart) -> None:
            results.append(result := await self.result_of(call))
            self._turn.unstarted_calls.discard(call.id)
            on_result(result)

        async def run_beside_others(call: ToolCallPart, task_status: trio.TaskStatus[None]) -> None:
            await limiter.acquire()
            # They begin in the order of the reply, which is then that of subagents' lanes.
            task_status.started()
            await run_one(call)
            limiter.release()

        for is_parallel, group in groupby(calls, key=self._runs_beside_others):
            if is_parallel and len(calls) > 1:
                async with trio.open_nursery() as nursery:
                    for call in group:
                        await nursery.start(run_beside_others, call)
            else:
                for call in group:
                    await run_one(call)
        return results

    def _runs_beside_others(self, call: ToolCallPart) -> bool:
        item = self._catalogue.listed.get(call.name)
        tool = item.tool if item else self.builtins.tools.get(call.name)
        return bool(tool and tool.is_read_only) or call.name in _ALWAYS_SIDE_BY_SIDE

    async def result_of(
        self, call: ToolCallPart, on_whole: Callable[[Raw], None] = lambda _: None
    ) -> ToolResultPart:
        """A failure is a result too, so that the model can act on it. `on_whole` gets it uncut, as MCP's."""
        hooks = CallHooks(self.hooks, call.id)
        return await hooks.after(await self._result_of(call, hooks, on_whole))

    async def _result_of(
        self, call: ToolCallPart, hooks: CallHooks, on_whole: Callable[[Raw], None]
    ) -> ToolResultPart:
        if call.malformed is not None:
            return self._results.of_text(call, _MALFORMED, is_error=True)
        try:
            check_nesting(arguments := encode(call.arguments))
            if call.name == FIND_TOOLS:
                search = own_arguments.read_search({"arguments": Raw(arguments)})
                text = await self._servers.find_tools(*search, self._catalogue.listed)
                return self._results.of_text(call, text, is_error=False)
            admitted = await self._admit(call, Raw(arguments), hooks)
            on_whole(whole := await admitted.run())
            result = await self._results.of_tool(call, whole)
            if (diff := admitted.details.diff) and len(diff) <= _LONGEST_KEPT_DIFF and not result.is_error:
                result = evolve(result, diff=self.mask_keys(well_formed(diff)))
            return evolve(result, text=f"{result.text}\n[{admitted.comment}]") if admitted.comment else result
        except ToolError as error:
            return self._results.of_text(call, str(error), is_error=True)
        except NaryaError as error:
            return self._results.of_text(call, error.message, is_error=True)
        except MalformedError as error:
            return self._results.of_text(
                call, f"The call or its result cannot be used: {error}.", is_error=True
            )

    async def _admit(self, call: ToolCallPart, arguments: Raw, hooks: CallHooks) -> ModelCall:
        new_call = partial(ModelCall, self._path, self._servers.caller, self._turn, call.id)
        if call.name in self.builtins.tools:
            arguments = await hooks.before_built_in(self.builtins.tools[call.name], arguments)
            judged = await self.builtins.judge(
                call.name, arguments, call.id, partial(self._open_output, call.id)
            )
            details = Details(command=judged.command, diff=judged.diff)
            is_offered = judged.command is None or await self._allows_command(judged.command)
            verdict = hooks.narrowed(judged.verdict if is_offered else _NOT_THE_AGENTS)
            return new_call(judged, call.name, arguments, verdict, details)
        if call.name in (CALL_TOOL, CALL_READ_ONLY_TOOL):
            name, tool, arguments = own_arguments.read_call({"arguments": arguments})
        elif named := self._servers.tool_named(call.name):
            name, tool = named
        else:
            nearest = suggestion(call.name, (each["name"] for each in self.definitions))
            raise NaryaError(Problem.UNKNOWN_TOOL, f'There is no tool "{call.name}"{nearest}.')
        server = self._servers.resolve(name)
        arguments = await hooks.before_server(server.name, tool, arguments)
        is_read_only = tool in server.last_tools and server.last_tools[tool].is_read_only
        verdict = await in_thread(self._policy.for_mcp_call, server.name, tool, is_read_only, arguments)
        if not self._turn.tools.allows(f"{server.name}__{tool}"):
            verdict = _NOT_THE_AGENTS
        # A verdict that rests on the tool's being read-only has that checked again at sending.
        read_only = is_read_only or call.name == CALL_READ_ONLY_TOOL
        return new_call(server, tool, arguments, hooks.narrowed(verdict), Details(), read_only)

    async def _allows_command(self, command: str) -> bool:
        rights = self._turn.tools
        return rights == ToolRights() or await in_thread(rights.allows_command, command)

    @asynccontextmanager
    async def _open_output(self, call_id: str) -> AsyncIterator[Callable[[str], None]]:
        # Output is streamed from memory, and must not overtake the record of its call's start.
        await self._path.events.catch_up()
        with output_of(self._path.events, self._turn.shown, call_id, self._results.mask_keys) as on_output:
            yield on_output
