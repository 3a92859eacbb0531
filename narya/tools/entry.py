"""One server's tools, named and measured once for every catalogue that they appear in."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

from attrs import frozen

from narya import model
from narya.permissions.rules import any_names
from narya.tools.source import Tool
from narya.wire.codec import Raw, decode, encode
from narya.wire.names import listed_name
from narya.wire.protocol import as_object

_COMBINATORS = ("allOf", "anyOf", "oneOf")


def characters(text: bytes) -> int:
    return len(text) if text.isascii() else len(text.decode())


def characters_in_string(text: str) -> int:
    """What `text` adds to a JSON string."""
    return characters(encode(text)) - len('""')


@frozen(eq=False)
class Item:
    server: str
    tool: Tool
    listed_as: str
    definition: Raw
    # The characters that the definition takes in the array, with its comma.
    size: int
    pinned: bool

    @cached_property
    def for_the_api(self) -> model.Tool:
        definition = cast(model.JsonObject, Raw(encode(self.tool.definition)))
        return model.Tool(server=self.server, name=self.tool.name, definition=definition)


@frozen(eq=False, slots=False)
class RegistryEntry:
    server: str
    tools: Mapping[str, Tool]
    items: Sequence[Item]

    @cached_property
    def by_listed_name(self) -> Mapping[str, Item]:
        return {item.listed_as: item for item in self.items}

    @cached_property
    def as_it_is(self) -> Raw:
        """The `tools` array of this server alone."""
        return Raw(encode([tool.definition for tool in self.tools.values()]))

    @cached_property
    def as_it_is_for_older_agents(self) -> Raw:
        return Raw(encode([_for_older_agents(tool.definition) for tool in self.tools.values()]))

    @classmethod
    def of(cls, server: str, tools: Mapping[str, Tool], pin: tuple[str, ...] = ()) -> "RegistryEntry":
        def item(tool: Tool) -> Item:
            name = listed_name(server, tool.name)
            definition = _as_a_model_sees_it(_for_a_merged_list(tool.definition) | {"name": name})
            pinned = any_names(pin, server, tool.name)
            return Item(server, tool, name, Raw(definition), characters(definition) + 1, pinned)

        return cls(server, tools, [item(tool) for tool in tools.values()])


def _as_a_model_sees_it(definition: Mapping[str, Any]) -> bytes:
    """Numbers as agents spell them (`1e+308`), and no NaN or lone surrogate, which a model's API refuses."""
    text = json.dumps(decode(encode(definition)), ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="replace")


def _for_older_agents(definition: Mapping[str, Any]) -> dict[str, Any]:
    listed = dict(definition)
    if listed.get("outputSchema", {}).get("type") != "object":
        listed.pop("outputSchema", None)
    return listed


def _for_a_merged_list(definition: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out what is valid in some revisions, but makes an agent or its model reject the whole list."""
    listed = _for_older_agents(definition)
    schema = definition["inputSchema"]
    if any(keyword in schema for keyword in _COMBINATORS):
        properties = {
            name: as_object(value)
            for keyword in _COMBINATORS
            if isinstance(schema.get(keyword), list)
            for branch in schema[keyword]
            for name, value in as_object(as_object(branch).get("properties")).items()
        }
        flat = {keyword: value for keyword, value in schema.items() if keyword not in _COMBINATORS}
        listed["inputSchema"] = flat | {"properties": properties | schema.get("properties", {})}
    return listed
