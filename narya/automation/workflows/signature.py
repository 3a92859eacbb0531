"""A workflow's inputs, read from its source. Nothing of it runs."""

import ast
from collections.abc import Mapping
from typing import Any

from attrs import evolve

from narya._util.text import one_line, suggestion, well_formed
from narya.errors import NaryaError, Problem, invalid_request
from narya.ladder.entries import Entry
from narya.model import InputType, Workflow, WorkflowInput

_TYPES: dict[str, InputType] = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}
_MOST_FIELDS = 20


def describe(entry: Entry) -> Workflow:
    shown = Workflow(
        name=entry.name,
        description=entry.description,
        origin=entry.origin,
        path=entry.path,
        state=entry.state,
        problem=entry.problem,
    )
    try:
        return evolve(shown, inputs=_signature(entry)[0]) if entry.state == "active" else shown
    except NaryaError as error:
        return evolve(shown, state="broken", problem=error.message)


def check_inputs(entry: Entry, inputs: Mapping[str, Any]) -> None:
    """Raises NRY-1003, or NRY-1038 for a mistake in the file."""
    parameters, takes_any = _signature(entry)
    known = {each.name: each for each in parameters}
    wrong = {each.name: "it is required" for each in parameters if each.required and each.name not in inputs}
    for name, value in inputs.items():
        if len(wrong) >= _MOST_FIELDS:
            break
        if name in known and not _fits(value, known[name]):
            wrong[name] = f"expected a value of the type {known[name].type}"
        elif name not in known and not takes_any:
            wrong[one_line(name, 100)] = f"the workflow has no such input{suggestion(name, known)}"
    if wrong:
        raise invalid_request({f"inputs.{name}": cause for name, cause in wrong.items()})


def _fits(value: object, wanted: WorkflowInput) -> bool:
    given = _TYPES.get(type(value).__name__)
    is_number = (given, wanted.type) == ("integer", "number")
    return wanted.type in (None, given) or is_number or (value is None and wanted.nullable)


def _signature(entry: Entry) -> tuple[list[WorkflowInput], bool]:
    """The parameters after `flow`, and whether there is one for any others."""
    try:
        body = ast.parse(entry.body).body
    except SyntaxError as error:
        raise _unusable(entry, error.lineno, f"SyntaxError: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise _unusable(entry, 1, "it is nested too deeply") from None
    runs = [each for each in body if isinstance(each, ast.AsyncFunctionDef) and each.name == "run"]
    if not runs or not (ordered := [*runs[-1].args.posonlyargs, *runs[-1].args.args]):
        raise _unusable(entry, runs[-1].lineno if runs else 1, "expected `async def run(flow, ...)`")
    given = runs[-1].args
    defaults = [*[None] * (len(ordered) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    return list(map(_input, ordered + given.kwonlyargs, defaults))[1:], given.kwarg is not None


def _input(parameter: ast.arg, default: ast.expr | None) -> WorkflowInput:
    names = _names(parameter.annotation) if parameter.annotation else {_type_of(default)}
    nullable = "NoneType" in names or _type_of(default) == "NoneType"
    names.discard("NoneType")
    kind = _TYPES.get(names.pop()) if len(names) == 1 else None
    return WorkflowInput(name=parameter.arg, type=kind, required=default is None, nullable=nullable)


def _names(annotation: ast.expr) -> set[str]:
    """Of the types in a union."""
    names, left = set[str](), [annotation]
    while left:
        match left.pop():
            case ast.BinOp(left=one, right=other):
                left += [one, other]
            case ast.Subscript(value=ast.Name(id=name)) | ast.Name(id=name):
                names.add(name)
            case other:
                names.add("NoneType" if _type_of(other) == "NoneType" else "")
    return names


def _type_of(value: ast.expr | None) -> str:
    try:
        return type(ast.literal_eval(value)).__name__ if value else ""
    except (ValueError, TypeError, RecursionError):
        return ""


def _unusable(entry: Entry, line: int | None, cause: str) -> NaryaError:
    return NaryaError(Problem.ENTRY_UNUSABLE, well_formed(f"{entry.path}, line {line or 1}: {cause}"))
