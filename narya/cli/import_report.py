"""What `narya import` prints. It shows no value of an `env`, a header or an argument."""

import shutil
import sys
import textwrap
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from narya._util.text import count, printable
from narya.cli.output import Styled, note, print_table, say
from narya.config.defaults import choose_scope
from narya.home import Home
from narya.importing.convert_variables import needed_variables
from narya.importing.entry_command import offers_every_server
from narya.importing.entry_parts import command_line
from narya.importing.plan_config import Plan, Server
from narya.importing.plan_handover import Handover, Step
from narya.importing.read_servers import Declared


def show_servers(plan: Plan, home: Home, dry_run: bool) -> None:
    new = [server for server in plan.servers if server.before is None]
    changed = [server for server in plan.servers if server.before is not None and server.changes]
    same = len(plan.servers) - len(new) - len(changed)
    added, updated = ("Would add", "Would update") if dry_run else ("Added", "Updated")
    for verb, servers in ((f"{added} {{}} to", new), (f"{updated} {{}} in", changed)):
        if servers:
            tell(f"{verb.format(count(len(servers), 'server'))} {_short(home.config)}:\n")
            print_table(["SERVER", "SCOPE", "FROM"], [_row(server) for server in servers])
            say("")
    if scopes := sorted({choose_scope(server.entry) for server in new}):
        reasons = {scope: [why for each, why in scopes if each == scope] for scope, _ in scopes}
        print_table(["SCOPE", "WHY"], [[scope, ", or ".join(whys)] for scope, whys in reasons.items()])
    if not new and not changed:
        say("Nothing to add.")
    if same:
        gap = "\n" if new else ""
        say(f"{gap}{count(same, 'server')} {'is' if same == 1 else 'are'} declared already.")
    _list("Notes:", [(server.name, line) for server in plan.servers for line in server.notes])
    skipped = plan.edited + plan.skipped + [(each, "it already runs Narya") for each in plan.own_entries]
    _list("Not imported:", [(each.name, f"{why} ({_origin(each)})") for each, why in skipped])


def show_variables(plan: Plan, home: Home, known: Collection[str]) -> None:
    missing: dict[str, list[str]] = defaultdict(list)
    for server in (server for server in plan.servers if server.is_enabled):
        placeholders = server.origins[0].in_transport.placeholders
        for name in sorted(set(needed_variables(server.entry)).difference(known)):
            meaning = f"{placeholders[name]}, " if name in placeholders else ""
            missing[name].append(f"{meaning}for {server.name}")
    heading = f"These have no value here. If a caller lacks one, put NAME=value in {_short(home.variables)}:"
    _list(heading, [(name, "; ".join(uses)) for name, uses in missing.items()])
    new_commands = [server for server in plan.servers if server.before is None and "command" in server.entry]
    dialects = [origin.declared.source.dialect for server in new_commands for origin in server.origins]
    if agents := sorted({dialect.agent for dialect in dialects if dialect.passes_environment}):
        tell(
            f"\nServers had every variable of {', '.join(agents)}. Narya passes on the common ones and those "
            "that are named after a server, so name any other in its inherit_env."
        )


def show_steps(path: Path, steps: Sequence[Step], done: bool) -> None:
    dialect, rows = steps[0].origin.declared.source.dialect, []
    for step in steps:
        declared = step.origin.declared
        words = command_line(step.after)
        outcome = f"narya mcp {words[-1]}" if words else f"merged, in narya mcp --only {step.server}"
        if declared.project and not declared.source.project:
            outcome += f" (in {_short(declared.project)})"
        rows.append((declared.name, outcome + (f"; {step.remark}" if step.remark else "")))
    _list(f"{'Edited' if done else 'Would edit'} {_short(path)} ({dialect.agent}):", rows)
    if dialect.hides_switches and any(step.after is None for step in steps):
        tell(
            "Switches in its settings window cannot be read, and do not apply to merged tools. Add the tools "
            "that are off there to each server's deny list in Narya's config.toml.",
            "  ",
        )


def show_left_alone(handover: Handover, plan: Plan) -> None:
    rows = [(each.declared.name, f"{why} ({_origin(each.declared)})") for each, why in handover.left_alone]
    _list("Left alone in the agent:", rows)
    for each in plan.own_entries:
        if each.source.is_in_use and offers_every_server(each.entry):
            tell(f'\n"{each.name}" in {_origin(each)} offers every server. Remove it, or give it --only.')


def show_undone(path: Path, outcomes: Sequence[tuple[str, str]], dry_run: bool) -> None:
    _list(f"{'Would undo' if dry_run else 'Undid'} the handover in {_short(path)}:", outcomes)


def show_error(text: str) -> None:
    note(_wrap(text) + "\n", "red")


def _row(server: Server) -> list[str]:
    agents = dict.fromkeys(origin.declared.source.dialect.agent for origin in server.origins)
    off = "" if server.is_enabled else " (switched off)"
    return [server.name, str(server.entry.get("scope", "host")), ", ".join(agents) + off]


def _origin(declared: Declared) -> str:
    agent = declared.source.dialect.agent
    return f"{agent}, {_short(declared.project)}" if declared.project else agent


def _list(heading: str, rows: Sequence[tuple[str, str]]) -> None:
    if rows:
        tell(f"\n{heading}")
        print_table(["", ""], [[Styled(f"  {name}", "cyan"), line] for name, line in rows])


def tell(text: str, indent: str = "") -> None:
    say("\n".join(_wrap(line, indent) for line in text.split("\n")))


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(
        printable(text),
        shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize,
        initial_indent=indent,
        subsequent_indent=indent * 2,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _short(path: Path) -> str:
    return f"~/{path.relative_to(Path.home())}" if Path.home() in path.parents else str(path)
