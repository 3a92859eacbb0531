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
