"""`narya workflows`."""

import os
from collections.abc import Callable
from itertools import islice
from typing import Any, cast, get_args

import click

from narya.cli.amounts import dollars, usage_in_words
from narya.cli.asking import open_terminal
from narya.cli.client import CommandClient
from narya.cli.listing import ListingGroup, has_subcommand, json_list_option
from narya.cli.options import command, json_option
from narya.cli.output import Styled, duration, note, print_body, print_fields, print_table, say, seconds_since
from narya.cli.session_ids import id_argument, short
from narya.cli.withheld import note_withheld
from narya.cli.workflow_runs import find_run, read_inputs, usage_of
from narya.cli.workflow_view import COLOURS, RunFollower, print_result
from narya.home import current_directory
from narya.model.choices import PolicyName
from narya.model.messages import Limits
from narya.operations.workflows import (
    CancelWorkflowRun,
    GetWorkflowRun,
    ListWorkflowRuns,
    ListWorkflows,
    ListWorkflowSteps,
    ResumeWorkflowRun,
    StartWorkflowRun,
)
from narya.wire.codec import encode

_LISTED = 30
_COUNT, _AMOUNT = click.IntRange(min=1), click.FloatRange(min=0, min_open=True)
_RUN_OPTIONS = (
    click.option("--max-steps", "steps", type=_COUNT, metavar="N", help="The most requests to models."),
    click.option("--max-tokens", "tokens", type=_COUNT, metavar="N", help="The most tokens, in and out."),
    click.option("--max-cost", "cost", type=_AMOUNT, metavar="USD", help="The most that the run may cost."),
    click.option("--max-seconds", "seconds", type=_AMOUNT, metavar="S", help="The longest that it may take."),
    click.option("--detach", is_flag=True, help="Print the run's id, and leave it running."),
    click.option("--json", "as_json", is_flag=True, help="Print the run as JSON, in place of its result."),
)


def _run_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_RUN_OPTIONS):
        function = option(function)
    return function


@command("workflows", "workflows run review base=main", "workflows resume 3fa8", cls=ListingGroup)
@json_list_option
def workflows(as_json: bool) -> None:
    """List this directory's workflows, or run one."""
    if has_subcommand():
        return
    found = list(CommandClient(start=True).every(ListWorkflows(directory=current_directory())))
    if as_json:
        print_body(encode(found))
        return
    rows = [
        [
            each["name"],
            each["origin"],
            each["state"],
            usage_of(each),
            each.get("problem", each["description"]),
        ]
        for each in found
    ]
    print_table(["NAME", "ORIGIN", "STATE", "INPUTS", "DESCRIPTION"], rows, cut_tail=True)


@command("workflows run review", "workflows run review base=release --max-cost 2")
@click.argument("name")
@click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--model", metavar="PROVIDER/MODEL", help="The agents' model. See `narya models`.")
@click.option("--policy", type=click.Choice(get_args(PolicyName)), help="What the run may do unasked.")
@_run_options
def run(
    name: str, pairs: tuple[str, ...], model: str | None, policy: PolicyName | None, **options: Any
) -> None:
    """Run a workflow in this directory.

    Its result goes to stdout, and its steps to stderr. Ctrl-C cancels it. The exit code is 0 only if it
    completed.
    """
    client = CommandClient(start=True)
    note_withheld(client, current_directory())
    inputs = read_inputs(client, current_directory(), name, pairs)
    _submit(client, StartWorkflowRun(current_directory(), name, inputs, model, policy), **options)


@command("workflows resume 3fa8", "workflows resume 3fa8 --rerun --max-cost 5")
@id_argument
@click.option("--rerun", is_flag=True, help="Repeat unfinished commands and tool calls that may have run.")
@_run_options
def resume(start: str, rerun: bool, **options: Any) -> None:
    """Go on with a run that has ended, by its file as it is now. No finished step runs again."""
    client = CommandClient(start=True)
    _submit(client, ResumeWorkflowRun(find_run(client, start), rerun), **options)


@command("workflows runs")
@json_list_option
def runs(as_json: bool) -> None:
    """List the latest runs."""
    pages = CommandClient(start=True).pages(ListWorkflowRuns(limit=_LISTED))
    found = list(islice((each for _, items in pages for each in items), None if as_json else _LISTED))
    if as_json:
        print_body(encode(found))
    elif found:
        rows = [
            [
                *(short(each["id"]), each["name"], _status(each), str(each["steps"]), dollars(each["usage"])),
                *(duration(seconds_since(each["createdAt"])), each["directory"]),
            ]
            for each in found
        ]
        print_table(["ID", "WORKFLOW", "STATUS", ">STEPS", ">COST", ">AGO", "DIRECTORY"], rows, cut_tail=True)
    else:
        note("No workflow has run. See: narya workflows", "dim")


@command("workflows show 3fa8")
@id_argument
@json_option
def show(start: str, as_json: bool) -> None:
    """Show a run, with its steps and its result."""
    client = CommandClient(start=True)
    shown = client.get(GetWorkflowRun(find_run(client, start)))
    if as_json:
        print_body(encode(shown))
        return
    print_fields(
        {
            "run": shown["id"],
            "workflow": f"{shown['name']} {encode(shown['inputs']).decode()}",
            "directory": shown["directory"],
            "status": _status(shown),
            "usage": usage_in_words(shown["usage"]),
            "error": shown.get("error", {}).get("message"),
        }
    )
    steps = client.every(ListWorkflowSteps(shown["id"], limit=1000))
    if rows := [[each["kind"], _status(each), each["title"]] for each in steps]:
        print_table(["STEP", "STATUS", "TITLE"], rows, cut_tail=True)
    print_result(shown)


@command("workflows cancel 3fa8")
@id_argument
def cancel(start: str) -> None:
    """Interrupt a run. It can be resumed."""
    client = CommandClient(start=True)
    client.fetch(CancelWorkflowRun(run_id := find_run(client, start)))
    say(f"The run {short(run_id)} has ended as {client.get(GetWorkflowRun(run_id))['status']}.")


def _submit(
    client: CommandClient,
    request: StartWorkflowRun | ResumeWorkflowRun,
    detach: bool,
    as_json: bool,
    **limits: Any,
) -> None:
    terminal = open_terminal()
    follower = None if detach else RunFollower(client, terminal, as_json=as_json)
    request = request.replace(
        limits=Limits(**limits), unattended=terminal is None, environment=dict(os.environ)
    )
    run_id = client.get(request)["id"]
    if follower:
        follower.follow(run_id)
    elif as_json:
        print_body(client.fetch(GetWorkflowRun(run_id)))
    else:
        say(run_id)
        note(f"It runs in the host. See: narya workflows show {short(run_id)}", "dim")


def _status(item: dict[str, Any]) -> Styled:
    return Styled(item["status"], COLOURS.get(item["status"], "yellow"))


for each in (run, runs, show, cancel, resume):
    cast(click.Group, workflows).add_command(each)
