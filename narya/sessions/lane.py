"""A lane: a transcript, and the setting up of each turn that runs on it."""

from collections.abc import Mapping, Sequence
from math import inf
from pathlib import Path

import trio

from narya.errors import NaryaError, Problem
from narya.home import Home
from narya.model import Limits, ModelInfo, Session
from narya.permissions.policy import Policy
from narya.providers.model import Model
from narya.sessions.builtins import builtin_tools
from narya.sessions.compaction import compact
from narya.sessions.context import SessionContext
from narya.sessions.conversation import Conversation
from narya.sessions.instructions import instructions_for
from narya.sessions.journal import output_of
from narya.sessions.limits import limit_reached
from narya.sessions.loop import run_turn
from narya.sessions.prompt import LanePrompt, Setup
from narya.sessions.results import Results
from narya.sessions.toolbox import Toolbox
from narya.sessions.transcript import Transcript
from narya.sessions.turn import ActiveTurn
from narya.tools.caller import Caller, CallerContext
from narya.toolservers.selection import Selection
from narya.workspace.blocking import in_thread
from narya.workspace.instructions import read_instructions
from narya.workspace.results import ToolError
from narya.workspace.seen import SeenFiles

WAIT_FOR_SERVERS = 5

_LONGEST_RESULT = 30_000
# In a small window, the catalogue and each result take at most 15% of it, at three characters a token.
_CHARACTERS_A_TOKEN_OF_WINDOW = 0.15 * 3


def check_cost_limit(model: Model, limits: Limits) -> None:
    """Raises NRY-1030 for a limit that could not be kept. The model must have been described."""
    if limits.cost and not model.is_local and model.worst_prices(0) is None:
        provider, _, name = model.id.partition("/")
        message = (
            f"The price of {model.id} is unknown, so a limit on cost cannot be kept. Limit its tokens, "
            f'or give input_price and output_price under [providers.{provider}.models."{name}"]'
            " in config.toml."
        )
        raise NaryaError(Problem.NO_MODEL, message)


def _read_directory(
    directory: Path, home: Home, policy: Policy, environment: Mapping[str, str]
) -> Sequence[tuple[Path, str]]:
    if not directory.is_dir():
        raise ToolError("It no longer exists.")
    return read_instructions(directory, home, policy, environment)


class Lane:
    def __init__(self, context: SessionContext, session: Session, result_folders: list[Path]) -> None:
        """`result_folders` has its own first, and then those of the sessions that it was forked from."""
        self.transcript = Transcript(context.journal, session.lane_id)
        self._context, self._result_folders = context, result_folders
        self._seen, self._shell = SeenFiles(), context.sandboxes.shell(session.id)
        self._caller = Caller("narya", is_agent=True)
        self._servers = Selection(context.tool_servers, context.registry, self._caller, None)
        self._wait_for_servers_until: float | None = None
        self._prompt: LanePrompt | None = None

    async def run(self, turn: ActiveTurn, changing: trio.Lock) -> None:
        """Raises `NaryaError` or `ProviderError`. `changing` is held while a message is being stored."""
        with trio.move_on_after(turn.limits.seconds or inf):
            conversation, tools = await self._set_up(turn)
            try:
                if not turn.inbox:
                    await conversation.prepare()
                    await compact(conversation, was_asked_for=True)
                while turn.inbox:
                    await run_turn(conversation, tools)
                    # A message that is being stored may be meant to steer this turn.
                    async with changing:
                        turn.takes_steering = bool(turn.inbox)
                return
            finally:
                self._prompt = conversation.prompt
        raise limit_reached(f"it reached its limit of {turn.limits.seconds:g} s")

    def close(self) -> None:
        self._context.tool_servers.release(self._caller)
        self._shell.close()

    async def _set_up(self, turn: ActiveTurn) -> tuple[Conversation, Toolbox]:
        context, session, directory = self._context, turn.session, Path(turn.session.working_directory)
        context.settings.check()
        model = context.providers.model(str(session.model), turn.environment)
        self.transcript.close_calls(turn.shown)
        environment = {**context.environment, **turn.environment}
        own_folders = list(self._result_folders)
        if session.worktree:
            own_folders.append(await self._ready_worktree(turn, environment))
        policy = Policy(
            lambda: turn.session.policy, context.settings, directory, context.home, environment, own_folders
        )
        try:
            files = await in_thread(_read_directory, directory, context.home, policy, environment)
        except ToolError as error:
            raise NaryaError(
                Problem.INVALID_REQUEST, f"The session's directory {directory} cannot be read. {error}"
            ) from None
        await self._wait_for_servers(
            CallerContext(directory=str(directory), project=session.directory, environment=turn.environment)
        )
        info = await model.describe()
        check_cost_limit(model, turn.limits)
        tools = self._toolbox(turn, policy, info)
        instructions = instructions_for(session, files, tools.instructions)
        setup = Setup(
            model,
            session.effort,
            context.providers.mask_keys(instructions, turn.environment),
            tools.definitions,
        )
        prompt = self._prompt
        if prompt is None or prompt.setup != setup:
            prompt = LanePrompt(setup, self.transcript.context, session.id)
        # An equal model may have a newer account behind it.
        prompt.setup = setup
        return Conversation(turn, self.transcript, prompt, info, context.journal), tools

    async def _ready_worktree(self, turn: ActiveTurn, environment: Mapping[str, str]) -> Path:
        """Its root. The output of `setup` is streamed as that of a call."""
        context = self._context
        with output_of(context.journal.events, turn.shown, "setup", context.mask_keys_of(turn)) as on_output:
            return Path((await context.worktrees.make_ready(turn.session.id, environment, on_output)).root)

    def _toolbox(self, turn: ActiveTurn, policy: Policy, info: ModelInfo) -> Toolbox:
        context, share = self._context, (info.context_window or inf) * _CHARACTERS_A_TOKEN_OF_WINDOW
        longest, budget = int(min(_LONGEST_RESULT, share)), int(min(context.registry.budget, share))
        builtins = builtin_tools(context, turn, policy, self._seen, self._shell, longest)
        results = Results(longest, self._result_folders[0], context.mask_keys_of(turn))
        return Toolbox(context.path, turn, policy, builtins, self._servers, budget, results)

    async def _wait_for_servers(self, caller: CallerContext) -> None:
        """Only the first turn waits for them, so that one that hangs does not slow every turn."""
        if caller != self._caller.context:
            self._caller.context = caller
            for pool in self._context.tool_servers.pools.values():
                pool.follow_roots(self._caller)
        self._wait_for_servers_until = self._wait_for_servers_until or trio.current_time() + WAIT_FOR_SERVERS
        await self._servers.wait_while_connecting(self._wait_for_servers_until)
