"""Setting up each turn of one session, on any of its lanes, and running it."""

from collections.abc import Sequence
from math import inf
from pathlib import Path

import trio

from narya.errors import NaryaError, Problem
from narya.home import Home
from narya.ladder.ladder import Ladder
from narya.model import ModelInfo
from narya.permissions.policy import Policy
from narya.providers.model import Model
from narya.sessions.agents import recipe_named
from narya.sessions.builtins import workspace_tools
from narya.sessions.compaction import compact
from narya.sessions.context import SessionContext
from narya.sessions.conversation import Conversation
from narya.sessions.equipment import AddTools, Equipment, Work
from narya.sessions.hooks import Hooks
from narya.sessions.instructions import instructions_for, ladder_instructions
from narya.sessions.journal import output_of
from narya.sessions.lane import LiveLane
from narya.sessions.limits import check_cost_limit, limit_reached
from narya.sessions.loop import run_turn
from narya.sessions.own_servers import OwnServers
from narya.sessions.prompt import LanePrompt, Setup
from narya.sessions.results import Results
from narya.sessions.skills import SKILL, Skills
from narya.sessions.subagents import TASK, Subagents
from narya.sessions.toolbox import Toolbox
from narya.sessions.turn import ActiveTurn
from narya.tools.caller import Caller, CallerContext
from narya.toolservers.selection import Selection
from narya.workspace.blocking import in_thread
from narya.workspace.instructions import read_instructions

WAIT_FOR_SERVERS = 5

_LONGEST_RESULT = 30_000
# In a small window, the catalogue and each result take at most 15% of it, at three characters a token.
_CHARACTERS_A_TOKEN_OF_WINDOW = 0.15 * 3


class Runner:
    def __init__(
        self,
        context: SessionContext,
        session_id: str,
        result_folders: list[Path],
        lanes: dict[str, LiveLane],
        changing: trio.Lock,
        more_tools: Sequence[AddTools],
    ) -> None:
        """`result_folders` has the session's own first, and then those of the sessions that it came from.

        `changing` is held while a message is being stored.
        """
        self._context, self._result_folders = context, result_folders
        self._lanes, self._changing = lanes, changing
        self._shell, self._caller = context.sandboxes.shell(session_id), Caller("narya", is_agent=True)
        self._own_servers, self._more_tools = OwnServers(context.tool_servers), more_tools
        # By turn, what takes the place of its model.
        self.work: dict[str, Work] = {}
        self._wait_for_servers_until: float | None = None

    async def run(self, lane: LiveLane, turn: ActiveTurn) -> None:
        """Raises `NaryaError` or `ProviderError`."""
        with trio.move_on_after(turn.limits.seconds or inf):
            conversation, equipment = await self._set_up(lane, turn)
            tools = equipment.tools
            try:
                if not turn.parent and (work := self.work.get(turn.shown.id)):
                    await conversation.prepare()
                    await work(equipment)
                elif not turn.inbox:
                    await conversation.prepare()
                    await compact(conversation, was_asked_for=True)
                while turn.inbox:
                    await tools.hooks.at_start()
                    await run_turn(conversation, tools)
                    await tools.hooks.at_stop()
                    # A message that is being stored may be meant to steer this turn.
                    async with self._changing:
                        turn.takes_steering = bool(turn.inbox)
                return
            finally:
                lane.prompt = conversation.prompt
                if turn.shared.guard and not turn.parent:
                    await turn.shared.guard.finish()
        raise limit_reached(f"it reached its limit of {turn.limits.seconds:g} s")

    def close(self) -> None:
        self._context.tool_servers.release(self._caller)
        self._own_servers.close()
        self._shell.close()

    async def _set_up(self, lane: LiveLane, turn: ActiveTurn) -> tuple[Conversation, Equipment]:
        context, session = self._context, turn.session
        model = self._model_of(turn)
        lane.transcript.close_calls(turn.shown)
        policy = context.policy_of(turn, self._result_folders)
        files = await self._enter_directory(turn, policy)
        # A worktree lacks the entries that are not committed, so the person's own directory gives them.
        ladder = await context.ladders.load(session.directory, policy.environment)
        recipe = recipe_named(ladder, session.agent)
        turn.narrow_to(recipe.policy)
        turn.tools &= recipe.tools
        # A side lane is told the main lane's policy, so that it can use the same prompt cache.
        told_policy = turn.policy
        turn.narrow_to("read-only" if lane.stored.kind == "side" else None)
        servers = await self._servers(turn)
        info = await model.describe()
        check_cost_limit(model, turn.limits)
        equipment, skills = self._equip(lane, turn, policy, servers, ladder, info)
        tools = equipment.tools
        more = ladder_instructions(ladder, recipe, turn.tools, _share_of(info), skills.variables)
        instructions = instructions_for(session, told_policy, more, files, tools.instructions)
        effort, mask_keys = session.effort or recipe.effort, context.mask_keys_of(turn)
        prompt = _prompt_for(lane, Setup(model, effort, mask_keys(instructions), tools.definitions))
        conversation = Conversation(
            turn,
            lane.transcript,
            prompt,
            info,
            context.journal,
            skills.expanded,
            recipe.most_steps,
            tools.hooks,
        )
        return conversation, equipment

    def _model_of(self, turn: ActiveTurn) -> Model:
        self._context.settings.check()
        if not turn.session.model:
            message = "The session has no model. Run: narya models --default PROVIDER/MODEL"
            raise NaryaError(Problem.NO_MODEL, message)
        return self._context.providers.model(turn.session.model, turn.environment)

    async def _enter_directory(self, turn: ActiveTurn, policy: Policy) -> Sequence[tuple[Path, str]]:
        """Its files of instructions. The output of a worktree's `setup` is streamed as that of a call."""
        context = self._context
        if turn.session.worktree:
            with output_of(
                context.journal.events, turn.shown, "setup", context.mask_keys_of(turn)
            ) as on_output:
                await context.worktrees.make_ready(turn.session.id, policy.environment, on_output)
        return await in_thread(_read_directory, context.home, policy)

    def _equip(
        self,
        lane: LiveLane,
        turn: ActiveTurn,
        policy: Policy,
        servers: Selection,
        ladder: Ladder,
        info: ModelInfo,
    ) -> tuple[Equipment, Skills]:
        context = self._context
        longest = int(min(_LONGEST_RESULT, _share_of(info)))
        budget = int(min(context.registry.budget, _share_of(info)))
        builtins, commands = workspace_tools(context, turn, policy, lane.seen, self._shell, longest)
        results = Results(longest, self._result_folders[0], context.mask_keys_of(turn))
        hooks = Hooks(context, lane, turn, longest)
        tools = Toolbox(context.path, turn, policy, builtins, servers, budget, results, hooks)
        skills = Skills(ladder, turn, policy, tools, longest)
        if ladder.active("skill"):
            builtins.add(skills.judge, SKILL)
        subagents = Subagents(context, turn, policy, ladder, self._lanes, self.run)
        builtins.add(subagents.judge, TASK)
        equipment = Equipment(lane, turn, policy, ladder, tools, commands, subagents)
        for add_tools in self._more_tools:
            add_tools(equipment)
        return equipment, skills

    async def _servers(self, turn: ActiveTurn) -> Selection:
        """Only the first turn waits for them, so that one that hangs does not slow every turn."""
        context, session = self._context, turn.session
        caller = CallerContext(
            directory=session.working_directory, project=session.directory, environment=turn.environment
        )
        if caller != self._caller.context:
            self._caller.context = caller
            for pool in context.tool_servers.pools.values():
                pool.follow_roots(self._caller)
        if self._own_servers.follow(turn):
            self._wait_for_servers_until = None
        known = context.tool_servers.pools.keys() | self._own_servers.pools.keys()
        names = list(filter(turn.tools.may_use_server, known))
        only = names if len(names) < len(known) else None
        servers = Selection(
            context.tool_servers, context.registry, self._caller, only, own=self._own_servers.pools
        )
        self._wait_for_servers_until = self._wait_for_servers_until or trio.current_time() + WAIT_FOR_SERVERS
        await servers.wait_while_connecting(self._wait_for_servers_until)
        return servers


def _prompt_for(lane: LiveLane, setup: Setup) -> LanePrompt:
    if lane.prompt is None or lane.prompt.setup != setup:
        return LanePrompt(setup, lane.transcript.context, lane.stored.session_id)
    # An equal model may have a newer account behind it.
    lane.prompt.setup = setup
    return lane.prompt


def _share_of(info: ModelInfo) -> float:
    return (info.context_window or inf) * _CHARACTERS_A_TOKEN_OF_WINDOW


def _read_directory(home: Home, policy: Policy) -> Sequence[tuple[Path, str]]:
    directory = policy.directory
    if not directory.is_dir():
        raise NaryaError(Problem.INVALID_REQUEST, f"The session's directory {directory} no longer exists.")
    # Finding the workspace looks at the disk, which the event loop must not be the first to do.
    _ = policy.workspace
    return read_instructions(directory, home, policy, policy.environment)
