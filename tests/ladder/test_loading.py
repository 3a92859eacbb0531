import os

import pytest

from narya.ladder import disk, scanning
from narya.ladder.sources import PackageSource
from tests.ladder.loaded import bodies, link, own, states
from tests.workspace.support import write


async def test_the_nearest_origin_wins_a_name(ladders, project, user, home):
    folders = [project / "deep/.narya", project / ".narya", project / "deep/.claude", project / ".agents"]
    folders += [project / ".claude", home, user / ".agents", user / ".claude"]
    files = [write(folder / "agents/code.md", str(folder)) for folder in folders]
    await ladders.set_trust(str(project), True)
    ladder = await ladders.load(str(project / "deep"))
    assert [(each.origin, each.state) for each in ladder.entries if each.name == "code"] == [
        ("repository", "active"),
        ("repository", "shadowed"),
        *[("repository-shared", "shadowed")] * 3,
        *[("user", "shadowed")] * 3,
        ("built-in", "shadowed"),
    ]
    for file, folder in zip(files, folders, strict=True):
        assert await bodies(ladders, project / "deep") == {"code": str(folder)}
        file.unlink()
    assert (await ladders.load(str(project))).active("agent")["code"].origin == "built-in"


async def test_entries_are_named_as_claude_code_names_them(ladders, project, user):
    for path, text in {
        "commands/frontend/component.md": "# Make one\nNow.",
        "commands/README.md": "Not a command.",
        "commands/notes.txt": "Not a command.",
        "agents/team/file.md": "---\nname: Code Reviewer\ndescription: 'A\x1b[31m\n  b\u202e'\n---\n",
        "agents/team/plain.md": "First\nparagraph.\n\nSecond.",
        "skills/pdf/SKILL.md": "---\nname: other\n---\nPDFs.",
        "skills/pdf/examples/SKILL.md": "Part of the skill.",
        "skills/group/lower/skill.md": "Lower.",
        "workflows/ship.py": '#!/bin/python\n"""Ship it.\n\nMore."""\nraise SystemExit',
    }.items():
        write(user / ".claude" / path, text)
    ladder = await ladders.load(str(project))
    assert [(each.kind, each.name, each.description) for each in own(ladder)] == [
        ("agent", "Code-Reviewer", "A b\\u202e"),
        ("command", "frontend:component", "Make one"),
        ("skill", "lower", "Lower."),
        ("skill", "pdf", "PDFs."),
        ("agent", "plain", "First paragraph."),
        ("workflow", "ship", "Ship it."),
    ]
    assert ladder.typed("pdf").variables == {"CLAUDE_SKILL_DIR": f"{user}/.claude/skills/pdf"}
    assert ladder.active("workflow")["ship"].body.endswith("raise SystemExit")


async def test_what_is_reached_twice_counts_once_by_its_own_name(ladders, project, user):
    write(user / ".agents/skills/pdf/SKILL.md")
    link(user / ".claude/skills/pdf", "../../.agents/skills/pdf")
    write(user / ".claude/commands/commit.md")
    link(user / ".claude/commands/c.md", "commit.md")
    link(user / ".claude/commands/again", ".")
    assert await states(ladders, project) == [("commit", "active"), ("pdf", "active")]


async def test_a_slash_means_the_nearest_and_then_the_skill(ladders, project, user, scratch):
    for name in ("both", "near"):
        write(user / f".claude/skills/{name}/SKILL.md")
    write(user / ".agents/commands/both.md")
    write(project / ".claude/commands/near.md")
    write(user / ".claude/skills/hidden/SKILL.md", "---\nuser-invocable: false\n---\nText.")
    for path in ("a/commands/shared.md", "a/commands/only.md", "a/commands/both.md", "b/commands/shared.md"):
        write(scratch / path)
    ladders.packages = [PackageSource(name=name, root=str(scratch / name)) for name in "ab"]
    await ladders.set_trust(str(project), True)
    ladder = await ladders.load(str(project))
    assert (ladder.typed("both").kind, ladder.typed("near").kind) == ("skill", "command")
    assert (ladder.typed("only").name, ladder.typed("b:shared").name) == ("a:only", "b:shared")
    assert ladder.typed("shared") is ladder.typed("hidden") is None
    assert "only for the model" in ladder.refusal("hidden", "skill").message
    assert 'did you mean "near"' in ladder.refusal("naer", "command").message


async def test_a_package_names_its_files_and_cannot_lead_outside_its_root(ladders, project, scratch):
    for path in ("kit/extra/one.md", "kit/extra/unnamed.md", "kit/solo/SKILL.md", "outside.md"):
        write(scratch / path)
    link(scratch / "kit/agents/linked.md", scratch / "outside.md")
    assert await states(ladders, project) == []
    named = {"commands": ["./extra/one.md", "../outside.md"], "skills": ["solo"]}
    ladders.packages = [PackageSource(name="kit", root=str(scratch / "kit"), variables={"A": "b"}, **named)]
    assert dict(await states(ladders, project)) == {
        "kit:linked": "broken",
        "kit:one": "active",
        "kit:outside": "broken",
        "kit:solo": "active",
    }
    assert (await ladders.load(str(project))).typed("one").variables == {"A": "b"}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: write(path, "x" * (disk.FILE_BYTES + 1)), "over the limit of 1 MiB"),
        (os.mkfifo, "a FIFO"),
        (lambda path: link(path, path.name), "a link that loops"),
        (lambda path: link(path, "nothing"), "leads nowhere"),
        (lambda path: link(path, "/dev/zero"), "a device"),
        (lambda path: write(path, ""), "empty"),
        (lambda path: write(path, b"a\0b"), "not text"),
        (lambda path: write(path, b"caf\xe9"), "not UTF-8 text, at byte 3"),
        (lambda path: write(path, "---\ntools: Read\nText"), "no closing ---"),
    ],
)
async def test_a_broken_file_has_its_cause_and_harms_no_other(ladders, project, user, make, cause):
    make(write(user / ".claude/commands/good.md").with_name("bad.md"))
    bad, good = own(await ladders.load(str(project)))
    assert (bad.name, bad.state, good.state) == ("bad", "broken", "active")
    assert cause in bad.problem


async def test_only_a_broken_agent_keeps_a_farther_entry_from_its_name(ladders, project, user):
    for kind in ("agents", "commands"):
        write(user / f".agents/{kind}/review.md", "---\ntools: Read\n")
        write(user / f".claude/{kind}/review.md")
    ladder = await ladders.load(str(project))
    assert [each.state for each in own(ladder)] == ["broken", "shadowed", "broken", "active"]
    assert "no closing ---" in ladder.refusal("review", "agent").message


@pytest.mark.parametrize(
    ("module", "limit"), [(disk, "FOLDER_NAMES"), (scanning, "_MOST_PATHS"), (scanning, "_MOST_BYTES")]
)
async def test_a_repository_past_a_limit_does_not_crowd_out_the_users_entries(
    ladders, project, user, monkeypatch, module, limit
):
    monkeypatch.setattr(module, limit, 30)
    for number in range(40):
        write(project / f".claude/commands/{number}.md")
    write(user / ".claude/commands/mine.md")
    await ladders.set_trust(str(project), True)
    ladder = await ladders.load(str(project))
    assert "limit of" in ladder.find("commands", "command").problem
    assert ladder.typed("mine")
