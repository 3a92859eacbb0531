"""`narya ladder`, `narya agents` and `narya trust`."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import click

from narya._util.text import printable
from narya.cli.client import CommandClient
from narya.cli.listing import ListingGroup, has_subcommand, json_list_option
from narya.cli.options import command, json_option
from narya.cli.output import Styled, note, print_body, print_fields, print_table, say
from narya.cli.withheld import note_withheld
from narya.home import current_directory
from narya.operations.agents import GetAgent, ListAgents
from narya.operations.ladder import ExpandEntry, ListLadder, ListTrust, SetTrust
from narya.operations.workflows import ListWorkflows
from narya.wire.codec import decode, encode

_PAGE = 1000
_COLOURS = {"active": "green", "shadowed": "dim", "withheld": "yellow", "broken": "red"}


def _absolute(_: click.Context, __: click.Parameter, path: str | None) -> str:
    # An absolute path is usable even if the current directory has been deleted.
    given = Path(path or ".")
    return os.path.realpath(given if given.is_absolute() else current_directory() / given)


_directory_option = click.option(
    "--directory",
    type=click.Path(exists=True, file_okay=False),
    callback=_absolute,
    help="Default: the current one.",
)


@command("ladder", "ladder expand review src/app.py", cls=ListingGroup)
@_directory_option
@json_list_option
def ladder(directory: str, as_json: bool) -> None:
    """List the skills and commands for this directory."""
    if not has_subcommand():
        _list(ListLadder(directory=directory, limit=_PAGE), as_json)


@command("ladder expand review src/app.py")
@click.argument("name")
@click.argument("arguments", metavar="[ARGS]...", nargs=-1)
@_directory_option
@json_option
def expand(name: str, arguments: Sequence[str], directory: str, as_json: bool) -> None:
    """Show what /NAME ARGS would send. This runs nothing.

    ARGS are joined with spaces, as if they were typed in a message.
    """
    body = CommandClient(start=True).fetch(
        ExpandEntry(directory, name.removeprefix("/"), " ".join(arguments))
    )
    if as_json:
        print_body(body)
    else:
        _print_text(decode(body)["text"])


@command("agents", "agents show explore", cls=ListingGroup)
@_directory_option
@json_list_option
def agents(directory: str, as_json: bool) -> None:
    """List the agents for this directory."""
    if not has_subcommand():
        _list(ListAgents(directory=directory, limit=_PAGE), as_json)


@command("agents show explore")
@click.argument("name")
@_directory_option
@json_option
def show(name: str, directory: str, as_json: bool) -> None:
    """Show an agent's tools, model, policy and instructions."""
    body = CommandClient(start=True).fetch(GetAgent(name, directory))
    if as_json:
        print_body(body)
        return
    agent = decode(body)
    print_fields(
        {
            **{key: agent.get(key) for key in ("name", "description", "origin", "path")},
            "state": _state(agent),
            **{key: agent.get(key) for key in ("problem", "model", "policy")},
            "tools": ", ".join(agent["tools"]) or "none",
            "except": ", ".join(agent.get("deniedTools", ())),
            "unknown tools": ", ".join(agent.get("unknownTools", ())),
        }
    )
    if agent["instructions"]:
        _print_text("\n" + agent["instructions"])


cast(click.Group, ladder).add_command(expand)
cast(click.Group, agents).add_command(show)


@command("trust", "trust .", "trust ~/src/app --revoke")
@click.argument("directory", metavar="[DIR]", type=click.Path(), required=False, callback=_absolute)
@click.option("--revoke", is_flag=True, help="Withhold its entries again.")
@json_option
def trust(directory: str, revoke: bool, as_json: bool) -> None:
    """Let a repository's own skills, commands and agents count.

    With no DIR, it lists the trusted repositories. Trust covers the whole repository, its worktrees, and
    whatever is pulled into it later.
    """
    source = click.get_current_context().get_parameter_source("directory")
    if not revoke and source is not click.core.ParameterSource.COMMANDLINE:
        _list_trusted(as_json)
        return
    client = CommandClient(start=True)
    body = client.fetch(SetTrust(directory, not revoke))
    answer = decode(body)
    if as_json:
        print_body(body)
    elif revoke and answer["trusted"]:
        say(f"{directory} has no trust of its own. It is inside {answer['directory']}, which is trusted.")
    elif revoke:
        say(f"{answer['directory']} is not trusted.")
    else:
        lists_of_entries = (kind(directory=directory, limit=_PAGE) for kind in (ListLadder, ListAgents))
        found = [entry for each in lists_of_entries for entry in client.every(each)]
        own = [entry for entry in found if entry["origin"].startswith("repository")]
        say(f"Trusted {answer['directory']}. Its skills, commands and agents here: {len(own):,}.")
        if own:
            _print_entries(own)
        flows = client.every(ListWorkflows(directory=directory, limit=_PAGE))
        if names := [each["name"] for each in flows if each["origin"].startswith("repository")]:
            say(f"Its workflows, which are code, can now be run: {', '.join(names)}")


def _list_trusted(as_json: bool) -> None:
    found = CommandClient(start=True).every(ListTrust(limit=_PAGE))
    if as_json:
        print_body(encode(found))
    elif found:
        print_table(["SINCE", "DIRECTORY"], [[each["trustedAt"][:10], each["directory"]] for each in found])
    else:
        note("No repository is trusted. To trust this one, run: narya trust .", "dim")


def _list(query: ListLadder | ListAgents, as_json: bool) -> None:
    client = CommandClient(start=True)
    found = client.every(query)
    if as_json:
        print_body(encode(found))
    elif found:
        _print_entries(found)
    else:
        note("There is none. Put a skill in .agents/skills/NAME/SKILL.md, here or in your home.", "dim")
    note_withheld(client, query.directory)


def _print_entries(entries: Sequence[Mapping[str, Any]]) -> None:
    rows = [
        [each["name"], each.get("kind", "agent"), each["origin"], _state(each), each["description"]]
        for each in entries
    ]
    print_table(["NAME", "KIND", "ORIGIN", "STATE", "DESCRIPTION"], rows, cut_tail=True)
    for each in entries:
        if "problem" in each:
            note(printable(f"{each['path']}: {each['problem']}."))


def _state(entry: Mapping[str, Any]) -> Styled:
    return Styled(entry["state"], _COLOURS[entry["state"]])


def _print_text(text: str) -> None:
    """A pipe gets it unchanged."""
    shown = printable(text, keep="\n\t") if sys.stdout.isatty() else text
    click.echo(shown, nl=not shown.endswith("\n"), color=True)
