"""A tool's parameters in a short notation that a model can write a call from."""

from collections.abc import Mapping
from typing import Any

from attrs import frozen

from narya._util.text import one_line, printable, shorten
from narya.wire.codec import encode
from narya.wire.protocol import as_object

_CUT = "…"
_WORD_LENGTH = 200


@frozen
class Detail:
    """How much of a tool to show."""

    description: int
    note: int
    depth: int
    choices: int


def parameter_lines(schema: Mapping[str, Any], detail: Detail) -> list[str]:
    """`name?: type - note` for each parameter, the required ones first."""
    return _Writer(schema, detail).fields(schema, detail.depth, " - {}")


class _Writer:
    def __init__(self, root: Mapping[str, Any], detail: Detail) -> None:
        self._root = root
        self._detail = detail
        # References can describe an endless or an enormous shape in a few bytes.
        self._shapes_left = 200

    def fields(self, schema: Mapping[str, Any], depth: int, note_form: str) -> list[str]:
        properties = as_object(schema.get("properties"))
        required = dict.fromkeys(name for name in _list(schema.get("required")) if isinstance(name, str))
        lines: list[str] = []
        for name in required | properties:
            if self._shapes_left <= 0:
                return [*lines, _CUT]
            field = self._resolve(properties.get(name))
            line = f"{one_line(name, _WORD_LENGTH)}{'' if name in required else '?'}: "
            line += self._shape(field, depth)
            if field.get("default") is not None:
                line += f" = {_literal(field['default'])}"
            if self._detail.note and isinstance(note := field.get("description"), str) and note:
                line += note_form.format(one_line(note, self._detail.note))
            lines.append(line)
        return lines

    def _resolve(self, value: Any) -> dict[str, Any]:
        schema = as_object(value)
        reference = schema.get("$ref")
        if not isinstance(reference, str) or not reference.startswith("#"):
            return schema
        target = dict(self._root)
        for step in reference.split("/", 10)[1:]:
            target = as_object(target.get(step.replace("~1", "/").replace("~0", "~")))
        return target | schema

    def _shape(self, schema: Mapping[str, Any], depth: int) -> str:
        self._shapes_left -= 1
        if self._shapes_left < 0 or depth < 0:
            return _CUT
        if "const" in schema:
            return _literal(schema["const"])
        if values := _list(schema.get("enum")):
            return self._either([_literal(value) for value in values[: self._detail.choices + 1]])
        for keyword, joint in (("anyOf", " | "), ("oneOf", " | "), ("allOf", " & ")):
            if (branches := _list(schema.get(keyword))) and "properties" not in schema:
                shown = branches[: self._detail.choices + 1]
                return self._either([self._shape(self._resolve(one), depth) for one in shown], joint)
        implied = "object" if "properties" in schema else "any"
        types = _list(schema.get("type"))[:7] or [schema.get("type", implied)]
        return self._either([self._typed(schema, name, depth) for name in types])

    def _typed(self, schema: Mapping[str, Any], name: Any, depth: int) -> str:
        if name == "array" and schema.get("items"):
            return f"[{self._shape(self._resolve(schema['items']), depth)}]"
        if name == "object" and schema.get("properties"):
            return "{" + (", ".join(self.fields(schema, depth - 1, " ({})")) if depth else _CUT) + "}"
        if name == "object" and (values := as_object(schema.get("additionalProperties"))):
            return "{*: " + self._shape(self._resolve(values), depth - 1) + "}"
        return one_line(name, _WORD_LENGTH) if isinstance(name, str) else "any"

    def _either(self, choices: list[str], joint: str = " | ") -> str:
        most = self._detail.choices
        return joint.join(choices[:most] + [_CUT] * (len(choices) > most))


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _literal(value: Any) -> str:
    return shorten(printable(encode(value).decode(errors="replace")), _WORD_LENGTH)
