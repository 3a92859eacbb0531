"""`narya providers` and `narya providers key`."""

import os
import sys
from collections.abc import Mapping
from typing import Any, cast

import click

from narya._util.text import printable, suggestion
from narya.cli.client import CommandClient, QuietClient
from narya.cli.listing import ListingGroup, has_subcommand, json_list_option
from narya.cli.options import command
from narya.cli.output import Styled, note, print_body, print_table, say
from narya.errors import NaryaError, Problem
from narya.operations.host import GetConfig, ReloadConfig
from narya.operations.providers import QueryProviders
from narya.wire.codec import encode

_LONGEST_KEY = 16_384
_COLOURS = {"ready": "green", "missing": "dim", "rejected": "red"}
_SOURCES = {"config": "config.toml", "client": "this shell", "host": "the host's environment"}


def all_providers(client: QuietClient) -> dict[str, Any]:
    """By name, as they are for this command's environment."""
    pages = client.pages(QueryProviders(environment=dict(os.environ)))
    return {provider["name"]: provider for _, items in pages for provider in items}


def find_provider(client: QuietClient, name: str) -> Mapping[str, Any]:
    if name not in (known := all_providers(client)):
        # The name is not repeated, since a key that was pasted in its place would be.
        message = f"No provider has that name{suggestion(name, known)}. There are: {', '.join(known)}."
        raise NaryaError(Problem.INVALID_REQUEST, message)
    return dict(known[name])


@command("providers", "providers key anthropic", cls=ListingGroup)
@json_list_option
def providers(as_json: bool) -> None:
    """Show which model providers are ready, or save a key."""
    if has_subcommand():
        return
    listed = list(all_providers(CommandClient(start=True)).values())
    if as_json:
        print_body(encode(listed))
        return
    rows = [
        [each["name"], each["api"], Styled(each["auth"], _COLOURS[each["auth"]]), about_key(each)]
        for each in listed
    ]
    print_table(["PROVIDER", "API", "AUTH", "KEY"], rows)
    for each in listed:
        if "lastError" in each:
            note(each["lastError"])
    note("To save a key: narya providers key NAME", "dim")


def about_key(provider: Mapping[str, Any]) -> str:
    if source := provider.get("keySource"):
        return f"{provider.get('keyVariable', 'written')} in {_SOURCES.get(source, source)}"
    return f"{provider['keyVariable']} is not set" if "keyVariable" in provider else "none needed"


@command("providers key anthropic", "providers key openai < key.txt")
@click.argument("name")
@click.argument("extra", nargs=-1, metavar="")
def key(name: str, extra: tuple[str, ...]) -> None:
    """Save a provider's key in the home's .env.

    The key is asked for without echo, or read from standard input.
    """
    if extra:
        raise click.UsageError("A key is never an argument, where others could read it. Give only NAME.")
    client = CommandClient(start=True, reload=True)
    provider = find_provider(client, name)
    if not (variable := provider.get("keyVariable")):
        raise NaryaError(
            Problem.BAD_CONFIG,
            f'"{name}" takes no key from a variable. To give it one, put api_key = "${{A_NAME}}" '
            f"under [providers.{name}] in {client.home.config}, and run this again.",
        )
    save_key(client, variable, _read_key(name))
    say(f"Saved {variable} in {client.home.variables}")
    if problem := client.get(GetConfig()).get("error") or (provider := find_provider(client, name)).get(
        "lastError"
    ):
        note(problem)
    else:
        note(f"It is sent only to {provider['url']}. Next: narya models {name}", "dim")


def _read_key(name: str) -> str:
    if sys.stdin.isatty():
        text = click.prompt(
            printable(f"The key for {name}"), "", hide_input=True, show_default=False, err=True
        )
    else:
        text = sys.stdin.buffer.read(_LONGEST_KEY + 1).decode("utf-8-sig", errors="replace")
    return str(text)


def save_key(client: QuietClient, variable: str, text: str) -> None:
    from narya.config.saved_variables import save_variable

    if not (given := text.strip()):
        raise click.ClickException("No key was given, so nothing was saved.")
    if len(text) > _LONGEST_KEY or not (given.isascii() and given.isprintable()):
        raise click.ClickException("That is not a key, which is one line of ASCII. Nothing was saved.")
    save_variable(client.home, variable, _unwrapped(given, variable))
    client.fetch(ReloadConfig())


def _unwrapped(pasted: str, variable: str) -> str:
    """People paste a whole line of a shell or of another .env."""
    return pasted.removeprefix("export ").removeprefix(f"{variable}=").strip("\"'")


cast(click.Group, providers).add_command(key)
