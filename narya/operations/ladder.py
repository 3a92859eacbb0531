"""Skills, commands and trust."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from narya.errors import Problem
from narya.model.common import described, optional
from narya.operations.common import Directory, Operation, Paged, route

if TYPE_CHECKING:
    from narya.model.ladder import Expansion, LadderEntry, Trust

LADDERS_DIRECTORY = "The absolute path of the directory whose ladder this is."
LOADS_A_LADDER = (Problem.ENTRY_UNUSABLE, Problem.BAD_STORE)


@route("GET /v1/ladder", *LOADS_A_LADDER, kw_only=True)
class ListLadder(Paged["LadderEntry"]):
    """List a directory's skills and commands in every state, by name and then from the nearest."""

    directory: Directory = described(LADDERS_DIRECTORY)


@route("POST /v1/ladder/expand", Problem.UNKNOWN_ENTRY, *LOADS_A_LADDER)
class ExpandEntry(Operation["Expansion"]):
    """Show what `/name arguments` would send. This runs nothing."""

    directory: Directory = described(LADDERS_DIRECTORY)
    name: Annotated[str, Meta(max_length=1000)] = described("The skill or command, without the slash.")
    arguments: str | None = optional("What is typed after the name.")


@route("GET /v1/trust", *LOADS_A_LADDER, kw_only=True)
class ListTrust(Paged["Trust"]):
    """List the trusted repositories by path."""

    directory: Directory | None = optional("List only this directory's repository, trusted or not.")


@route("POST /v1/trust", Problem.STORE_REFUSED, *LOADS_A_LADDER)
class SetTrust(Operation["Trust"]):
    """Trust a directory's repository, or revoke that. It counts from the next turn."""

    directory: Directory = described("The absolute path of the repository, or of any directory in it.")
    trusted: bool = described("False revokes.")
