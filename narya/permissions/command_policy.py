"""Whether a model's command may run unasked, and with what rights. It blocks while the disk does."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from attrs import frozen

from narya._util.text import one_line
from narya.permissions.commands.globs import command_glob
from narya.permissions.commands.matching import first_match, might_match, rule_for, uncovered
from narya.permissions.commands.parsing import ParsedCommand, Part, parse_command
from narya.permissions.commands.reading import is_harmless, only_reads
from narya.permissions.named_paths import LONGEST_PATH, words_in
from narya.permissions.policy import Policy
from narya.permissions.search_path import safer_search_path, shadowing_program
from narya.permissions.verdicts import Decision, Verdict, by_rule

_MOST_WORDS = 1000


@frozen
class CommandRequest:
    text: str
    network: bool = False
    unsandboxed: bool = False


@frozen(kw_only=True)
class CommandRights:
    verdict: Verdict
    is_sandboxed: bool
    has_network: bool
    may_write: bool
    # In place of the session's PATH.
    search_path: str | None
    # It starts a job in the background, and neither waits for one nor ends one.
    leaves_job: bool


def judge_command(policy: Policy, request: CommandRequest, *, has_sandbox: bool) -> CommandRights:
    command, name = parse_command(request.text), policy.name
    is_sandboxed = has_sandbox and name != "unrestricted" and not request.unsandboxed
    has_network = request.network or (policy.settings.network and name != "read-only")
    # A command that only reads needs no checkpoint. The sandbox makes sure of it, where there is one.
    may_write = name != "read-only" and not (command.is_understood and all(map(only_reads, command.parts)))
    kinds = [
        "bash",
        *["network"] * (has_network or request.unsandboxed),
        *["unsandboxed"] * request.unsandboxed,
    ]
    verdict = (
        _refusal(policy, request, command, has_sandbox)
        or _objection(policy, request.text, command, kinds)
        or (policy.permits if name == "unrestricted" else _approval(policy, request, command, has_sandbox))
    )
    leaves_sandbox = request.unsandboxed and name != "unrestricted"
    programs = {part.words[0].text for part in command.parts if part.words}
    return CommandRights(
        verdict=verdict,
        is_sandboxed=is_sandboxed,
        has_network=has_network,
        may_write=may_write,
        search_path=safer_search_path(policy, command) if leaves_sandbox else None,
        leaves_job=command.has_background_job and programs.isdisjoint(("wait", "kill")),
    )


def _refusal(
    policy: Policy, request: CommandRequest, command: ParsedCommand, has_sandbox: bool
) -> Verdict | None:
    if policy.name != "read-only":
        return None
    if request.network or request.unsandboxed:
        return Verdict("deny", 'the policy "read-only" lets no command have the network or leave the sandbox')
    if not has_sandbox and (not command.is_understood or _with_harm(policy, command, command.parts)):
        return Verdict(
            "deny", 'with no sandbox, the policy "read-only" allows only simple commands that read'
        )
    return None


def _objection(policy: Policy, text: str, command: ParsedCommand, kinds: Sequence[str]) -> Verdict | None:
    """From a `deny` or an `ask` rule."""
    decisions: tuple[Decision, ...] = ("deny", "ask")
    rules = {
        decision: {glob: rule for kind in kinds for glob, rule in policy.rules.globs(decision, kind).items()}
        for decision in decisions
    }
    for decision in decisions:
        if glob := first_match(command, list(rules[decision])):
            return by_rule(decision, rules[decision][glob])
        if found := policy.rules.about_tool(decision, ("bash",)) or _read_rules(policy, decision, text):
            return by_rule(decision, found[0])
    if (globs := [*rules["deny"], *rules["ask"]]) and might_match(command, globs):
        return Verdict("ask", "the command cannot be checked against the user's rules before it runs")
    return None


def _read_rules(policy: Policy, decision: Decision, text: str) -> list[str]:
    """Those about a file that the command names. This guards against mistakes, and not against a search."""
    words = dict.fromkeys(words_in(text)) if policy.rules.globs(decision, "read") else {}
    for word in list(words)[:_MOST_WORDS]:
        with suppress(ValueError):
            location = policy.locate(word[:LONGEST_PATH])
            if os.path.exists(location.real) and (
                found := policy.rules.about_paths(decision, "read", location)
            ):
                return found
    return []


def _approval(policy: Policy, request: CommandRequest, command: ParsedCommand, has_sandbox: bool) -> Verdict:
    """For a command that no rule objects to."""
    if request.unsandboxed:
        kinds, reason = ["unsandboxed"], "the command would run outside the sandbox"
    elif not has_sandbox:
        kinds, reason = ["bash", "unsandboxed"], "this machine has no sandbox"
    elif request.network and not policy.settings.network:
        kinds, reason = ["network", "unsandboxed"], "the command would reach the network"
    else:
        return policy.permits
    if not command.is_understood:
        return Verdict("ask", reason)
    rules = {glob: rule for kind in kinds for glob, rule in policy.rules.globs("allow", kind).items()}
    if "bash" in kinds and (by_name := policy.rules.about_tool("allow", ("bash",))):
        rules["*"] = by_name[0]
    is_by_name = "network" not in kinds and not any(command_glob(glob).covers_everything for glob in rules)
    if is_by_name and (program := shadowing_program(policy, command)):
        shadows = f"{one_line(program, 200)}, which the model can write, hides another program of that name"
        return Verdict("ask", f"{reason}, and {shadows}")
    left = uncovered(command, list(rules))
    is_by_rule, needed = len(left) < len(command.parts), _with_harm(policy, command, left)
    if "network" not in kinds and (is_by_rule or needed):
        # Another folder, such as a repository that the model made, changes what an allowed command does.
        needed = [part for part in left if part in needed or _changes_folder(policy, part)]
    if not needed and is_by_rule:
        used = (rule for glob, rule in rules.items() if len(uncovered(command, [glob])) < len(command.parts))
        return by_rule("allow", next(used))
    if not needed and kinds[0] == "bash":
        return Verdict("allow", "the command only reads")
    globs = [rule_for(part) for part in needed or left]
    grants = () if None in globs else tuple(dict.fromkeys(f"{kinds[0]}({glob})" for glob in globs))
    return Verdict("ask", reason, grants=grants)


def _changes_folder(policy: Policy, part: Part) -> bool:
    if not part.words or part.words[0].text != "cd":
        return False
    if len(part.words) != 2 or not (target := part.words[1]).is_literal or ".." in target.text:
        return True
    here = (str(policy.directory), os.path.realpath(policy.directory))
    return (
        policy.locate(target.text if target.starts_at_home else os.path.join(".", target.text)).written
        not in here
    )


def _with_harm(policy: Policy, command: ParsedCommand, parts: Sequence[Part]) -> list[Part]:
    """Those that could do more than read what the model may read anyway."""

    def may_read(path: str) -> bool:
        location = policy.locate(path)
        return not (policy.objections(location) or (os.path.isdir(path) and policy.may_object_in(location)))

    def is_in_workspace(path: str) -> bool:
        return any(map(policy.writable_folder_of, policy.locate(path)))

    check = partial(is_harmless, directory=str(policy.directory), environment=policy.environment)
    return [
        part for part in parts if not check(part, command, may_read=may_read, is_in_workspace=is_in_workspace)
    ]
