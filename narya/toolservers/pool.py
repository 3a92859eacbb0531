"""One declared server's instances, and which caller gets which.

A caller gets the instance that it would have run itself, and shares it with those that would have run the
same. There is always one instance, so that health is live. An unused one runs only if there is no other.
"""

import re
from collections.abc import Callable, Mapping
from math import inf
from pathlib import Path

import trio
from attrs import define, evolve, field

from narya._util.tasks import contained
from narya.config.types import HttpTarget, ServerConfig, Target
from narya.home import last_used
from narya.model import Status
from narya.tools.caller import Caller, CallerContext
from narya.tools.source import Tool
from narya.toolservers.instance import ToolServer
from narya.toolservers.signin.sign_in import SignIn
from narya.toolservers.supervision.context import HostContext
from narya.toolservers.supervision.launch import Launch, launch_for
from narya.toolservers.supervision.snapshot import NO_TOOLS, Snapshot

# How long an instance is kept for a script's next request: after a call, and after a mere listing.
KEEP_AFTER_CALL = 300
_KEEP_AFTER_LISTING = 30
_MOST_KEPT_FOR_SCRIPTS = 4
FRESH_SECONDS = 5
_CONFLICT = re.compile(r"in ?use|lock|busy|already|temporarily unavailable|another", re.IGNORECASE)
_PAUSE_BEFORE_REPLACING = 1


@define(eq=False)
class _Instance:
    server: ToolServer
    context: CallerContext
    users: set[Caller] = field(factory=set)
    kept_until: float = -inf
    # When its first attempt ended.
    settled_at: float = inf

    @property
    def has_state(self) -> bool:
        return self.server.calls.has_served


class Pool:
    def __init__(
        self,
        config: ServerConfig,
        host: HostContext,
        on_change: Callable[[Snapshot, Snapshot], None],
    ) -> None:
        self.name, self.config = config.name, config
        self._host, self._tasks, self._report = host, host.tasks, on_change
        # The most recently used is last.
        self._instances: list[_Instance] = []
        self._assigned: dict[Caller, _Instance] = {}
        self._leaving: set[ToolServer] = set()
        self._sign_ins: list[SignIn] = []
        self._expiry: trio.CancelScope | None = None
        self._last_tools: Mapping[str, Tool] = NO_TOOLS
        self._asks_questions = False
        self._last_that_worked: CallerContext | None = None
        self._remembered = None if config.scope == "host" else last_used.recall(host.home, self.name)
        self._plain_launch = launch_for(config, CallerContext(), host.environment)
        self._start(CallerContext(directory=self._remembered))

    @property
    def servers(self) -> list[ToolServer]:
        return [instance.server for instance in self._instances]

    @property
    def representative(self) -> ToolServer:
        """The instance that health describes: one that fails its users, or else the latest that works."""
        if len(self._instances) == 1:
            return self._instances[0].server

        def rank(instance: _Instance) -> tuple[bool, bool]:
            status = instance.server.snapshot.status
            fails = status in (Status.DOWN, Status.WAITING_FOR_SIGN_IN)
            return fails and bool(instance.users), status is Status.CONNECTED

        return max(reversed(self._instances), key=rank).server

    def acquire(self, user: Caller) -> ToolServer:
        """The user's instance, which is started if need be. It is theirs until `release`."""
        if instance := self._assigned.get(user):
            return instance.server
        launch = self._launch_for(user.context)
        if user.is_transient and self.config.scope == "host" and self.representative.launch is launch:
            return self.representative
        instance = self._assign(user, launch)
        self._tidy()
        return instance.server

    def release(self, user: Caller) -> None:
        if instance := self._assigned.pop(user, None):
            instance.users.remove(user)
            if user.is_transient and (instance.server.snapshot.listed or instance.has_state):
                kept_for = KEEP_AFTER_CALL if instance.has_state else _KEEP_AFTER_LISTING
                instance.kept_until = trio.current_time() + kept_for
            self._tidy()

    def follow_roots(self, user: Caller) -> bool:
        """The user has named its roots. Returns whether a running server was told that they changed."""
        instance, launch = self._assigned.get(user), self._launch_for(user.context)
        if instance is None or self._can_share(instance.server, launch):
            return False
        # A server may ask for roots only once, so one with nothing to lose is started again instead.
        is_alone = all(other is user or other.will_name_roots for other in instance.users)
        only_roots_differ = evolve(launch, roots=instance.server.launch.roots) == instance.server.launch
        if instance.has_state and is_alone and only_roots_differ and instance.server.launch.roots is not None:
            instance.context = user.context
            instance.server.change_roots(launch.roots or ())
            return True
        self._reassign([user])
        return False

    def reconfigure(self, config: ServerConfig) -> None:
        if config.template is None:
            # An entry that cannot be read has no rules, and must lift none while its last calls end.
            config = evolve(self.config, target=config.target, template=None)
        if config == self.config:
            return
        self.config = config
        self._plain_launch = launch_for(config, CallerContext(), self._host.environment)
        for instance in self._instances:
            launch = self._launch_for(instance.context)
            instance.server.reconfigure(config, launch, self._sign_in_for(launch.target))
        self._reassign(list(self._assigned))

    def restart(self) -> None:
        for server in self.servers:
            server.restart()

    def close(self) -> None:
        """The server is no longer declared. Its calls end first."""
        for sign_in in self._sign_ins:
            sign_in.stop()
        if self._expiry:
            self._expiry.cancel()
        for server in self.servers:
            server.stop_after_calls()
        self._instances.clear()
        self._assigned.clear()

    def _launch_for(self, context: CallerContext) -> Launch:
        if self.config.scope == "host" and not context.entry_environment:
            return self._plain_launch
        return launch_for(self.config, context, self._host.environment)

    def _assign(self, user: Caller, launch: Launch, earlier: _Instance | None = None) -> _Instance:
        # One that others are using comes first, so that instances which have become alike are merged.
        candidates = sorted(self._instances, key=lambda each: (not each.users, each is not earlier))
        instance = next((each for each in candidates if self._suits(each, user, launch, earlier)), None)
        if instance is None:
            for each in self._instances:
                if not each.has_state:
                    each.kept_until = -inf
            instance = self._start(user.context, launch)
        elif instance is not earlier and not user.is_transient and self._is_stale(instance):
            instance.server.restart_after_calls()
        self._instances.append(self._instances.pop(self._instances.index(instance)))
        instance.users.add(user)
        self._assigned[user] = instance
        self._note_if_working(instance)
        return instance

    def _is_stale(self, instance: _Instance) -> bool:
        """An agent would have started its server now, with the code and the files as they now are."""
        is_unused = self.config.scope != "host" and not (instance.users or instance.has_state)
        return is_unused and trio.current_time() - instance.settled_at > FRESH_SECONDS

    def _suits(self, instance: _Instance, user: Caller, launch: Launch, earlier: _Instance | None) -> bool:
        if self.config.scope == "client" or self._asks_questions:
            # Scripts count as one client, so that one call can go on from the last.
            if user.is_transient:
                is_free = all(other.is_transient for other in instance.users)
            else:
                is_free = not instance.users and (instance is earlier or not instance.has_state)
            if not is_free:
                return False
        own = instance.server.launch
        if user.will_name_roots:
            launch = evolve(launch, roots=own.roots, roots_are_assumed=own.roots_are_assumed)
        return own is launch or self._can_share(instance.server, launch)

    @staticmethod
    def _can_share(server: ToolServer, launch: Launch) -> bool:
        """Named and assumed roots are the same to a server that has started without asking for any."""
        ignores_roots = server.session is not None and not server.session.roots_asked.is_set()
        return server.launch == launch and (
            ignores_roots or server.launch.roots_are_assumed == launch.roots_are_assumed
        )

    def _separate_users(self, instance: _Instance) -> None:
        """A server that does not say whom its question is for can only ask if each agent has its own."""
        if self.config.scope == "directory" and len(instance.users) > 1:
            self._asks_questions = True
            self._reassign([user for user, each in self._assigned.items() if each is instance])

    def _reassign(self, users: list[Caller]) -> None:
        earlier = {user: self._assigned.pop(user) for user in users}
        for user, instance in earlier.items():
            instance.users.remove(user)
        for user, instance in earlier.items():
            self._assign(user, self._launch_for(user.context), instance)
        self._tidy()

    def _tidy(self) -> None:
        """Stop the instances that nobody holds, but leave one."""
        now = trio.current_time()
        idle = [instance for instance in self._instances if not instance.users]
        kept = [instance for instance in idle if instance.kept_until > now][-_MOST_KEPT_FOR_SCRIPTS:]
        spare = [instance for instance in idle if instance not in kept]
        if spare and len(spare) == len(self._instances):
            self._keep_for_health(spare)
        for instance in spare:
            self._instances.remove(instance)
            self._leaving.add(instance.server)
            instance.server.stop_after_calls()
        for sign_in in set(self._sign_ins) - {each.sign_in for each in self.servers}:
            self._sign_ins.remove(sign_in)
            sign_in.stop()
        if kept:
            self._tidy_at(min(instance.kept_until for instance in kept))

    def _keep_for_health(self, spare: list[_Instance]) -> None:
        """Take the latest out of `spare`, unless it runs in a place where the server cannot work."""
        latest = spare[-1]
        context = latest.context if latest.server.snapshot.listed else self._last_that_worked
        context = context or latest.context
        if context.directory and not Path(context.directory).is_dir():
            context = CallerContext()
        launch = self._launch_for(context)
        if same := next((each for each in reversed(spare) if each.server.launch == launch), None):
            spare.remove(same)
            if same.has_state and self.config.scope != "host":
                # It ends what the last user left running, such as a browser, and the next finds it fresh.
                same.server.restart_after_calls()
        else:
            self._start(context, launch)

    def _tidy_at(self, deadline: float) -> None:
        async def wait(expiry: trio.CancelScope) -> None:
            with expiry:
                await trio.sleep_forever()
            self._expiry = None
            self._tidy()

        if self._expiry is None:
            self._expiry = trio.CancelScope()
            self._tasks.start_soon(wait, self._expiry)
        self._expiry.deadline = deadline

    def _start(self, context: CallerContext, launch: Launch | None = None) -> _Instance:
        launch = launch or self._launch_for(context)

        def on_change(before: Snapshot, after: Snapshot) -> None:
            if instance.server not in self._leaving:
                self._report(before, after)
            if instance in self._instances:
                self._on_change(instance, before, after)

        sign_in = self._sign_in_for(launch.target)
        server = ToolServer(self.config, launch, self._host, on_change, sign_in, self._outwait_stopped)
        server.last_tools = self._last_tools
        instance = _Instance(server, context)
        server.on_question_refused = lambda: self._separate_users(instance)
        self._instances.append(instance)
        self._tasks.start_soon(self._run, instance)
        return instance

    async def _run(self, instance: _Instance) -> None:
        """A supervisor that cannot contain an error of its own is replaced."""
        try:
            with contained(self._tasks.log, f'supervising "{self.name}"'):
                await instance.server.run()
                return
        finally:
            self._leaving.discard(instance.server)
        await trio.sleep(_PAUSE_BEFORE_REPLACING)
        if instance in self._instances:
            self._instances.remove(instance)
            self._start(instance.context)
            self._reassign(list(instance.users))

    async def _outwait_stopped(self) -> None:
        """A new process must not meet the port or the lock file of one that it replaces."""
        for server in [each for each in self._leaving if each.is_stopped]:
            await server.ended.wait()

    def _on_change(self, instance: _Instance, before: Snapshot, after: Snapshot) -> None:
        if Status.CONNECTING in (before.status, after.status):
            instance.settled_at = inf if after.status is Status.CONNECTING else trio.current_time()
        if after.listed:
            self._last_tools = instance.server.last_tools = after.tools
            instance.server.has_been_listed = True
            self._note_if_working(instance)
        elif after.attempts > before.attempts and not instance.users:
            # Its directory may have been deleted.
            self._tidy_at(-inf)
        elif after.attempts > before.attempts and self._may_be_blocked(instance, after):
            for each in self._instances:
                each.kept_until = -inf
            self._tidy()
            instance.server.restart()

    def _may_be_blocked(self, instance: _Instance, failed: Snapshot) -> bool:
        """Whether an instance that is kept for a script may hold a port or a lock that this one needs."""
        is_agents_first_failure = failed.attempts == 1 and not all(
            user.is_transient for user in instance.users
        )
        is_likely = is_agents_first_failure or _CONFLICT.search(failed.last_error or "")
        return bool(is_likely) and any(not each.users for each in self._instances)

    def _note_if_working(self, instance: _Instance) -> None:
        if self.config.scope == "host" or not instance.server.snapshot.listed:
            return
        self._last_that_worked, directory = instance.context, instance.context.directory
        if directory and directory != self._remembered:
            self._remembered = directory
            last_used.remember(self._host.home, self.name, directory)

    def _sign_in_for(self, target: Target) -> SignIn | None:
        """One login serves all instances with the same address."""
        if not isinstance(target, HttpTarget) or target.oauth is None:
            return None
        sign_in = next((each for each in self._sign_ins if each.is_for(target.url, target.oauth)), None)
        if sign_in is None:
            sign_in = SignIn(self.name, target.url, target.oauth, self.config.timing, self._host.sign_ins)
            self._sign_ins.append(sign_in)
            self._tasks.start_soon(sign_in.run)
        sign_in.timing = self.config.timing
        return sign_in
