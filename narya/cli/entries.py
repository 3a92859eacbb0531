"""`narya add` and `narya remove`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from narya.cli.connect import Link
from narya.cli.health import show_first_results
from narya.cli.names import server_argument
from narya.cli.options import command, current_home
from narya.cli.output import note, say
from narya.client.blocking import Client
from narya.config.defaults import choose_scope, command_for_the_host
from narya.config.editing import editing
from narya.config.servers import mistake_in
from narya.errors import NaryaError, NoHostError, Problem, unknown_server
from narya.host.login_shell import login_environment
from narya.operations import ReloadConfig
from narya.text import printable


@command("add time -- uvx mcp-server-time", "add tracker https://tracker.example/mcp")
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
    is_url = len(target) == 1 and "://" in target[0] and " " not in target[0]
    entry = {"url": target[0]} if is_url else _command_entry(target, remarks)
    entry |= {
        key: table for key, table in (("env", _table(env, "=")), ("headers", _table(header, ":"))) if table
    }
    chosen, why = (scope, "as you asked") if scope else choose_scope(entry)
    entry["scope"] = chosen
    if mistake := mistake_in(name, entry):
        raise click.UsageError(printable(mistake))

    home = current_home()
    with editing(home) as config:
        if name not in config.servers:
            config.add(name, entry)
            say("\n".join([f'Added {name}, with scope = "{chosen}": {why}.', *remarks, ""]))
        elif config.servers[name] == entry:
            say(f"{name} is declared already.\n")
        else:
            message = (
                f'A different server is declared as "{name}". Choose another name, or remove that one first.'
            )
            raise NaryaError(Problem.BAD_CONFIG, message)
    if not show_first_results(Link(start=True, reload=True), [name]):
        note(f"\nIt stays in {home.config}, and is tried again.")
        raise SystemExit(1)


@command("remove time")
@server_argument()
def remove(name: str) -> None:
    """Take a server out of the config."""
    home = current_home()
    with editing(home) as config:
        if name not in config.servers:
            raise unknown_server(name, config.servers)
        config.remove(name)
    with suppress(NoHostError):
        Client(home).fetch(ReloadConfig())
    say(f"Removed {name}.")


def _command_entry(words: Sequence[str], remarks: list[str]) -> dict[str, Any]:
    program, *args = words
    host_path = login_environment(os.environ)[0].get("PATH")
    entry: dict[str, Any] = {"command": command_for_the_host(program, os.environ.get("PATH"), host_path)}
    if entry["command"] != program:
        remarks.append(f"It runs {entry['command']}, which your login shell's PATH would not find.")
    if args:
        entry["args"] = args
    paths = [program] * ("/" in program) + [arg.partition("=")[2] or arg for arg in args]
    if relative := [path for path in paths if _is_relative_path(path)]:
        entry["cwd"] = str(Path.cwd()).replace("${", "$${")
        remarks.append(f"It runs in {Path.cwd()}, because of {relative[0]}.")
    return entry


def _is_relative_path(word: str) -> bool:
    # `os.path`, since an argument may be far too long to be a path.
    return not word.startswith("/") and ("." in word or "/" in word) and os.path.exists(word)  # noqa: PTH110


def _table(pairs: Sequence[str], separator: str) -> Mapping[str, str]:
    if malformed := [pair for pair in pairs if separator not in pair]:
        raise click.UsageError(printable(f'"{malformed[0]}" is not NAME{separator}VALUE.'))
    split = [pair.split(separator, 1) for pair in pairs]
    return {name.strip(): value.strip() if separator == ":" else value for name, value in split}
