"""`narya add`, `remove`, `enable` and `disable`."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from shlex import quote
from typing import Any

import click

from narya._util.text import printable
from narya.cli.client import CommandClient, QuietClient
from narya.cli.health import show_first_results
from narya.cli.options import command, current_home, server_argument
from narya.cli.output import note, say
from narya.config.defaults import choose_scope, command_for_the_host
from narya.config.editing import ConfigFile, editing, is_unwritable
from narya.config.servers import mistake_in
from narya.config.variables import literal
from narya.errors import NaryaError, NoHostError, Problem, unknown_server
from narya.home import Home, last_used
from narya.host.login_shell import login_environment
from narya.host.packages import package_names
from narya.importing.entry_command import code_paths
from narya.importing.handover_record import read_record
from narya.operations import GetConfig, ReloadConfig
from narya.packages.installed import Packages
from narya.packages.server_names import NamedServers
from narya.wire.codec import decode

_BARE_ADDRESS = re.compile(r"([\w.-]+:\d+|localhost|[\w-]+(\.[\w-]+)+(?=/))(/.*)?")


class _TakesACommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            hint = "If it is the server's, put -- before the command: narya add NAME -- COMMAND..."
            raise click.UsageError(f"{printable(error.format_message())}\n{hint}", ctx) from error


@command("add time -- uvx mcp-server-time", "add tracker https://tracker.example/mcp", cls=_TakesACommand)
@click.argument("name")
@click.argument("target", nargs=-1, required=True, metavar="(URL | -- COMMAND...)")
@click.option("-e", "--env", multiple=True, metavar="NAME=VALUE", help="A variable for the command.")
@click.option("-H", "--header", multiple=True, metavar="'NAME: VALUE'", help="A header for the URL.")
@click.option("--scope", type=click.Choice(["host", "directory", "client"]), help="Who shares an instance.")
def add(
    name: str, target: tuple[str, ...], env: tuple[str, ...], header: tuple[str, ...], scope: str | None
) -> None:
    """Declare a server, and show whether it connects."""
    remarks: list[str] = []
    if len(target) == 1 and _BARE_ADDRESS.fullmatch(target[0]) and not _is_relative_path(target[0]):
        raise click.UsageError("That looks like an address. Put http:// or https:// in front of it.")
    is_url = len(target) == 1 and "://" in target[0] and " " not in target[0]
    entry = {"url": target[0]} if is_url else _command_entry(target, remarks)
    tables = {"env": _table("--env", env, "="), "headers": _table("--header", header, ":")}
    entry |= {key: table for key, table in tables.items() if table}
    chosen, why = (scope, "as you asked") if scope else choose_scope(entry)
    entry["scope"] = chosen
    if key := next((key for key, value in entry.items() if is_unwritable(value)), None):
        raise click.UsageError(f"{key}: it has an escape character, or is not UTF-8.")
    if mistake := mistake_in(name, entry):
        raise click.UsageError(printable(mistake))

    home = current_home()
    with editing(home) as config:
        if package := _package_servers(home, config).package_of(name):
            message = f'The package {package} has a server named "{name}". Choose another name.'
            raise NaryaError(Problem.BAD_CONFIG, message)
        if name not in config.servers:
            config.add(name, entry)
            if chosen != "host":
                last_used.remember(home, name, Path.cwd())
            outcome = [f'Added {name}, with scope = "{chosen}": {why}.', *remarks]
        elif config.servers[name] == entry:
            outcome = [f"{name} is declared already."]
        else:
            message = (
                f'A different server is declared as "{name}". Choose another name, or remove that one first.'
            )
            raise NaryaError(Problem.BAD_CONFIG, message)
    say("\n".join([*outcome, ""]))
    if not show_first_results(CommandClient(start=True, reload=True), [name]):
        note(f"\nIt stays in {home.config}, and is tried again.")
        raise SystemExit(1)


@command("remove time")
@server_argument()
def remove(name: str) -> None:
    """Take a server out of the config."""
    home = current_home()
    with editing(home) as config:
        if package := _package_servers(home, config).package_of(name):
            remedy = f"narya disable {quote(name)}, or: narya packages remove {package}"
            raise NaryaError(Problem.BAD_CONFIG, f"{name} comes with the package {package}. Run: {remedy}")
        if name not in config.servers:
            raise unknown_server(name, config.servers)
        config.remove(name)
    _stop_serving(home, name, "out of the config")
    say(f"Removed {name}.")


@command("enable time")
@server_argument()
def enable(name: str) -> None:
    """Switch a server on, and show whether it connects."""
    say(f"Switched {name} on.\n" if _switch(current_home(), name, True) else f"{name} is on already.\n")
    if not show_first_results(CommandClient(start=True, reload=True), [name]):
        raise SystemExit(1)


@command("disable time")
@server_argument()
def disable(name: str) -> None:
    """Switch a server off, and keep its entry."""
    changed = _switch(home := current_home(), name, False)
    _stop_serving(home, name, "switched off")
    say(f"Switched {name} off." if changed else f"{name} is off already.")


def _switch(home: Home, name: str, on: bool) -> bool:
    """Switch a server on or off. False if it was so already."""
    with editing(home) as config:
        of_packages = _package_servers(home, config).by_package.values()
        shipped = {key: entry for servers in of_packages for key, entry in servers.items()}
        if not isinstance(entry := config.servers.get(name, {} if name in shipped else None), dict):
            raise unknown_server(name, {**shipped, **config.servers})
        by_default = shipped.get(name, {}).get("enabled", True)
        if entry.get("enabled", by_default) is on:
            return False
        if name not in config.servers:
            config.add(name, {"enabled": on})
        elif name in shipped and list(entry) == ["enabled"] and on is by_default:
            # Once the package is removed, such an entry would be a server with no command.
            config.remove(name)
        else:
            config.update(name, {"enabled": on})
    return True


def _package_servers(home: Home, config: ConfigFile) -> NamedServers:
    return Packages.read(home, package_names(home)).servers(home, {"servers": config.servers})


def _stop_serving(home: Home, name: str, state: str) -> None:
    with suppress(NoHostError):
        client = QuietClient(home)
        client.fetch(ReloadConfig())
        if error := decode(client.fetch(GetConfig())).get("error"):
            raise NaryaError(Problem.BAD_CONFIG, f"{name} is {state}, but still runs: {error}")
    with suppress(NaryaError):
        for path, file in read_record(home).items():
            if any(change["server"] == name for change in file["changes"]):
                note(f"{path} gets it through Narya. To give it back: narya import --undo {quote(path)}")


def _command_entry(words: Sequence[str], remarks: list[str]) -> dict[str, Any]:
    program, *args = words
    host_path = login_environment(os.environ)[0].get("PATH")
    entry: dict[str, Any] = {"command": command_for_the_host(program, os.environ.get("PATH"), host_path)}
    if entry["command"] != program:
        remarks.append(f"It runs {entry['command']}, which your login shell's PATH would not find.")
    if args:
        entry["args"] = args
    if relative := [path for path in code_paths(words) if _is_relative_path(path)]:
        entry["cwd"] = literal(Path.cwd())
        remarks.append(f"It runs in {Path.cwd()}, because of {relative[0]}.")
    return entry


def _is_relative_path(word: str) -> bool:
    # Unlike `pathlib`, `os.path` takes an argument that is far too long to be a path.
    return not word.startswith("/") and ("." in word or "/" in word) and os.path.exists(word)  # noqa: PTH110


def _table(option: str, pairs: Sequence[str], separator: str) -> Mapping[str, str]:
    if any(separator not in pair for pair in pairs):
        # The error does not quote the pair, which may be a secret.
        raise click.UsageError(f'Each {option} is NAME{separator}VALUE, but one has no "{separator}".')
    split = [pair.split(separator, 1) for pair in pairs]
    return {name.strip(): value.strip() if separator == ":" else value for name, value in split}
