"""`narya schedules`."""

from pathlib import Path
from typing import Any, cast, get_args

import click

from narya._util.text import one_line
from narya.cli.client import CommandClient
from narya.cli.listing import ListingGroup, has_subcommand, json_list_option
from narya.cli.options import command, current_home, json_option
from narya.cli.output import note, print_body, print_fields, say
from narya.cli.schedule_rows import find_schedule, fire_table, local, schedule_table, status_of
from narya.cli.session_ids import id_argument, short
from narya.daemon.service import installed_service
from narya.model.choices import PolicyName
from narya.model.messages import Limits
from narya.operations.schedules import (
    CancelSchedule,
    CreateSchedule,
    FireSchedule,
    ListFires,
    ListSchedules,
    PauseSchedule,
    ResumeSchedule,
)
from narya.wire.codec import decode, encode

_COUNT, _AMOUNT = click.IntRange(min=1), click.FloatRange(min=0, max=10**9, min_open=True)
_ADD = 'schedules add "0 9 * * 1-5" "Fix any failing test." --max-cost 2'
_FIRES_SHOWN = 20


@command("schedules", _ADD, "schedules show 3fa8", cls=ListingGroup)
@json_list_option
def schedules(as_json: bool) -> None:
    """List the prompts that run at set times, or add one."""
    if has_subcommand():
        return
    found = CommandClient(start=True).every(ListSchedules())
    if as_json:
        print_body(encode(found))
    elif found:
        click.echo(schedule_table(found))
    else:
        note(f"There is no schedule. For example: narya {_ADD}", "dim")


@command(_ADD, 'schedules add 2030-01-31T18:00 "Draft the release notes." --max-tokens 500000')
@click.argument("rule")
@click.argument("prompt")
@click.option("--max-cost", type=_AMOUNT, metavar="USD", help="The most that one fire may cost.")
@click.option("--max-tokens", type=_COUNT, metavar="N", help="The most tokens of one fire, in and out.")
@click.option("--max-steps", type=_COUNT, metavar="N", help="The most requests to the model.")
@click.option("--max-seconds", type=_AMOUNT, metavar="S", help="The longest that it may take. Default: 3600.")
@click.option("--timezone", metavar="ZONE", help="An IANA zone. Default: this machine's.")
@click.option(
    "--directory",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=".",
    metavar="DIR",
    help="Where it works. Default: here.",
)
@click.option("--model", metavar="PROVIDER/MODEL", help="See `narya models`.")
@click.option("--agent", metavar="NAME", help="See `narya agents`.")
@click.option("--policy", type=click.Choice(get_args(PolicyName)), help="What the model may do.")
@click.option("--worktree/--no-worktree", default=None, help="Default: a worktree, in a repository.")
@click.option("--setup", metavar="COMMAND", help="Run this in each worktree first, with no sandbox.")
@json_option
def add(directory: Path, as_json: bool, **options: Any) -> None:
    """Run a prompt at set times, with nobody present.

    RULE is five cron fields, or one ISO time. Give --max-cost or --max-tokens.
    """
    limits = Limits(**{name: options.pop(f"max_{name}") for name in ("cost", "tokens", "steps", "seconds")})
    if not (limits.cost or limits.tokens):
        raise click.UsageError("Give --max-cost or --max-tokens, as the most that one fire may spend.")
    body = CommandClient(start=True).fetch(CreateSchedule(str(directory), limits=limits, **options))
    made = decode(body)
    if as_json:
        print_body(body)
    else:
        where = "in a worktree of its own" if made["worktree"] else f"on the files of {made['directory']}"
        say(f"Added {short(made['id'])}. Each fire works {where}. Next:")
        say("\n".join(f"  {local(each)}" for each in made["nextFires"]))
    if "warning" in made:
        note(made["warning"])
    if not installed_service(current_home()):
        note(
            "It fires only while the host runs, and no service keeps that running. Run: narya service install"
        )


@command("schedules show 3fa8")
@id_argument
@click.option("--json", "as_json", is_flag=True, help="Print the schedule as JSON, with all of its `fires`.")
def show(start: str, as_json: bool) -> None:
    """Show a schedule, and what its latest fires did and cost."""
    client = CommandClient(start=True)
    schedule = find_schedule(client.get, start)
    if as_json:
        print_body(encode(schedule | {"fires": client.every(ListFires(schedule["id"]))}))
        return
    limits = schedule["limits"].items()
    print_fields(
        {
            "schedule": schedule["id"],
            "status": status_of(schedule),
            "rule": f"{schedule['rule']} ({schedule['timezone']})",
            "next": ", ".join(map(local, schedule["nextFires"])),
            "directory": schedule["directory"] + (", in a worktree" if schedule["worktree"] else ""),
            **{key: schedule.get(key) for key in ("model", "agent", "policy", "setup")},
            "limits": ", ".join(
                f"${most:g}" if key == "cost" else f"{most:,.15g} {key}" for key, most in limits
            ),
            "prompt": one_line(schedule["prompt"], 1000),
        }
    )
    fires = client.get(ListFires(schedule["id"], limit=_FIRES_SHOWN))["items"]
    click.echo("\n" + (fire_table(schedule, fires) if fires else "It has not fired yet."))


@command("schedules fire 3fa8")
@id_argument
@json_option
def fire(start: str, as_json: bool) -> None:
    """Fire a schedule now, even if it is paused."""
    client = CommandClient(start=True)
    body = client.fetch(FireSchedule(find_schedule(client.get, start)["id"]))
    fired = decode(body)
    if as_json:
        print_body(body)
    elif fired["status"] == "skipped":
        say(f"Skipped. {fired['reason']}")
    else:
        say(f"Fired. See: narya schedules show {short(fired['scheduleId'])}")


def _changing(name: str, operation: type[PauseSchedule | ResumeSchedule | CancelSchedule]) -> click.Command:
    def change(start: str, as_json: bool) -> None:
        client = CommandClient(start=True)
        body = client.fetch(operation(find_schedule(client.get, start)["id"]))
        changed = decode(body)
        if as_json:
            print_body(body)
        else:
            following = "".join(f" Next: {local(each)}" for each in changed["nextFires"][:1])
            say(f"{short(changed['id'])} is {changed['status']}.{following}")

    change.__doc__ = operation.__doc__
    return command(f"schedules {name} 3fa8", name=name)(id_argument(json_option(change)))


for each in (
    add,
    show,
    fire,
    _changing("pause", PauseSchedule),
    _changing("resume", ResumeSchedule),
    _changing("cancel", CancelSchedule),
):
    cast(click.Group, schedules).add_command(each)
