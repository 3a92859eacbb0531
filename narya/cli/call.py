"""`narya call`."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from threading import Timer
from typing import Any, cast

import click

from narya._util.limits import MESSAGE_BYTES, MESSAGE_TOO_LARGE
from narya.cli.arguments import split_pairs, typed_arguments
from narya.cli.client import CommandClient
from narya.cli.options import command, json_option, server_argument
from narya.cli.output import note, print_body, waiting
from narya.cli.result import Output, print_result
from narya.client.base import as_exception
from narya.errors import NaryaError, Problem
from narya.home import working_directory
from narya.operations.calls import GetToolCall, SubmitToolCall
from narya.operations.common import LONGEST_WAIT
from narya.operations.permissions import ListPermissions
from narya.operations.tools import QueryTools
from narya.wire.codec import MalformedError, Raw, decode, decode_fields, encode
from narya.wire.protocol import as_object

_ASK_CHECK_DELAY = 0.3


@command(
    "call time get_current_time timezone=Europe/Paris", """call git git_log --args '{"repo_path": "."}'"""
)
@server_argument("server")
@click.argument("tool")
@click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")
@click.option(
    "--args", "given_json", metavar="JSON", help="All the arguments, as JSON. - reads standard input."
)
@click.option(
    "-o",
    "--output",
    "path",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Save the result's image, audio or blob in this file or folder. Further ones are numbered.",
)
@click.option("--force", is_flag=True, help="Let --output replace its file.")
@json_option
def call(
    server: str,
    tool: str,
    pairs: tuple[str, ...],
    given_json: str | None,
    path: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Call a tool, and print its result.

    Each value takes the type that the tool's schema gives it. A result with isError exits with 1.
    """
    if pairs and given_json is not None:
        raise click.UsageError("Give KEY=VALUE pairs or --args, not both.")
    given, arguments = split_pairs(pairs), _read_json(given_json)
    output = Output(path, tool, force) if path else None
    client = CommandClient(start=True)
    directory, environment = working_directory(), dict(os.environ)
    with waiting(f"Waiting for {server}"):
        query = QueryTools(
            server=server, name=tool, directory=directory, environment=environment, required=True
        )
        found = client.get(query)["items"]
    if given:
        arguments = typed_arguments(given, as_object(found[0]["definition"]["inputSchema"]) if found else {})
    call_id = client.get(SubmitToolCall(server, tool, arguments, directory, environment, attached=True))["id"]
    # A thread checks for an ask, since the host cancels the call if the request that waits for it closes.
    ask_check = Timer(_ASK_CHECK_DELAY, _mention_ask, [client, call_id])
    ask_check.daemon = True
    ask_check.start()
    with client.cancelling(call_id), waiting(f"Calling {tool}"):
        outcome = {"status": "pending"}
        while outcome["status"] == "pending":
            outcome = decode(body := client.fetch(GetToolCall(call_id, LONGEST_WAIT)))
    ask_check.cancel()
    _report(body if as_json else None, outcome, output)


def _read_json(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    source = sys.stdin.buffer.read(MESSAGE_BYTES + 1) if text == "-" else os.fsencode(text)
    if len(source) > MESSAGE_BYTES:
        raise click.BadParameter(MESSAGE_TOO_LARGE, param_hint="--args")
    try:
        # The arguments stay undecoded, so that no number is rounded on its way.
        return cast(dict[str, Any], Raw(encode(decode_fields(source))))
    except MalformedError as error:
        raise click.BadParameter(str(error), param_hint="--args") from None


def _mention_ask(client: CommandClient, call_id: str) -> None:
    with suppress(NaryaError):
        for ask in client.get(ListPermissions())["items"]:
            if ask.get("callId") == call_id:
                # Only a terminal is shown the command: an agent must not learn how to approve its own call.
                how = f" In another terminal, run: narya approve {ask['id']}" if sys.stderr.isatty() else ""
                note(f"This call waits for the user's approval.{how}")


def _report(body: bytes | None, outcome: Mapping[str, Any], output: Output | None) -> None:
    if body is not None:
        print_body(body)
    elif "result" in outcome:
        print_result(outcome["result"], is_saving=output is not None)
    if "error" in outcome:
        raise as_exception(outcome["error"]["code"], outcome["error"]["message"])
    if "result" not in outcome:
        raise NaryaError(Problem.OUTCOME_UNKNOWN, "The call was cancelled by another client.")
    if outcome["result"].get("isError"):
        sys.exit(1)
    if output:
        output.save(outcome["result"])
