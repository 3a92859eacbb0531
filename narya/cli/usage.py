"""`narya usage`."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from narya.cli.amounts import dollars, usage_in_words
from narya.cli.client import CommandClient
from narya.cli.options import command, json_option
from narya.cli.output import note, print_body, print_table, say
from narya.cli.session_ids import short
from narya.cli.since import since_option
from narya.operations.sessions import GetUsage
from narya.wire.codec import decode

_MOST_ROWS = 10
_HEADINGS = {"days": "DAY", "models": "MODEL", "sessions": "SESSION"}


@command("usage", "usage --since 7d")
@since_option
@json_option
def usage(since: datetime | None, as_json: bool) -> None:
    """Total tokens and cost, by day, model and session."""
    body = CommandClient(start=True).fetch(GetUsage(since))
    if as_json:
        print_body(body)
        return
    if not (report := decode(body))["days"]:
        note("No model has been used" + (" since then." if since else " yet."), "dim")
        return
    for group, heading in _HEADINGS.items():
        rows = [
            [short(each["key"]) if group == "sessions" else each["key"], *_figures(each["usage"])]
            for each in report[group][:_MOST_ROWS]
        ]
        print_table([heading, ">IN", ">CACHED", ">OUT", ">COST"], rows)
        if more := report[group][_MOST_ROWS:]:
            say(f"… and {len(more):,} more, which --json lists", "dim")
        say("")
    say(f"Total: {usage_in_words(report['total'])}")
    if unpriced := [each["key"] for each in report["models"] if "cost" not in each["usage"]]:
        note(f"Costs leave out what has no known price: {', '.join(unpriced)}", "dim")


def _figures(used: Mapping[str, Any]) -> list[str]:
    return [*(f"{used[key]:,}" for key in ("inputTokens", "cacheReadTokens", "outputTokens")), dollars(used)]
