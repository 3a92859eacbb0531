import pytest

from narya.permissions.command_policy import CommandRequest, judge_command
from tests.workspace.support import policy_for, write


@pytest.fixture
def judge(scratch):
    project = write(scratch / "user/project/.env").parent
    (project / "sub").mkdir()

    def judge(command, *flags, has_sandbox=True, **options):
        request = CommandRequest(command, **dict.fromkeys(flags, True))
        return judge_command(policy_for(project, **options), request, has_sandbox=has_sandbox)

    return judge


@pytest.fixture
def decide(judge):
    return lambda *args, **options: judge(*args, **options).verdict.decision


@pytest.mark.parametrize(
    ("name", "decisions"),
    [
        ("read-only", "allow deny deny deny allow"),
        ("workspace", "allow ask ask ask allow"),
        ("unrestricted", "allow allow allow allow allow"),
    ],
)
def test_each_policy_follows_its_column_of_the_table(decide, name, decisions):
    assert [
        decide("make", name=name),
        decide("make", "network", name=name),
        decide("make", "unsandboxed", name=name),
        decide("make", name=name, has_sandbox=False),
        decide("ls && pwd", name=name, has_sandbox=False),
    ] == decisions.split()


@pytest.mark.parametrize("name", ["workspace", "unrestricted"])
@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("git fetch && git clean -fd", "deny"),
        ("echo $(git clean -fd)", "deny"),
        ("git push; git clean -fd", "deny"),
        ("git push", "ask"),
        ("git $VERB -fd", "ask"),
        ("if then (", "ask"),
        ("cat .env", "deny"),
        ("git fetch && echo $HOME", "allow"),
    ],
)
def test_any_denied_part_denies_and_what_cannot_be_checked_asks(decide, name, command, decision):
    rules = {"deny": ("bash(git clean *)", "read(.env)"), "ask": ("bash(git push *)",), "allow": ("bash(*)",)}
    assert decide(command, name=name, **rules) == decision


def test_a_bash_rule_never_lifts_the_sandbox(decide):
    rules = {"allow": ("bash(*)", "bash", "*")}
    assert [decide("make", flag, **rules) for flag in ("network", "unsandboxed")] == ["ask", "ask"]
    assert decide("make", has_sandbox=False, **rules) == "allow"
    assert decide("if then (", has_sandbox=False, **rules) == "ask"


@pytest.mark.parametrize(
    ("command", "flag", "decision"),
    [
        ("git commit -m x", "unsandboxed", "allow"),
        ("git commit -m x", "network", "allow"),
        ("git commit -m x 2>&1 | tail -1", "unsandboxed", "allow"),
        ("git commit -m x && touch a", "unsandboxed", "ask"),
        ("git commit -m x && cat ~/.ssh/id_rsa", "unsandboxed", "ask"),
        ("cd sub && git commit -m x", "unsandboxed", "ask"),
        ("cd sub && npm install", "network", "allow"),
        ("npm install", "unsandboxed", "ask"),
        ("ls", "unsandboxed", "ask"),
    ],
)
def test_a_chain_leaves_the_sandbox_only_if_each_part_is_allowed_or_harmless(decide, command, flag, decision):
    assert decide(command, flag, allow=("unsandboxed(git commit *)", "network(npm install *)")) == decision


def test_a_rule_about_the_network_holds_however_a_command_gets_it(decide):
    rules = {"deny": ("network(curl *)",)}
    assert decide("curl x", **rules) == "allow"
    assert (
        decide("curl x", "unsandboxed", **rules)
        == decide("curl x", settings={"network": True}, **rules)
        == "deny"
    )


def test_the_configs_network_is_not_for_the_read_only_policy(judge):
    settings = {"network": True}
    assert judge("make", settings=settings).has_network
    assert judge("make", "network", settings=settings).verdict.decision == "allow"
    assert not judge("make", name="read-only", settings=settings).has_network


@pytest.mark.parametrize(
    ("folder", "decision"),
    [("{}", "allow"), ("{}/", "allow"), (".", "allow"), ("{}/sub", "ask"), ("sub/..", "ask"), ("-", "ask")],
)
def test_a_cd_to_the_sessions_own_directory_needs_no_rule(decide, scratch, folder, decision):
    command = f"cd {folder.format(scratch / 'user/project')} && git commit -m x"
    assert decide(command, "unsandboxed", allow=("unsandboxed(git commit *)",)) == decision


@pytest.fixture
def planted(scratch):
    """A PATH that begins in the project, which has a `git` and a `checks` of its own."""
    for name in ("user/project/bin/git", "user/project/bin/checks", "system/git", "system/gh", "system/make"):
        write(scratch / name).chmod(0o755)
    return {"PATH": f"{scratch}/user/project/bin:{scratch}/system"}


@pytest.mark.parametrize("flags", [["unsandboxed"], []])
def test_no_rule_or_grant_covers_a_program_that_hides_another(judge, planted, flags):
    def verdict(command, *globs):
        rules = tuple(f"unsandboxed({glob})" for glob in globs)
        return judge(command, *flags, has_sandbox=bool(flags), environment=planted, allow=rules).verdict

    for asked in (verdict("git commit", "git commit *"), verdict("git commit")):
        assert (asked.decision, asked.grants, "bin/git" in asked.reason) == ("ask", (), True)
    for command, glob in (("checks", "checks *"), ("bin/git commit", "bin/git *"), ("git commit", "*")):
        assert verdict(command, glob).decision == "allow"


def test_writable_folders_go_last_in_path_unless_the_command_runs_the_projects_programs(judge, planted):
    commands = ("gh pr list", "checks", "bin/git status", "make test")
    paths = [judge(command, "unsandboxed", environment=planted).search_path for command in commands]
    assert paths == [":".join(planted["PATH"].split(":")[::-1]), None, None, None]
    assert judge("gh pr list", environment=planted).search_path is None
