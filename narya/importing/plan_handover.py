"""Which of the agents' entries can run through Narya and lose nothing, and what each becomes."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from attrs import frozen

from narya.home import Home
from narya.importing.convert_entries import ALLOW_KEYS, DENY_KEYS, Converted
from narya.importing.entry_parts import Document, env_of, transport_of
from narya.importing.entry_transport import TYPE_KEYS, URL_KEYS, bridge_command, with_command
from narya.importing.plan_config import Plan, Server
from narya.importing.read_mentions import file_naming
from narya.importing.rules import Rules, strictest
from narya.importing.write_file import is_under_version_control

# The agent gives an entry's env to `narya mcp`, which is a Python program and may start the host.
_AFFECTS_NARYA = re.compile(
    r"HOME|PYTHON(HOME|PATH|PLATLIBDIR|INSPECT|USERBASE)|LD_PRELOAD|DYLD_INSERT_LIBRARIES"
)
_CARRIED_BY_MERGING = (
    *URL_KEYS,
    *TYPE_KEYS,
    *ALLOW_KEYS,
    *DENY_KEYS,
    *("command", "args", "env", "environment", "enabled", "description", "name", "source"),
)


@frozen
class Step:
    origin: Converted
    server: str
    after: Document | None
    """What the entry becomes. None if the merged entry replaces it."""
    remark: str = ""


class Handover:
    def __init__(
        self, plan: Plan, home: Home, saved: Mapping[str, str], *, merge: bool, named: bool, apply: bool
    ) -> None:
        """`saved` is what .env has, and `named` is whether the user named the files."""
        self.steps: list[Step] = []
        self.left_alone: list[tuple[Converted, str]] = []
        self._plan, self._home, self._saved = plan, home, saved
        is_versioned = cache(is_under_version_control)
        for server in plan.servers:
            # No agent reads a snippet's file, unless the user says otherwise by naming it with --apply.
            for origin in (each for each in server.origins if each.declared.source.is_in_use or apply):
                if not (reason := next(self._reasons_to_leave(server, origin), None)):
                    step = self._step(server, origin, merge)
                    if step.after == origin.declared.written:
                        continue
                    if named or not is_versioned(origin.declared.source.path):
                        self.steps.append(step)
                        continue
                    reason = "its file is under version control; name the file to edit it"
                if not origin.declared.change:
                    self.left_alone.append((origin, reason))
        # Agents may share one file through a link. An entry then changes only as far as all of them allow.
        left = {_location(origin) for origin, _ in self.left_alone}
        self.steps.sort(key=lambda step: step.after is not None)
        steps = {_location(step.origin): step for step in self.steps}
        self.steps = [step for location, step in steps.items() if location not in left]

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
        reason = next(self._reasons_not_to_merge(server, origin), None) if merge else None
        if merge and not reason:
            return Step(origin, server.name, None)
        words = bridge_command(self._home, declared.entry)
        words += ["--", server.name] if server.name.startswith("-") else [server.name]
        after = with_command(declared.entry, declared.source.dialect, words, origin.in_transport.used)
        return Step(origin, server.name, after, f"keeps its own entry, since {reason}" if reason else "")

    def _reasons_to_leave(self, server: Server, origin: Converted) -> Iterator[str]:
        declared, env, variables = origin.declared, env_of(origin.declared.entry), origin.in_transport
        if not declared.source.is_editable:
            yield "it is a snippet, and not a whole file"
        if not origin.rules.enabled:
            yield "the agent has it switched off or blocked"
        if not server.is_enabled:
            yield f"it is switched off in config.toml; see `narya enable {server.name}`"
        if origin.rules.keeps_transport:
            yield origin.rules.keeps_transport
        if names := [name for name in env if _AFFECTS_NARYA.fullmatch(name)]:
            yield f"{names[0]} in its env would apply to Narya itself"
        for name, written in variables.used.items():
            if name in variables.placeholders and name not in self._saved:
                yield f"only the agent can fill in {variables.placeholders[name]}; put {name} in .env first"
            if env.get(name, written) != written:
                yield f"it takes {name} from the agent, and also sets it in its env"
        if variables.uses_workspace:
            yield "it depends on the workspace folder, which only the agent knows"
        if re.search(r"[${]", "".join([*bridge_command(self._home), server.name])):
            yield "the agent might take a $ or a { in Narya's command for a variable"
        if not os.access(declared.source.path, os.W_OK):
            yield "its file is read-only"
        yield from _conflicting_rules(server, origin)

    def _reasons_not_to_merge(self, server: Server, origin: Converted) -> Iterator[str]:
        """What the agent would lose, since a merged entry renames the tools and has none of these keys."""
        declared = origin.declared
        if declared.rules != Rules():
            yield "the agent's settings have rules for it"
        if path := file_naming(declared):
            yield f"{path.name} may name it"
        fields = declared.entry | transport_of(declared.entry)
        if keys := [key for key, value in fields.items() if value and key not in _CARRIED_BY_MERGING]:
            yield f"it has {', '.join(keys)}"
        is_forwarded = origin.in_transport.used and declared.source.dialect.forwards_by
        if origin.in_env.used or origin.in_env.uses_workspace or is_forwarded:
            yield "the agent fills in its variables"
        if not self._plan.has_same_connection(server, origin):
            yield "it differs from its entry in config.toml"
        if not (origin.rules.covers(server.imported) and server.rules.covers(origin.rules)):
            yield "its rules differ from those that config.toml has imported"
        if "," in server.name:
            yield "--only cannot take a name with a comma"
        if server.folders is not None and not declared.project:
            yield "config.toml offers it only in some folders"


def _location(origin: Converted) -> tuple[object, ...]:
    return origin.declared.source.path.resolve(), origin.declared.table, origin.declared.name


def _conflicting_rules(server: Server, origin: Converted) -> Iterator[str]:
    """Rules at an entry's top bind `narya mcp NAME` too, and earlier imports put agents' rules there."""
    top, agents = Rules.of(server.entry), strictest(each.rules for each in server.origins)
    conflicts = {
        "only_in": "only_in" in server.entry and not origin.declared.project,
        "not_in": top.not_in and not origin.declared.project,
        # Only a rule that some agent has too was imported. Any other is the user's, and is meant for all.
        "allow": top.allow is not None and top.allow == agents.allow != origin.rules.allow,
        "deny": top.deny & agents.deny - origin.rules.deny,
        "ask": top.ask & agents.ask,
    }
    if keys := [key for key, is_so in conflicts.items() if is_so]:
        yield (
            f"config.toml's {' and '.join(keys)} would bind it beyond the agent's own rules; "
            f"move that under [servers.{server.name}.imported]"
        )
