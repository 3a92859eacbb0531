"""Sessions as a person names them: by the start of an id."""

from typing import Any

import click

from narya._util.text import one_line
from narya.cli.client import QuietClient
from narya.errors import NaryaError, Problem

_MOST_LISTED = 5

id_argument = click.argument("start", metavar="ID")


def short(an_id: str) -> str:
    return an_id[:8]


def find_session(client: QuietClient, start: str) -> dict[str, Any]:
    """The one session, archived or not, whose id starts so."""
    # Imported late, since most commands that show a session's id never look one up.
    from narya.operations.sessions import ListSessions

    query, named = ListSessions(id_prefix=start.lower()[:100], limit=_MOST_LISTED), one_line(start, 100)
    found: list[dict[str, Any]] = [
        session
        for archived in ((False, True) if start else ())
        for session in client.get(query.replace(archived=archived))["items"]
    ]
    if not found:
        raise NaryaError(
            Problem.UNKNOWN_SESSION, f'No session\'s id starts with "{named}". See: narya sessions'
        )
    if len(found) > 1:
        choices = "".join(f"\n  {each['id']}  {one_line(each.get('title', ''), 40)}" for each in found)
        raise NaryaError(
            Problem.INVALID_REQUEST, f'Several ids start with "{named}". Give more of one:{choices}'
        )
    return found[0]
