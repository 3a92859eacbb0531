"""`narya models`."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import click

from narya.cli.client import CommandClient, QuietClient
from narya.cli.listing import json_list_option
from narya.cli.options import command
from narya.cli.output import note, print_body, print_table, say, waiting
from narya.cli.providers import all_providers, find_provider
from narya.errors import NaryaError
from narya.home import Home
from narya.operations.host import ReloadConfig
from narya.operations.providers import QueryModels
from narya.wire.codec import encode

_PAGE = 10_000
_LONGEST_ID = 256


@command("models", "models ollama", "models --default anthropic/claude-sonnet-4-5")
@click.argument("provider", required=False)
@click.option("--default", metavar="PROVIDER/MODEL", help="Make this the model of new sessions.")
@json_list_option
def models(provider: str | None, default: str | None, as_json: bool) -> None:
    """List the providers' models, or choose the default one.

    Without PROVIDER, every provider that has a key or an entry is asked. Prices are in USD for a million
    tokens.
    """
    if default is not None:
        if as_json:
            raise click.UsageError("Give --default or --json, not both.")
        _choose(f"{provider}/{default.removeprefix(f'{provider}/')}" if provider else default)
        return
    client = CommandClient(start=True)
    with waiting("Asking for models"):
        pages = client.pages(QueryModels(provider=provider, environment=dict(os.environ), limit=_PAGE))
        listed = [model for _, items in pages for model in items]
    if provider is None:
        # The host passes over a provider that fails.
        for each in all_providers(client).values():
            if "lastError" in each:
                note(each["lastError"])
    if as_json:
        print_body(encode(listed))
    elif listed:
        print_table(["MODEL", ">CONTEXT", ">OUTPUT", ">$ IN", ">$ OUT"], list(map(_row, listed)))
        chosen = session_defaults(client.home).get("model")
        note(f"The default is {chosen}." if chosen else "Choose one: narya models --default MODEL", "dim")
    elif provider:
        note(f"{provider} lists no model.")
    else:
        note("No provider gave a model. Save a key with: narya providers key NAME")
        note("`narya providers` lists the names. For a local Ollama, run: narya models ollama", "dim")


def _row(model: Mapping[str, Any]) -> list[str]:
    sizes = [f"{model[key]:,}" if key in model else "-" for key in ("contextWindow", "maxOutput")]
    prices = [f"{model[key]:.4g}" if key in model else "-" for key in ("inputPrice", "outputPrice")]
    return [model["id"], *sizes, *prices]


def session_defaults(home: Home) -> Mapping[str, Any]:
    """The config's `[sessions]` as it is written, or nothing if that cannot be read."""
    from narya.config.loading import parse_toml, read_text

    with suppress(NaryaError):
        if isinstance(table := parse_toml(read_text(home.config), home.config).get("sessions"), dict):
            return table
    return {}


def save_default_model(client: QuietClient, model: str) -> None:
    from narya.config.editing import editing

    with editing(client.home) as config:
        config.set_default_model(model)
    client.fetch(ReloadConfig())


def _choose(model: str) -> None:
    name, _, rest = model.partition("/")
    if not (name and rest and model.isprintable() and model == model.strip() and len(model) <= _LONGEST_ID):
        raise click.BadParameter(
            "expected PROVIDER/MODEL, as `narya models` lists them", param_hint="--default"
        )
    client = CommandClient(start=True, reload=True)
    provider = find_provider(client, name)
    save_default_model(client, model)
    say(f"New sessions use {model}.")
    if provider["auth"] != "ready":
        note(provider.get("lastError") or f"{name} has no key yet. Run: narya providers key {name}")
