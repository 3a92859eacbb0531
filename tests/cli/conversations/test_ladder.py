import pytest

from narya.errors import NaryaError
from tests.workspace.support import write


@pytest.fixture
def project(shell):
    folder = shell.directory / ".claude"
    write(folder / "commands/review.md", "---\nargument-hint: [file]\n---\nReview $1. !`touch ran`\n")
    write(folder / "commands/bad.md", b"\xff")
    write(folder / "agents/critic.md", "---\ndescription: Finds\x1b[2J faults\ntools: Read\n---\nBe blunt.")
    return shell.directory


def test_trusting_a_repository_shows_what_comes_into_force(shell, project):
    listed = shell("ladder")
    assert "withheld" in listed.stdout
    assert f"withheld (3).\nTo use them, run: narya trust {project}" in listed.stderr
    trusted = shell("trust", ".")
    rows = [line.split()[:4] for line in trusted.stdout.splitlines()[2:]]
    assert [(name, kind, state) for name, kind, _, state in rows] == [
        ("bad", "command", "broken"),
        ("review", "command", "active"),
        ("critic", "agent", "active"),
    ]
    assert "bad.md: it is not UTF-8" in trusted.stderr
    assert "\x1b" not in trusted.stdout
    assert str(project) in shell("trust").stdout
    assert shell("ladder", "expand", "/review", "a.py").stdout == "Review a.py. !`touch ran`\n"
    assert not (project / "ran").exists()
    assert shell("agents", "show", "critic").stdout.endswith("\n\nBe blunt.\n")
    shell("trust", "--revoke")
    assert "not trusted" in shell("ladder", "expand", "review", code=1).stderr
    states = {each["name"]: each["state"] for each in shell.json("agents")}
    assert (states["critic"], states["code"]) == ("withheld", "active")


def test_every_operation_passes_the_same_gate(client, project):
    directory = str(project)
    assert [each.user_invocable for each in client.all_ladder_entries(directory=directory)] == [False, False]
    critic = client.agent("critic", directory)
    assert (critic.state, critic.instructions, critic.tools) == ("withheld", "", [])
    with pytest.raises(NaryaError, match="not trusted"):
        client.expand(directory, "review")
    write(project / ".narya/commands/review.md", "---\nargument-hint: [a] | b\n---\nNear.")
    for _ in range(2):
        assert client.set_trust(directory, True).withheld == 0
    entries = client.all_ladder_entries(directory=directory, limit=1)
    assert [(each.state, each.argument_hint, each.user_invocable) for each in entries] == [
        ("broken", None, False),
        ("active", "[a] | b", True),
        ("shadowed", None, False),
    ]
    records = [each.data for each in client.records(type="trust").items]
    assert [each for each in records if each["directory"] == directory] == [
        {"directory": directory, "trusted": True}
    ]
