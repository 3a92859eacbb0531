"""`narya import`."""

import os
import re
import shutil
import sys
import sysconfig
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

import click

from narya import limits
from narya.cli.connect import Link
from narya.cli.health import show_first_results
from narya.cli.options import command, current_home
from narya.cli.output import Styled, note, print_table, say
from narya.config.defaults import command_for_the_host
from narya.config.editing import ConfigFile, editing
from narya.config.loading import parse_variables, read_text, unreadable
from narya.environment import common_environment
from narya.errors import NaryaError
from narya.home import Home
from narya.host.login_shell import login_environment
from narya.importing import sources
from narya.importing.handover import Handover, handovers, narya_entry
from narya.importing.plan import Plan, Server
from narya.importing.references import literal, needed_variables
from narya.importing.sources import Declared
from narya.text import count, printable


@command("import", "import --dry-run .mcp.json", "import - < snippet.json", name="import")
@click.argument("files", nargs=-1, type=click.Path(), metavar="[FILE]...")
@click.option("--dry-run", is_flag=True, help="Show what would be done, and change nothing.")
def import_servers(files: tuple[str, ...], dry_run: bool) -> None:
    """Bring in the servers that your agents have.

    With no FILE, it reads each agent's own config. A project's file is read only if you name it. With -, it
    reads a snippet from standard input. It never changes an agent's files.
    """
    declared, all_read = (_read_named(files), True) if files else _read_discovered()
    if not declared:
        _tell("Found no servers in your agents' configs. Name a project's file, or add one:")
        say("\n  narya import .mcp.json\n  narya add time -- uvx mcp-server-time")
        raise SystemExit(0 if all_read else 1)

    home = current_home()
    host_environment = login_environment(os.environ)[0]
    known = host_environment | parse_variables(read_text(home.variables))[0]
    with nullcontext(ConfigFile(home)) if dry_run else editing(home) as config:
        plan = Plan(config.servers, declared, known)
        _apply(plan, config, host_environment.get("PATH"))
    _report(plan, home, dry_run)
    _report_variables(plan, home, known)

    running = [server.name for server in plan.servers if server.rules.enabled]
    all_up = True
    if running and not dry_run:
        say("")
        all_up = show_first_results(Link(start=True, reload=True), running)
    if steps := handovers(plan):
        _tell("\nSo that nothing runs twice, make these changes and restart each agent.")
    for step in steps:
        _report_handover(step, _bridge_command(home))
    if not (all_read and all_up and (plan.servers or plan.edited or not plan.skipped)):
        raise SystemExit(1)


def _read_named(files: Sequence[str]) -> list[Declared]:
    declared = []
    for file in dict.fromkeys(files):
        if file == "-" and sys.stdin.isatty():
            note("Paste the snippet, then press Ctrl-D.", None)
        source = (
            sources.pasted(sys.stdin.buffer.read(limits.MESSAGE_BYTES + 1))
            if file == "-"
            else sources.named(file)
        )
        if not (servers := sources.declared_in(source)):
            raise unreadable(
                source.path, 'it declares no servers; expected "mcpServers" or the like, or an entry'
            )
        declared += servers
    return declared


def _read_discovered() -> tuple[list[Declared], bool]:
    declared, all_read = [], True
    for dialect, path in sources.discover():
        try:
            declared += sources.declared_in(sources.found(dialect, path))
        except NaryaError as error:
            note(
                _wrap(f"{dialect.agent} is left out. Mend this, and import again: {error.message}") + "\n",
                "red",
            )
            all_read = False
    return declared, all_read


def _apply(plan: Plan, config: ConfigFile, host_path: str | None) -> None:
    for server in plan.servers:
        if server.before is not None:
            config.update(server.name, server.changes)
        elif program := server.entry.get("command"):
            full = command_for_the_host(program, os.environ.get("PATH"), host_path)
            if full != program:
                server.entry["command"] = literal(full)
                server.notes.append(f"runs {full}, which your login shell's PATH would not find")
    config.add_all({server.name: server.entry for server in plan.servers if server.before is None})


def _report(plan: Plan, home: Home, dry_run: bool) -> None:
    new = [server for server in plan.servers if server.before is None]
    changed = [server for server in plan.servers if server.before is not None and server.changes]
    same = len(plan.servers) - len(new) - len(changed)
    added, updated = ("Would add", "Would update") if dry_run else ("Added", "Updated")
    for verb, servers in ((f"{added} {{}} to", new), (f"{updated} {{}} in", changed)):
        if servers:
            _tell(f"{verb.format(count(len(servers), 'server'))} {_short(home.config)}:\n")
            print_table(["SERVER", "SCOPE", "FROM"], [_row(server) for server in servers])
            say("")
    if scopes := sorted({(server.entry["scope"], server.origins[0].scope_reason) for server in new}):
        reasons = {scope: [why for each, why in scopes if each == scope] for scope, _ in scopes}
        print_table(["SCOPE", "WHY"], [[scope, ", or ".join(whys)] for scope, whys in reasons.items()])
    if not new and not changed:
        say("Nothing to add.")
    if same:
        gap = "\n" if new else ""
        say(f"{gap}{count(same, 'server')} {'is' if same == 1 else 'are'} declared already.")
    _list("Notes:", [(server.name, line) for server in plan.servers for line in server.notes])
    skipped = [*plan.edited, *plan.skipped, *((each, "it is Narya itself") for each in plan.own_entries)]
    _list("Not imported:", [(each.name, f"{why} ({_origin(each)})") for each, why in skipped])


def _report_variables(plan: Plan, home: Home, known: Mapping[str, str]) -> None:
    missing: dict[str, list[str]] = defaultdict(list)
    inherited, agents = [], set()
    for server in (server for server in plan.servers if server.rules.enabled):
        stand_ins = server.origins[0].stand_ins
        needed = needed_variables(server.entry)
        for name in sorted(set(needed) - known.keys()):
            missing[name].append(
                f"{stand_ins[name]}, for {server.name}" if name in stand_ins else f"for {server.name}"
            )
        passing = {
            each.declared.source.dialect.agent
            for each in server.origins
            if each.declared.source.dialect.passes_environment
        }
        if passing and server.before is None and "command" in server.entry:
            agents |= passing
            given = {*needed, *server.entry.get("env", ()), *server.entry.get("inherit_env", ())}
            inherited += [
                (server.name, f"may need {name}")
                for name in _related(server.name, known)
                if name not in given
            ]
    heading = f"Put these in {_short(home.variables)}, as NAME=value:"
    _list(heading, [(name, "; ".join(uses)) for name, uses in missing.items()])
    if agents:
        _tell(
            f"\nServers inherited variables from {', '.join(sorted(agents))}. Narya passes on only the "
            "common ones, so name any other in a server's inherit_env."
        )
        _list("", inherited)


def _related(server: str, known: Mapping[str, str]) -> list[str]:
    """The variables that are named after a server, and that it would no longer get."""
    words = set(re.split(r"[\W_]+", server.upper())) - {"", "MCP", "SERVER"}
    environment = {**known, **os.environ}
    withheld = environment.keys() - common_environment(environment).keys()
    return sorted(name for name in withheld if name.partition("_")[0] in words)


def _report_handover(step: Handover, bridge: Sequence[str]) -> None:
    say(f"\n{step.dialect.agent}", "cyan")
    for (path, project), names in sorted(step.remove.items(), key=lambda item: item[0][1] is not None):
        under = f", under the project {_short(project)}" if project else ""
        _tell(f"From {_short(path)}{under}, remove: {', '.join(names)}", "  ")
    if step.dialect.hides_switches:
        _tell(
            "Switches in its settings window cannot be read. First add the tools that are off there to "
            "each server's deny list in Narya's config.toml.",
            "  ",
        )
    if step.add_to:
        place = "" if list(step.remove) == [(step.add_to, None)] else f" in {_short(step.add_to)}"
        under = "At the end" if step.add_to.suffix == ".toml" else f'Under "{step.dialect.root}"'
        _tell(f"{under}{place}, add:", "  ")
        say(textwrap.indent(narya_entry(step.dialect, bridge), "    "))


def _bridge_command(home: Home) -> list[str]:
    script = Path(sys.argv[0]).absolute()
    script = script if script.name == "narya" else Path(sysconfig.get_path("scripts"), "narya")
    # An agent may not have this terminal's NARYA_HOME or XDG_CONFIG_HOME.
    is_default = home.path == Path.home() / ".config" / "narya"
    return [str(script), "mcp", *([] if is_default else ["--home", str(home.path)])]


def _row(server: Server) -> list[str]:
    agents = dict.fromkeys(origin.declared.source.dialect.agent for origin in server.origins)
    off = "" if server.rules.enabled else " (switched off)"
    return [server.name, str(server.entry.get("scope", "host")), ", ".join(agents) + off]


def _origin(declared: Declared) -> str:
    agent = declared.source.dialect.agent
    return f"{agent}, {_short(declared.project)}" if declared.project else agent


def _list(heading: str, rows: Sequence[tuple[str, str]]) -> None:
    if rows:
        if heading:
            _tell(f"\n{heading}")
        print_table(["", ""], [[Styled(f"  {name}", "cyan"), line] for name, line in rows])


def _tell(text: str, indent: str = "") -> None:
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
