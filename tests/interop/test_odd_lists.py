"""Nothing in a server's lists makes the official TypeScript client reject one."""

import json
import os
import subprocess
from pathlib import Path
from random import Random

import pytest

from narya.toolservers.protocol.output_schemas import usable_output_schema
from tests.gateway.odd_lists import UNCOMPILABLE, odd_server, with_property
from tests.interop.reference import NODE, NODE_MODULES
from tests.interop.test_official_clients import with_typescript
from tests.support import background_host

KEYWORDS = """
    type enum const required properties patternProperties additionalProperties propertyNames dependencies
    items additionalItems prefixItems contains uniqueItems minItems minimum exclusiveMaximum multipleOf
    allOf anyOf oneOf not if then else $ref $defs definitions $id id $anchor $schema $async $comment
    $dynamicRef pattern format formatMaximum nullable discriminator default examples contentSchema
    a constructor __proto__
""".split()  # noqa: SIM905
VALUES = [None, True, False, 0, -1.5, [], {}, "", "a", "string", "null", "date", ["a"], ["string", "null"]]
VALUES += ["#", "#/", "#a", "#/$defs/a", "#/properties/a", "#/not", "#/anyOf/0", "#/default", "constructor"]
PIECES = [
    *"a1-^$.*+?()[]{}|,/\\ é😀",
    *r"(?: (?= (?<! (?<n> [^ {2} {1,} {,2} {3,1} \d \b \B \- \. \1 \u0041".split(),  # noqa: SIM905
]


def not_compiled(schemas):
    command = [NODE, Path(__file__).with_name("compile.cjs")]
    environment = {**os.environ, "NODE_PATH": str(NODE_MODULES)}
    return json.loads(subprocess.check_output(command, input=json.dumps(schemas).encode(), env=environment))


@pytest.mark.parametrize("front", ["stdio", "http"])
def test_odd_lists_are_accepted_alone_and_merged(home, scratch, front):
    lists = ["listPrompts", "listResources", "listResourceTemplates"]
    servers = {kind: odd_server(scratch, kind) for kind in ("string", "number")}
    with background_host(home, servers):
        for server, calls in (("string", ["own_id"]), (None, ["string__own_id", "number__own_id"])):
            tools, results = with_typescript(front, home, server, [(name, {}) for name in calls], lists)
            assert len(tools) > len(calls) * len(UNCOMPILABLE)
            assert [len(items) for page in results[:3] for items in page.values()] == [len(calls)] * 3
            assert all("structuredContent" in result for result in results[3:])


def test_every_random_schema_that_is_kept_compiles():
    random = Random(0)

    def value(depth):
        kind = random.random()
        if kind < 0.5 or not depth:
            return random.choice(VALUES)
        return (
            [schema(depth - 1)]
            if kind < 0.6
            else {"a": schema(depth - 1)}
            if kind < 0.8
            else schema(depth - 1)
        )

    def schema(depth):
        return {keyword: value(depth) for keyword in random.sample(KEYWORDS, random.randint(1, 3))}

    schemas = [schema(2) for _ in range(40_000)]
    for _ in range(40_000):
        pattern = "".join(random.choices(PIECES, k=random.randint(1, 6)))
        schemas.append(with_property({"type": "string", "pattern": pattern}))
    kept = list(filter(None, map(usable_output_schema, schemas)))
    assert len(kept) > 5000
    assert not_compiled(kept) == []


def test_the_largest_schemas_that_are_kept_compile():
    def chain(length):
        links = {str(index): {"items": {"$ref": f"#/$defs/{index + 1}"}} for index in range(length)}
        return {"$defs": links | {str(length): {}}, "items": {"$ref": "#/$defs/0"}}

    def nested(depth, width=1):
        return {"oneOf": [*[{"type": "string"}] * (width - 1), nested(depth - 1, width)]} if depth else {}

    def wide(width):
        return {"properties": {str(index): {"type": "string"} for index in range(width)}}

    sizes = (10, 30, 60, 90, 200, 495, 5000)
    schemas = [shape(size) for size in sizes for shape in (chain, wide, lambda size: {"not": wide(size)})]
    schemas += [nested(depth, width) for depth in (1, 2, 10, 90) for width in (1, 5, 45, 245, 495, 2000)]
    kept = list(filter(None, map(usable_output_schema, schemas)))
    assert len(kept) > 10
    assert [message for message, _ in not_compiled(kept)] == []
