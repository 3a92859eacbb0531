"""Following a workflow's run from a command: the result on stdout, and the steps on stderr."""

import json
import sys
from collections.abc import Mapping
from typing import Any

import click

from narya._util.text import count, one_line
from narya.cli.amounts import usage_in_words
from narya.cli.client import CommandClient
from narya.cli.following import TurnWatcher
from narya.cli.output import note, print_body, say
from narya.cli.session_ids import short
from narya.cli.turn_view import TurnView
from narya.errors import NoHostError
from narya.operations.workflows import GetWorkflowRun
from narya.wire.codec import encode

COLOURS = {"completed": "green", "failed": "red", "running": "cyan", "queued": "cyan"}


class _StepsView(TurnView):
    def show(self, kind: str, data: Mapping[str, Any]) -> None:
        if kind == "workflow.step-started":
            self.note(f"started    {data['kind']}: {one_line(data['title'], 60)}", "dim")
        elif kind == "workflow.step-finished":
            cause = f"\n  {data['error']}" if "error" in data else ""
            line = f"{data['status']:<10} {data['kind']}: {one_line(data['title'], 60)}{cause}"
            self.note(line, COLOURS.get(data["status"], "yellow"))
        else:
            super().show(kind, data)


class RunFollower:
    """Make it before the run is started or resumed, so that it misses no event and no Ctrl-C."""

    def __init__(self, client: CommandClient, terminal: int | None, *, as_json: bool) -> None:
        self._client, self._as_json = client, as_json
        self._watcher = TurnWatcher(client, terminal, _StepsView(shows_answer=False))

    def follow(self, run_id: str) -> None:
        """The command exits unless the run completes."""
        to_go_on = f"To go on: narya workflows resume {short(run_id)}"
        try:
            run = self._client.get(GetWorkflowRun(run_id))
            self._watcher.watch(run["sessionId"], run["turnId"])
            run = self._client.get(GetWorkflowRun(run_id))
        except NoHostError:
            raise NoHostError(f"The host went away during the run. {to_go_on}") from None
        if self._as_json:
            print_body(encode(run))
        else:
            print_result(run)
        if "error" in run:
            note(f"narya: {run['error']['message']}", "red")
        note(f"run {short(run_id)}: {count(run['steps'], 'step')}, {usage_in_words(run['usage'])}", "dim")
        if run["status"] != "completed":
            more = " --rerun" if "rerun" in run.get("error", {}).get("message", "") else ""
            note(to_go_on + (", with a higher limit" if run["status"] == "limited" else more), "dim")
            sys.exit(self._watcher.failure_code)


def print_result(run: Mapping[str, Any]) -> None:
    if (result := run.get("result")) is not None:
        text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, indent=2)
        (say if sys.stdout.isatty() else click.echo)(text.removesuffix("\n"))
