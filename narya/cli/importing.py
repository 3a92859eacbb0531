"""`narya import`."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import click

from narya.cli import import_report as report
from narya.cli.client import CommandClient
from narya.cli.health import read_health, show_first_results
from narya.cli.options import command, current_home
from narya.cli.output import note, say
from narya.config.defaults import command_for_the_host
from narya.config.editing import ConfigFile, editing
from narya.config.loading import parse_variables, read_text, unreadable
from narya.config.variables import literal
from narya.errors import NaryaError
from narya.home import Home, last_used
from narya.host.login_shell import login_environment
from narya.importing import find_files, write_handover
from narya.importing.handover_record import Record, read_record
from narya.importing.plan_config import Plan
from narya.importing.plan_handover import Handover
from narya.importing.read_servers import Declared, declared_in


@command("import", "import --apply", "import --apply .mcp.json", "import - < snippet.json", name="import")
@click.argument("files", nargs=-1, type=click.Path(), metavar="[FILE]...")
@click.option("--apply", is_flag=True, help="Edit the agents' entries, so that they run through Narya.")
@click.option("--merge", is_flag=True, help="Give an agent one entry for its servers, inside the budget.")
@click.option("--undo", is_flag=True, help="Take back what --apply did, and keep later edits.")
@click.option("--dry-run", is_flag=True, help="Show what would be done, and change nothing.")
def import_servers(files: tuple[str, ...], apply: bool, merge: bool, undo: bool, dry_run: bool) -> None:
    """Bring in the servers that your agents have.

    With no FILE, it reads each agent's own config. A project's file is read only if you name it. With -, it
    reads a snippet from standard input. Only --apply and --undo change an agent's files.
    """
    if undo and apply:
        raise click.UsageError("Give --apply or --undo, not both.")
    home = current_home()
    record = read_record(home)
    if undo:
        raise SystemExit(0 if _undo(home, record, files, dry_run) else 1)
    declared, all_read = (_read_named(files, record), True) if files else _read_discovered(record)
    if not declared:
        report.tell("Found no servers in your agents' configs. Name a project's file, or add one:")
        say("\n  narya import .mcp.json\n  narya add time -- uvx mcp-server-time")
        raise SystemExit(0 if all_read else 1)

    host_environment = login_environment(os.environ)[0]
    saved = parse_variables(read_text(home.variables))[0]
    with nullcontext(ConfigFile(home)) if dry_run else editing(home) as config:
        plan = Plan(config.servers, config.host, declared, host_environment | saved, record)
        handover = Handover(plan, home, saved, merge=merge, named=bool(files), apply=apply)
        _write(plan, config, host_environment.get("PATH"))
        for server in plan.servers:
            if server.before is None and server.entry["scope"] != "host" and not dry_run:
                last_used.remember(home, server.name, server.origins[0].declared.project or Path.cwd())
    report.show_servers(plan, home, dry_run)
    report.show_variables(plan, home, {*host_environment, *saved, *os.environ})

    all_up = dry_run or _start(plan, handover)
    all_edited = _hand_over(home, handover, plan, apply and not dry_run)
    if handover.steps and not apply:
        report.tell("\nNo agent's file was changed. To make these edits, run this again with --apply.")
    all_refused = plan.skipped and not (plan.servers or plan.edited or plan.own_entries)
    if all_refused or not (all_read and all_up and all_edited):
        raise SystemExit(1)


def _start(plan: Plan, handover: Handover) -> bool:
    """Show how each server connects. False if any is down."""
    if not (running := [server.name for server in plan.servers if server.is_enabled]):
        return True
    say("")
    all_up = show_first_results(client := CommandClient(start=True, reload=True), running)
    if remote := {step.server for step in handover.steps if "url" in step.origin.entry}:
        for server in read_health(client, None, settle=False, only=remote)[1]:
            if server["status"] == "waiting-for-sign-in":
                handover.wait_for_sign_in(server["name"])
    return all_up


def _hand_over(home: Home, handover: Handover, plan: Plan, apply: bool) -> bool:
    """Make or show the edits to the agents' files. False if one could not be edited."""
    edited = 0
    for path, steps in (files := handover.by_file()).items():
        try:
            if apply:
                write_handover.apply(home, path, steps)
        except NaryaError as error:
            report.show_error(f"\n{error.message}")
        else:
            report.show_steps(path, steps, apply)
            edited += 1
    report.show_left_alone(handover, plan)
    if apply and edited:
        report.tell("\nRestart each of these agents. To take the edits back, run: narya import --undo")
    return edited == len(files)


def _undo(home: Home, record: Record, files: Sequence[str], dry_run: bool) -> bool:
    named = {os.path.realpath(os.path.expanduser(file)) for file in files}  # noqa: PTH111
    paths = [Path(path) for path in record if not files or os.path.realpath(path) in named]
    undone = 0
    for path in paths:
        try:
            report.show_undone(path, write_handover.undo(home, path, dry_run), dry_run)
            undone += 1
        except NaryaError as error:
            report.show_error(error.message)
    if not paths:
        say("Nothing to undo.")
    elif undone and not dry_run:
        report.tell("\nRestart these agents. The servers stay in config.toml until: narya remove NAME")
    return undone == len(paths)


def _read_named(files: Sequence[str], record: Record) -> list[Declared]:
    declared = []
    # A file that is named twice, by any path, is read once.
    for file in {file if file == "-" else os.path.realpath(file): file for file in files}.values():
        if file == "-" and sys.stdin.isatty():
            note("Paste the snippet, then press Ctrl-D.", None)
        source = find_files.pasted(sys.stdin.buffer) if file == "-" else find_files.named(file)
        if not (servers := declared_in(source, record)):
            raise unreadable(source.path, 'it declares no servers; expected an entry, or "mcpServers"')
        declared += servers
    return declared


def _read_discovered(record: Record) -> tuple[list[Declared], bool]:
    declared, all_read = [], True
    for dialect, path in find_files.discover():
        try:
            declared += declared_in(find_files.Source.read(dialect, path), record)
        except NaryaError as error:
            report.show_error(f"{dialect.agent} is left out. Mend this, and import again: {error.message}")
            all_read = False
    return declared, all_read


def _write(plan: Plan, config: ConfigFile, host_path: str | None) -> None:
    for server in plan.servers:
        if server.before is not None:
            config.update(server.name, server.changes)
            continue
        # An agent's server runs with that agent's PATH, which may find another program than this terminal's.
        is_an_agents = any(each.declared.source.is_in_use for each in server.origins)
        if (program := server.entry.get("command")) and (server.entry["scope"] == "host" or not is_an_agents):
            full = command_for_the_host(program, os.environ.get("PATH"), host_path)
            if full != program:
                server.entry["command"] = literal(full)
                server.notes.append(f"runs {full}, which your login shell's PATH would not find")
        config.add(server.name, server.entry)
