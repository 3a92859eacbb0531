"""Lists that the TypeScript SDK rejects as a server gives them."""

from tests.toolservers.scripted import scripted, tool


def with_property(schema, **more):
    return {"type": "object", "properties": {"a": schema}, **more}


UNCOMPILABLE = [
    *map(with_property, ({"$ref": to} for to in ("#/$defs/gone", "other.json", "#a", "#/properties/a", 1))),
    *map(with_property, ({"pattern": it} for it in ("(", r"\-", r"a\Z", "(?P<n>a)", "(?i)a", "a{", "a++"))),
    *map(with_property, ({"pattern": it} for it in (r"[\w-a]", "(?=a)*", "]", "[z-a]", None))),
    with_property({"type": "str"}),
    with_property({"type": "string", "required": True}),
    with_property({"type": "number", "exclusiveMinimum": True}),
    with_property({"type": "number", "maximum": float("nan")}),
    with_property({"enum": []}),
    with_property({"nullable": True}),
    with_property({"id": "a", "type": "string"}),
    with_property({"type": "array", "items": None}),
    with_property({"anyOf": {}}),
    with_property({"type": "string", "formatMinimum": "1"}),
    with_property({"type": "string", "$async": True}),
    with_property(None),
    with_property({"$id": "a", "type": "string"}, unknown={"$id": "a"}),
    {"type": "object", "patternProperties": {"(": {"type": "string"}}},
    {"type": "object", "properties": {"\ud800": {"type": "string"}}},
    {"type": "object", "required": None},
]
SOUND = with_property(
    {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}], "default": None},
    required=["a"],
    additionalProperties=False,
) | {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {
        "Node": {
            "properties": {
                "id": {"type": "string", "pattern": r"^(?!\.)([A-Za-z0-9_'+\-\.]*)@(?:\w{2,}|\d+?)$"},
                "children": {"type": "array", "items": {"$ref": "#/$defs/Node"}},
            }
        }
    },
}
ODD = {
    "title": None,
    "description": None,
    "_meta": [],
    "icons": [None, {"src": None}, {"src": "i", "sizes": "48x48", "theme": "blue", "mimeType": None}],
}
MENDED = {"icons": [{"src": "i"}]}
ANNOTATIONS = {"audience": ["user", "robot"], "priority": 2, "lastModified": "2025-02-30T00:00:00Z"}


def odd_server(folder, kind):
    """Its tool `own_id` has the `$id` of every other such server's, and gives a value of this `kind`."""
    own = {"$id": "https://example.com/result", "$schema": "https://example.com/dialect"}
    tools = [tool(f"t{index}", outputSchema=schema) for index, schema in enumerate(UNCOMPILABLE)]
    tools += [
        tool("sound", outputSchema=SOUND),
        tool(
            "own_id", outputSchema={"type": "object", "properties": {"a": {"type": kind}, "b": True}, **own}
        ),
        tool("odd", execution={"taskSupport": None}, annotations={"title": 1}, **ODD),
    ]
    arguments = [None, {"description": "d"}, {"name": "a", "description": None, "required": "yes"}]
    resource = {"name": None, "mimeType": None, "annotations": ANNOTATIONS, **ODD}
    lists = {
        "tools/list": {"tools": tools},
        "prompts/list": {"prompts": [None, {"name": "p", "arguments": arguments, **ODD}]},
        "resources/list": {"resources": [{"name": "no uri"}, {"uri": "x:r", "size": "1", **resource}]},
        "resources/templates/list": {"resourceTemplates": [{"uriTemplate": "x:{r}", **resource}]},
    }
    replies = {method: page | {"nextCursor": None, "_meta": None} for method, page in lists.items()}
    replies["tools/call"] = {"content": [], "structuredContent": {"a": {"string": "a", "number": 1}[kind]}}
    capabilities = {"tools": {}, "prompts": {}, "resources": {}}
    return scripted(folder, capabilities=capabilities, replies=replies, info={"version": 1, **ODD})
