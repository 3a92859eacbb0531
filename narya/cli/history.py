"""Records, in words."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from narya._util.text import count
from narya.cli.amounts import usage_in_words
from narya.cli.client import CommandClient
from narya.cli.health import COLOURS
from narya.cli.output import Styled, print_table, say
from narya.cli.session_ids import short
from narya.cli.transcripts import gist
from narya.errors import Problem
from narya.operations.records import ListRecords

_RECENT_CHANGES = 8
_RECENT_CALLS = 100
_MOST_NAMES = 5
_GIST_LENGTH = 100
_CAUSES = {problem.code: problem.title.lower() for problem in Problem}
_NOT_ERRORS = ("succeeded", "cancelled", "denied")


def record_row(record: Mapping[str, Any]) -> tuple[Styled, str, Styled]:
    time = datetime.fromisoformat(record["time"]).astimezone().strftime("%m-%d %H:%M:%S")
    data = record["data"]
    text, colour = _in_words(record["type"], data)
    if "sessionId" in data:
        text = f"session {short(data['sessionId'])}: {text}"
    return Styled(time, "dim"), data.get("server", "-"), Styled(text + _because(record), colour)


def print_history(client: CommandClient, server: str) -> None:
    changes = client.get(ListRecords(server=server, type="tool-server,sign-in", limit=_RECENT_CHANGES))[
        "items"
    ]
    if changes:
        say("")
        print_table(["RECENTLY", ""], [record_row(record)[::2] for record in changes])


def error_rate(client: CommandClient, server: str) -> str | None:
    calls = client.get(ListRecords(server=server, type="tool-call", limit=_RECENT_CALLS))["items"]
    errors = sum(call["data"]["outcome"] not in _NOT_ERRORS for call in calls)
    return f"{errors / len(calls):.0%} ({errors} of the last {count(len(calls), 'call')})" if calls else None


def _because(record: Mapping[str, Any]) -> str:
    if (reason := record["data"].get("reason")) is None:
        return ""
    return f" ({reason})" if record["type"] == "permission.decided" else f": {reason}"


def _outcome(call: Mapping[str, Any]) -> str:
    text = f"{call['outcome']}, {call['durationMs']:,.0f} ms"
    if call["outcome"] == "failed":
        return f"{text} ({_CAUSES.get(call['code'], call['code'])})"
    return f"{text}, {call['resultBytes']:,} B" if call["resultBytes"] else text


def _in_words(kind: str, data: Mapping[str, Any]) -> Styled:
    place = f" in {data['directory']}" if "directory" in data else ""
    call = f"{data.get('tool')}" + ("" if "sessionId" in data else f" by {data.get('caller')}{place}")
    match kind:
        case "host.started":
            return Styled(f"Narya {data['version']} started, pid {data['pid']}", "cyan")
        case "host.stopped":
            return Styled("Narya stopped", "cyan")
        case "config.reloaded":
            changes = _changes(data, "added", "removed", "changed")
            return Styled(f"config reloaded; {changes}" if changes else "config reloaded", "cyan")
        case "config.rejected":
            return Styled("config rejected", "red")
        case "tool-server.status-changed":
            return Styled(data["status"] + place, COLOURS[data["status"]])
        case "tool-server.tools-changed":
            return Styled(f"tools {_changes(data, 'added', 'removed', 'redefined')}")
        case "tool-call.finished":
            return Styled(f"{call}: {_outcome(data)}", None if data["outcome"] == "succeeded" else "yellow")
        case "tool.started":
            return Styled(f"{call}: started")
        case "permission.asked":
            return Styled(f"{call}: held for approval as {data['id']}", "magenta")
        case "permission.decided":
            return Styled(f"{call}: {'allowed' if data['decision'] == 'allow' else 'denied'}", "magenta")
        case "sign-in.started":
            return Styled("sign-in started", "magenta")
        case "sign-in.finished":
            return Styled(f"sign-in {data['outcome']}", "magenta")
        case "sign-in.forgotten":
            return Styled("signed out", "magenta")
        case "store.recovered":
            return Styled(f"the store recovered, {count(data['lostRecords'], 'record')} lost", "red")
        case "stream.gap":
            return Styled(
                f"the events after {data['after']} are not kept; going on from {data['resumesAt']}", "red"
            )
    return _of_a_session(kind, data)


def _of_a_session(kind: str, data: Mapping[str, Any]) -> Styled:
    match kind:
        case "session.created":
            return Styled(f"created in {data['directory']}", "cyan")
        case "session.updated" | "session.archived" | "session.unarchived" | "session.compacted":
            return Styled(kind.partition(".")[2], "cyan")
        case "turn.queued" | "turn.steered":
            return Styled(kind.replace(".", " "))
        case "turn.started":
            return Styled(f"turn started with {data['model']}")
        case "turn.retrying":
            return Styled(f"trying again in {data['seconds']:.1f} s", "yellow")
        case "turn.finished":
            text = f"turn {data['status']}, {usage_in_words(data['usage'])}"
            if "error" in data:
                return Styled(f"{text}: {data['error']['message']}", "yellow")
            return Styled(text, "green")
        case "message.created" if "parts" in data:
            return Styled(f"{data['origin']}: {gist(data, _GIST_LENGTH)}")
        case "message.created":
            # A record holds only the id. The stream adds the content.
            return Styled(f"message {short(data['messageId'])} stored")
        case "message.delta":
            return Styled(f"{data['kind']}: {data['text']}", "dim")
    return Styled(kind)


def _changes(data: Mapping[str, Any], *kinds: str) -> str:
    return "; ".join(
        f"{kind}: {', '.join(data[kind]) if len(data[kind]) <= _MOST_NAMES else len(data[kind])}"
        for kind in kinds
        if data[kind]
    )
