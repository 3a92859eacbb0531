"""`narya call`."""

import json
import os
import sys
import time
from collections.abc import Mapping
from shlex import quote
from typing import Any, cast

import click

from narya.cli.arguments import split_pairs, typed_arguments
from narya.cli.connect import Link
from narya.cli.health import read_health, reason
from narya.cli.names import server_argument
from narya.cli.options import command, json_option
from narya.cli.output import note, print_body, seconds_since, waiting
from narya.client.methods import as_exception
from narya.errors import NaryaError, Problem
from narya.limits import MESSAGE_BYTES, MESSAGE_TOO_LARGE, WAIT_FOR_CONNECTION
from narya.operations import LONGEST_WAIT, GetToolCall, ListPermissions, ListTools, SubmitToolCall
from narya.text import printable
from narya.wire.codec import MalformedError, Raw, decode, decode_fields, encode
from narya.wire.protocol import as_object

_POLL = 0.2
_WAIT_BEFORE_LOOKING_FOR_AN_ASK = 0.3


@command(
    "call time get_current_time timezone=Europe/Paris", """call git git_log --args '{"repo_path": "."}'"""
)
@server_argument("server")
@click.argument("tool")
@click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")
@click.option(
    "--args", "given_json", metavar="JSON", help="All the arguments, as JSON. - reads standard input."
)
@json_option
def call(server: str, tool: str, pairs: tuple[str, ...], given_json: str | None, as_json: bool) -> None:
    """Call a tool, and print its result.

    Each value takes the type that the tool's schema gives it. A result with isError exits with 1.
    """
    if pairs and given_json is not None:
        raise click.UsageError("Give KEY=VALUE pairs or --args, not both.")
    given, arguments = split_pairs(pairs), _read_json(given_json)
    link = Link(start=True)
    schema = _schema(link, server, tool)
    if given:
        arguments = typed_arguments(given, schema)
    call_id = link.get(SubmitToolCall(server, tool, arguments))["id"]
    with link.client.cancelling(call_id), waiting(f"Calling {tool}"):
        body = link.client.fetch(GetToolCall(call_id, _WAIT_BEFORE_LOOKING_FOR_AN_ASK))
        while (outcome := decode(body))["status"] == "pending":
            for ask in link.get(ListPermissions())["items"]:
                # Only to a person: an agent's shell must not be handed the way to approve its own call.
                if ask.get("callId") == call_id:
                    how = (
                        f" In another terminal, run: narya approve {ask['id']}" if sys.stderr.isatty() else ""
                    )
                    note(f"This call waits for the user's approval.{how}")
            body = link.client.fetch(GetToolCall(call_id, LONGEST_WAIT))
    _report(body if as_json else None, outcome)


def _read_json(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    source = sys.stdin.buffer.read(MESSAGE_BYTES + 1) if text == "-" else os.fsencode(text)
    if len(source) > MESSAGE_BYTES:
        raise click.BadParameter(MESSAGE_TOO_LARGE, param_hint="--args")
    try:
        # Undecoded, so that no number is rounded on its way.
        return cast(dict[str, Any], Raw(encode(decode_fields(source))))
    except MalformedError as error:
        raise click.BadParameter(str(error), param_hint="--args") from None


def _schema(link: Link, server: str, tool: str) -> Mapping[str, Any]:
    """Empty if the server is connected and lacks the tool. A server that may soon be back is waited for."""
    deadline, status = time.monotonic() + WAIT_FOR_CONNECTION, None
    while not (items := link.get(ListTools(server=server, name=tool))["items"]):
        if status == "connected":
            return {}
        _, (health,) = read_health(link, server, settle=True)
        status = health["status"]
        if "signInUrl" in health:
            message = f'Server "{server}" needs a sign-in. Run: narya login {quote(server)}'
            raise NaryaError(Problem.SIGN_IN_NEEDED, message)
        if status != "connected":
            due_in = -seconds_since(health["nextRetryAt"]) if "nextRetryAt" in health else 0
            if "transport" not in health or time.monotonic() + due_in > deadline:
                raise NaryaError(Problem.SERVER_DOWN, f'Server "{server}" is {status}: {reason(health)}')
            time.sleep(max(due_in, _POLL))
    return as_object(items[0]["definition"]["inputSchema"])


def _report(body: bytes | None, outcome: Mapping[str, Any]) -> None:
    if body is not None:
        print_body(body)
    elif "result" in outcome:
        _print_result(outcome["result"])
    if "error" in outcome:
        raise as_exception(outcome["error"]["code"], outcome["error"]["message"])
    if "result" not in outcome:
        raise NaryaError(Problem.OUTCOME_UNKNOWN, "The call was cancelled by another client.")
    if outcome["result"].get("isError"):
        sys.exit(1)


def _print_result(result: Mapping[str, Any]) -> None:
    blocks = result.get("content")
    parts = [_as_text(as_object(block)) for block in (blocks if isinstance(blocks, list) else ())]
    if not parts and "structuredContent" in result:
        parts = [json.dumps(result["structuredContent"], indent=2, ensure_ascii=False)]
    for part in parts:
        # A pipe gets the text as it is, and a terminal gets nothing that it would act on.
        shown = printable(part.replace("\r\n", "\n"), keep="\n\t") if sys.stdout.isatty() else part
        click.echo(shown.encode(errors="backslashreplace"), nl=not shown.endswith("\n"))


def _as_text(block: Mapping[str, Any]) -> str:
    source = as_object(block.get("resource")) or block
    if isinstance(source.get("text"), str):
        return str(source["text"])
    about = " ".join(
        str(part) for part in (block.get("type"), source.get("mimeType"), source.get("uri")) if part
    )
    return f"[{about}; --json shows it]"
