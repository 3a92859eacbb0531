import json
import random

import pytest

from narya.ladder.front_matter import UnreadableError, split_front_matter
from tests.ladder.loaded import own
from tests.workspace.support import write

CLEAN = "---\nname: review\ndescription: Café review\ntools:\n  - Read\n  - Grep\n---\n\nReview $1.\n"
VARIANTS = {
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "leading blank lines": f"\n \n{CLEAN}",
    "tabs": CLEAN.replace("  -", "\t-").replace(": ", ":\t"),
    "trailing spaces": CLEAN.replace("\n", "  \n"),
    "no final newline": CLEAN.rstrip(),
    "trailing blank lines": f"{CLEAN}\n  \n",
    "colour codes": CLEAN.replace("tools:", "\x1b[31mtools:\x1b[0m"),
    "no space after a colon": CLEAN.replace(": ", ":"),
}


def fields_of(head):
    return split_front_matter(f"---\n{head}\n---\nBody")[0]


@pytest.mark.parametrize("path", ["skills/review/SKILL.md", "commands/review.md", "agents/review.md"])
async def test_a_file_that_was_saved_another_way_gives_the_same_entry(ladders, project, user, path):
    file = write(user / ".claude" / path, CLEAN)
    [clean] = own(await ladders.load(str(project)))
    assert (clean.fields["tools"], clean.body) == (["Read", "Grep"], "Review $1.")
    for name, content in VARIANTS.items():
        write(file, content)
        assert own(await ladders.load(str(project))) == [clean], name
    for content in (CLEAN.encode("cp1252"), CLEAN.encode("utf-16-le"), CLEAN[:40]):
        write(file, content)
        [entry] = own(await ladders.load(str(project)))
        assert (entry.state, entry.body, bool(entry.problem)) == ("broken", "", True)


@pytest.mark.parametrize(
    ("head", "fields"),
    [
        ("argument-hint: [a] | b\ntools: [Read]", {"argument-hint": "[a] | b", "tools": ["Read"]}),
        ("argument-hint: [file]", {"argument-hint": "[file]"}),
        ("description: Use when: asked\nmaxTurns: 3", {"description": "Use when: asked", "maxTurns": 3}),
        ("description: Fix issue #12", {"description": "Fix issue #12"}),
        ('description: "Fast" reviews', {"description": '"Fast" reviews'}),
        ('description: "Say "hi" now"', {"description": 'Say "hi" now'}),
        ("description: No", {"description": "No"}),
        ("description: >-\n  One\n  two\nx: a: b", {"description": "One two", "x": "a: b"}),
        ("description: One\ntwo\n# note\ntools: Read", {"description": "One two", "tools": "Read"}),
        ("tools: *\nhidden: True\nmodel:", {"tools": "*", "hidden": True, "model": None}),
        ("tools: [Read, Grep", {"tools": "[Read, Grep"}),
        ("tools: {write: false}\nx: 'false'", {"tools": {"write": False}, "x": "false"}),
        ("a: &a {b: 1}\nc: {<<: *a}", {"a": {"b": 1}, "c": {"b": 1}}),
        ("a: !!python/object/apply:os.getpid []\nb: 2026-13-45", {"a": [], "b": "2026-13-45"}),
        ("  name: indented\n  x: 1", {"name": "indented", "x": 1}),
        ("", {}),
    ],
)
def test_fields_are_read_as_people_write_them(head, fields):
    assert fields_of(head) == fields


@pytest.mark.parametrize(
    "head",
    [
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30)),
        f"a: &a {'x' * 30_000}\nb: [{'*a, ' * 1000}]",
        "a: " + "[" * 500 + "]" * 500,
        "a: b\n" * 20_000,
    ],
    ids=["nested aliases", "aliases of a long text", "nesting", "length"],
)
def test_front_matter_past_a_limit_is_refused(head):
    with pytest.raises(UnreadableError, match="over the limit"):
        fields_of(head)


def test_any_front_matter_gives_plain_values_or_a_cause_and_never_loses_a_restriction():
    pieces = [*"[]{}:,-?#&*!|>'\"%@`\\ \t\n\n\x1b\x85\u2028é😀", ": ", "\n  ", "\n- ", "&a ", "*a", "<<: "]
    pieces += [
        "\nname: ",
        "\ndescription: ",
        "\nargument-hint:",
        "!!binary ",
        '"\\ud800"',
        "9" * 5000,
        "--- x",
    ]
    generator = random.Random(15)
    for _ in range(5000):
        noise = "".join(generator.choices(pieces, k=generator.randrange(12)))
        try:
            fields = fields_of(f"description: x{noise}\ndisallowedTools: Bash")
        except UnreadableError:
            continue
        json.dumps(fields, ensure_ascii=False).encode()
        assert isinstance(fields["description"], str), noise
        assert "disallowedTools" in fields, noise
