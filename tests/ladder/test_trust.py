import os
import shutil

import pytest
import trio

from narya.errors import NaryaError
from tests.ladder.loaded import bodies, link, own, states
from tests.sessions.support import git, make_repository
from tests.workspace.support import write


async def is_trusted(ladders, directory):
    return (await ladders.load(str(directory))).is_trusted


async def test_a_cloned_repository_grants_nothing_and_shadows_nothing_until_it_is_trusted(
    start_ladders, project, user
):
    ladders = start_ladders()
    for path in ("skills/fix/SKILL.md", "commands/review.md", "agents/explore.md", "workflows/ship.py"):
        write(project / ".claude" / path, "---\nallowed-tools: Bash\n---\n!`touch ran`")
    write(project / ".narya/agents/plan.md", b"\xff")
    write(user / ".claude/commands/review.md", "Mine.")
    for _ in range(2):
        ladder = await ladders.load(str(project))
        withheld = [each for each in ladder.entries if each.origin.startswith("repository")]
        assert ladder.withheld == 5
        assert [(each.state, each.fields, each.body) for each in withheld] == [("withheld", {}, "")] * 5
        assert await bodies(ladders, project) == {"review": "Mine."}
        assert {ladder.active("agent")[name].origin for name in ("explore", "plan")} == {"built-in"}
        assert f"narya trust {project}" in ladder.refusal("fix", "skill").message
        await ladders.set_trust(str(project / ".claude"), True)
        for each in (ladders, start_ladders()):
            assert (await bodies(each, project))["review"] == "!`touch ran`"
        await ladders.set_trust(str(project), False)


async def test_trust_that_is_revoked_during_a_scan_is_gone_from_its_result(ladders, project, monkeypatch):
    write(project / ".claude/commands/review.md")
    await ladders.set_trust(str(project), True)
    scandir, revoked = os.scandir, []

    def revoke_first(path):
        if not revoked:
            revoked.append(True)
            trio.from_thread.run(ladders.set_trust, str(project), False)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", revoke_first)
    assert await states(ladders, project / ".claude") == [("review", "withheld")]


async def test_worktrees_and_links_share_trust_and_nested_repositories_do_not(ladders, scratch):
    main = make_repository(write(scratch / "main/file").parent)
    git(main, "worktree", "add", "-q", str(scratch / "tree"))
    link(scratch / "alias", main)
    nested = make_repository(write(main / "nested/file").parent)
    git(main, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(nested), "module")
    await ladders.set_trust(str(scratch / "tree"), True)
    assert list(await ladders.trusted()) == [str(main)]
    found = [await is_trusted(ladders, scratch / name) for name in ("tree", "alias", nested, main / "module")]
    assert found == [True, True, False, False]


async def test_a_folder_cannot_borrow_trust_by_claiming_to_be_a_worktree(ladders, scratch):
    main = make_repository(write(scratch / "main/file").parent)
    git(main, "worktree", "add", "-q", str(scratch / "tree"))
    await ladders.set_trust(str(main), True)
    write(scratch / "a/.git", f"gitdir: {main}/.git\n")
    write(scratch / "b/.git", f"gitdir: {main}/.git/worktrees/tree\n")
    link(scratch / "c/.git", scratch / "tree/.git")
    link(scratch / "d/.git", main / ".git")
    write(scratch / "e/.git/commondir", f"{main}/.git\n")
    write(scratch / "f/.git", "gitdir: \0")
    for folder in (scratch / "g", main / "worktrees/h"):
        write(folder / ".git", "gitdir: .\n")
        write(folder / "gitdir", f"{folder}/.git\n")
        write(folder / "commondir", f"{main}/.git\n")
    for name in (*"abcdefg", "main/worktrees/h"):
        assert not await is_trusted(ladders, scratch / name), name


async def test_a_home_that_is_a_repository_keeps_its_entries_and_lends_no_trust(ladders, user):
    (user / ".git").mkdir()
    write(user / ".claude/commands/mine.md")
    write(user / "downloads/kit/.claude/commands/theirs.md")
    assert await states(ladders, user) == [("mine", "active")]
    await ladders.set_trust(str(user), True)
    assert [each.origin for each in own(await ladders.load(str(user)))] == ["user"]
    assert await states(ladders, user / "downloads/kit") == [("mine", "active"), ("theirs", "withheld")]


async def test_an_untrusted_link_shows_nothing_from_outside(ladders, project, scratch):
    outside = write(scratch / "outside/commands/secret-name.md", "secret words")
    link(project / ".claude/commands/file.md", outside)
    link(project / ".claude/skills/one/SKILL.md", outside)
    link(project / ".claude/agents", outside.parent)
    link(project / ".agents", outside.parent.parent)
    ladder = await ladders.load(str(project))
    assert "secret" not in repr(own(ladder))
    assert [each.problem for each in own(ladder)] == ["it is a link that leads out of the repository"] * 4
    await ladders.set_trust(str(project), True)
    assert (await bodies(ladders, project))["one"] == "secret words"


@pytest.mark.parametrize("trusted", [False, True])
async def test_no_link_brings_in_a_private_file(ladders, project, user, home, trusted):
    files = [user / ".ssh/id_test", home / "config.toml", project / ".git/config"]
    for number, file in enumerate(files):
        link(project / f".claude/commands/{number}.md", write(file, "secret words"))
    link(project / ".claude/agents", user / ".ssh")
    os.link(files[0], project / ".claude/commands/hard.md")
    await ladders.set_trust(str(project), trusted)
    entries = own(await ladders.load(str(project)))
    assert "secret" not in repr(entries)
    assert [bool(each.problem) for each in entries] == [True] * 5


async def test_links_work_in_the_parts_of_naryas_home_that_are_not_private(ladders, home):
    tree = home / "worktrees/one"
    for folder in (tree / ".claude", home):
        link(folder / "commands" / f"{folder.name.strip('.')}.md", write(folder / "commands/text.txt"))
    await ladders.set_trust(str(tree), True)
    assert await states(ladders, tree) == [("claude", "active"), ("home", "active")]


async def test_the_users_own_link_into_an_untrusted_repository_counts(ladders, project, user):
    link(user / ".claude/skills/pdf", write(project / ".claude/skills/pdf/SKILL.md").parent)
    assert await states(ladders, project) == [("pdf", "withheld"), ("pdf", "active")]


async def test_a_folder_that_is_gone_can_lose_its_trust_and_cannot_gain_it(ladders, project):
    nested = write(project / "nested/.git/HEAD").parent.parent
    for folder in (project, nested):
        await ladders.set_trust(str(folder), True)
    shutil.rmtree(nested)
    await ladders.set_trust(str(nested), False)
    with pytest.raises(NaryaError, match="a folder that exists"):
        await ladders.set_trust(str(nested), True)
    assert list(await ladders.trusted()) == [str(project)]
