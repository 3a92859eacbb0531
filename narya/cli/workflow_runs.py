"""What `narya workflows` and the chat's `/workflows` share: inputs as they are typed, and runs by id."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from narya._util.text import one_line
from narya.cli.client import QuietClient
from narya.errors import NaryaError, Problem, invalid_request
from narya.model.common import JsonObject
from narya.operations.workflows import ListWorkflowRuns, ListWorkflows

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def read_inputs(client: QuietClient, directory: str, name: str, pairs: Iterable[str]) -> JsonObject:
    """Each `key=value`, as its parameter's type. The host refuses what does not convert."""
    named = (each for each in client.every(ListWorkflows(directory=directory)) if each["name"] == name)
    types = {each["name"]: each.get("type") for workflow in named for each in workflow["inputs"]}
    inputs = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not (key and equals) or key in inputs:
            raise invalid_request(
                {"inputs": f'expected KEY=VALUE, once for each key, not "{one_line(pair, 100)}"'}
            )
        inputs[key] = _converted(text, types.get(key))
    return JsonObject(inputs)


def _converted(text: str, kind: str | None) -> Any:
    if kind == "boolean":
        return _BOOLEANS.get(text.lower(), text)
    try:
        return text if kind in (None, "string") else json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def usage_of(workflow: Mapping[str, Any]) -> str:
    return " ".join(
        f"{each['name']}=" if each["required"] else f"[{each['name']}=]" for each in workflow["inputs"]
    )


def find_run(client: QuietClient, start: str) -> str:
    """The id of the one run that starts so."""
    found = client.get(ListWorkflowRuns(id_prefix=start.lower()[:100], limit=2))["items"] if start else []
    if len(found) != 1:
        some = "Several runs' ids start" if found else "No run's id starts"
        problem = Problem.INVALID_REQUEST if found else Problem.UNKNOWN_RUN
        raise NaryaError(problem, f'{some} with "{one_line(start, 100)}". See: narya workflows runs')
    return str(found[0]["id"])
