from narya.testing import Call, Reply
from tests.sessions.support import calling, git, make_repository


def test_a_diff_is_a_patch_and_undo_lists_the_files_before_it_touches_them(shell, model):
    model.script += [calling("write", path="new.txt", content="one\x1b[2J\r\n"), "Done."]
    session, made = shell.json("run", "Write")["sessionId"][:8], shell.directory / "new.txt"
    assert "+one\x1b[2J" in shell("sessions", "diff", session).stdout
    with shell.at_terminal("sessions", "diff", session) as terminal:
        assert "+one\\x1b[2J\\r" in terminal.ends()
    refused = shell("sessions", "undo", session, piped="y\n", code=1)
    assert ("delete  new.txt" in refused.stdout, "--yes" in refused.stderr, made.exists()) == (
        True,
        True,
        True,
    )
    with shell.at_terminal("sessions", "undo", session) as terminal:
        terminal.wait_for("Undo?")
        terminal.type("y\n")
        redo = terminal.ends().split("narya ")[-1].split()
    assert not made.exists()
    shell(*redo, "--yes")
    assert made.read_bytes() == b"one\x1b[2J\r\n"


def test_undo_says_what_it_could_not_put_back_and_fails_if_that_is_all(shell, model):
    for name in ("one", "two"):
        (shell.directory / name / "node_modules").mkdir(parents=True)
    model.script += [calling("bash", command="rmdir one/node_modules; touch new"), "Done."]
    model.script += [calling("bash", command="rmdir two/node_modules"), "Done."]
    session = shell.json("run", "--policy", "unrestricted", "One")["sessionId"]
    shell("run", "-c", "Two")
    nothing = shell("sessions", "undo", session, "--yes", code=1)
    assert "Nothing was put back. No way to restore two/node_modules." in nothing.stderr
    assert "take that back" not in nothing.stdout
    partly = shell("sessions", "undo", session, "--yes")
    assert "Put back 1 file." in partly.stdout
    assert "Not put back as it was: one/node_modules." in partly.stderr


def test_a_worktrees_changes_are_applied(shell, model):
    make_repository(shell.directory)
    model.script += [calling("write", path="new.txt", content="one\n"), "Done."]
    apply = shell("run", "--worktree", "Write").stderr.split("narya ")[-1].split()
    assert git(shell.directory, "status", "-s") == ""
    assert "create  new.txt" in shell(*apply, "--yes").stdout
    assert git(shell.directory, "status", "-s") == "?? new.txt\n"
    assert "nothing new" in shell(*apply).stdout


def test_the_prompt_shows_the_exact_command_and_takes_a_reason_or_a_grant(shell, model):
    hiding = Call("bash", {"command": "touch a \x1b[8m\u200b\rls\nAllow", "unsandboxed": True})
    plain = Reply(calls=[Call("bash", {"command": "git init -q", "unsandboxed": True})])
    model.script += [Reply(calls=[hiding]), plain, plain, "Done."]
    with shell.at_terminal("run", "Hi") as terminal:
        terminal.wait_for("Allow it?")
        assert "│ touch a \\x1b[8m\\u200b\\rls\n│ Allow\n" in terminal.shown
        terminal.type("no, keep it plain\n")
        terminal.wait_for("Allow it?", times=2)
        terminal.type("d\n")
        terminal.ends()
    assert 'said: "keep it plain"' in model.requests[-1].messages[2].text
    [grant] = shell.json("permissions", "grants")
    assert "unsandboxed(git init -q)" in shell("permissions", "grants").stdout
    shell("permissions", "revoke", grant["id"][:4])
    assert shell.json("permissions", "grants") == []
