"""Which of the agents' entries can run through Narya and lose nothing, and what each becomes."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from attrs import frozen

from narya.home import Home
from narya.importing.agent_files import is_under_version_control
from narya.importing.conversion import Converted
from narya.importing.entry_parts import Document, env_of, table_at, transport_of
from narya.importing.mentions import Mentions
from narya.importing.plan import Plan, Server
from narya.importing.rules import Rules, strictest
from narya.importing.transports import TYPE_KEYS, URL_KEYS, bridge_command, with_command

# The agent gives an entry's env to `narya mcp`, which is a Python program and may start the host.
_BREAKS_NARYA = re.compile(
    r"HOME|PYTHON(HOME|PATH|PLATLIBDIR|INSPECT|USERBASE)|LD_PRELOAD|DYLD_INSERT_LIBRARIES"
)
_CARRIED_BY_MERGING = (
    *URL_KEYS,
    *TYPE_KEYS,
    *("command", "args", "env", "environment", "enabled", "description", "name", "source"),
    *("includeTools", "enabled_tools", "excludeTools", "disabled_tools", "disabledTools"),
)


@frozen
class Step:
    origin: Converted
    server: str
    after: Document | None
    """What the entry becomes. None if it gives way to the merged entry."""
    remark: str = ""

    @property
    def merged_name(self) -> str:
        # A project's entry would hide the user's of the same name.
        return "narya-project" if self.origin.declared.project else "narya"


class Handover:
    def __init__(
        self, plan: Plan, home: Home, saved: Mapping[str, str], *, merge: bool, named: bool, apply: bool
    ) -> None:
        """`saved` is what .env has, and `named` is whether the user named the files."""
        self.steps: list[Step] = []
        self.left_alone: list[tuple[Converted, str]] = []
        self._plan, self._home, self._saved = plan, home, saved
        self._mentions = Mentions()
        is_versioned = cache(is_under_version_control)
        for server in plan.servers:
            for origin in server.origins:
                source = origin.declared.source
                # A snippet is nobody's config, unless the user says so by applying to it.
                if not (source.is_live or apply):
                    continue
                step = None
                if not (reason := next(self._obstacles(server, origin), None)):
                    step = self._step(server, origin, merge)
                    if step.after == table_at(source.document, *origin.declared.table, origin.declared.name):
                        continue
                    if not named and is_versioned(source.path):
                        reason = "its file is under version control; name the file to edit it"
                if reason and not origin.declared.change:
                    self.left_alone.append((origin, reason))
                elif step and not reason:
                    self.steps.append(step)
        # Agents may share one file through a link. Each entry then gets the most careful of their outcomes.
        left = {_place(origin) for origin, _ in self.left_alone}
        steps = sorted(self.steps, key=lambda step: step.after is not None)
        self.steps = list(
            {_place(step.origin): step for step in steps if _place(step.origin) not in left}.values()
        )

    def wait_for_sign_in(self, server: str) -> None:
        """The agent's own sign-in cannot be copied, so its entry stays until Narya has one."""
        reason = f"Narya needs a sign-in of its own; run `narya login {server}`, and then this again"
        self.left_alone += [(step.origin, reason) for step in self.steps if step.server == server]
        self.steps = [step for step in self.steps if step.server != server]

    def by_file(self) -> dict[Path, list[Step]]:
        files: dict[Path, list[Step]] = {}
        for step in self.steps:
            files.setdefault(step.origin.declared.source.path, []).append(step)
        return dict(sorted(files.items()))

    def _step(self, server: Server, origin: Converted, merge: bool) -> Step:
        declared = origin.declared
        reason = next(self._reasons_to_stay_apart(server, origin), None) if merge else None
        if merge and not reason:
            return Step(origin, server.name, None)
        words = bridge_command(self._home, declared.entry)
        words += ["--", server.name] if server.name.startswith("-") else [server.name]
        after = with_command(declared.entry, declared.source.dialect, words, origin.references)
        return Step(origin, server.name, after, f"keeps its own entry, since {reason}" if reason else "")

    def _obstacles(self, server: Server, origin: Converted) -> Iterator[str]:
        declared, env = origin.declared, env_of(origin.declared.entry)
        if not declared.source.is_editable:
            yield "it is a snippet, and not a whole file"
        if not origin.rules.enabled:
            yield "the agent has it switched off or blocked"
        if not server.is_enabled:
            yield f"it is switched off in config.toml; see `narya enable {server.name}`"
        if origin.rules.keeps_transport:
            yield origin.rules.keeps_transport
        if names := [name for name in env if _BREAKS_NARYA.fullmatch(name)]:
            yield f"{names[0]} in its env would apply to Narya itself"
        for name, written in origin.references.items():
            if name in origin.stand_ins and name not in self._saved:
                yield f"only the agent can fill in {origin.stand_ins[name]}; put {name} in .env first"
            if env.get(name, written) != written:
                yield f"it takes {name} from the agent, and also sets it in its env"
        if origin.needs_the_workspace:
            yield "only the agent knows the ${workspaceFolder} that it names"
        if re.search(r"[${]", "".join([*bridge_command(self._home), server.name])):
            yield "the agent might take a $ or a { in Narya's command for a variable"
        if not os.access(declared.source.path, os.W_OK):
            yield "its file is read-only"
        yield from _rules_in_the_way(server, origin)

    def _reasons_to_stay_apart(self, server: Server, origin: Converted) -> Iterator[str]:
        """A merged entry renames the tools, and has none of this entry's keys."""
        declared = origin.declared
        if origin.rules.ask:
            yield "the agent asks before some of its tools"
        if declared.rules != Rules():
            yield "the agent's settings have rules for it"
        if path := self._mentions.file_naming(declared):
            yield f"{path.name} may name it"
        fields = declared.entry | transport_of(declared.entry)
        if keys := [key for key, value in fields.items() if value and key not in _CARRIED_BY_MERGING]:
            yield f"it has {', '.join(keys)}"
        if origin.env_has_variables or (origin.references and declared.source.dialect.forwards_by):
            yield "the agent fills in its variables"
        if not self._plan.has_same_connection(server, origin):
            yield "it differs from its entry in config.toml"
        if not (origin.rules.covers(server.imported) and server.rules.covers(origin.rules)):
            yield "its rules differ from those that config.toml has imported"
        if "," in server.name:
            yield "--only cannot take a name with a comma"
        if server.folders is not None and not declared.project:
            yield "config.toml offers it only in some folders"


def _place(origin: Converted) -> tuple[object, ...]:
    return origin.declared.source.path.resolve(), origin.declared.table, origin.declared.name


def _rules_in_the_way(server: Server, origin: Converted) -> Iterator[str]:
    """Rules at the top of an entry bind `narya mcp NAME` too, and an earlier Narya imported rules there."""
    top, agents = Rules.of(server.entry), strictest(each.rules for each in server.origins)
    in_the_way = {
        "only_in": "only_in" in server.entry and not origin.declared.project,
        "not_in": top.not_in and not origin.declared.project,
        # Any other rule is the user's own, and is meant for this agent too.
        "allow": top.allow is not None and top.allow == agents.allow != origin.rules.allow,
        "deny": top.deny & agents.deny - origin.rules.deny,
        "ask": top.ask & agents.ask,
    }
    if keys := [key for key, is_so in in_the_way.items() if is_so]:
        yield (
            f"config.toml's {' and '.join(keys)} would bind it beyond the agent's own rules; "
            f"move that under [servers.{server.name}.imported]"
        )
