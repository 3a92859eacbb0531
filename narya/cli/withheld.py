"""Telling a person that a repository's entries wait for their trust."""

from shlex import quote

from narya.cli.client import CommandClient
from narya.cli.output import note
from narya.operations.ladder import ListTrust


def note_withheld(client: CommandClient, directory: str) -> None:
    """Says nothing if nothing is withheld there."""
    [trust] = client.get(ListTrust(directory=directory))["items"]
    if number := trust["withheld"]:
        note(
            "This repository is not trusted, "
            f"so its skills, commands, agents and workflows are withheld ({number:,})."
            f"\nTo use them, run: narya trust {quote(trust['directory'])}"
        )
