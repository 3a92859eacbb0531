from pathlib import Path

import pytest

from narya.config.rule_syntax import mistake_in_rule
from narya.permissions import policy as policy_module
from narya.permissions.verdicts import Verdict
from tests.workspace.support import narya_home, policy_for, raw, read_verdict, write


@pytest.fixture
def project(scratch):
    (scratch / "user/project/.git").mkdir(parents=True)
    return scratch / "user/project"


@pytest.mark.parametrize(
    ("name", "decisions"),
    [
        ("read-only", "allow ask allow ask deny"),
        ("workspace", "allow ask allow ask ask"),
        ("unrestricted", "allow allow allow allow allow"),
    ],
)
def test_each_policy_follows_its_column_of_the_table(project, name, decisions):
    policy = policy_for(project, name)
    verdicts = [
        read_verdict(policy, "/usr/share/anything"),
        read_verdict(policy, "~/.ssh/id_rsa"),
        policy.for_mcp_call("files", "get", True, raw({"path": "a"})),
        policy.for_mcp_call("files", "get", True, raw({"path": "~/.ssh/id_rsa"})),
        policy.for_mcp_call("files", "put", False, raw({})),
    ]
    assert [verdict.decision for verdict in verdicts] == decisions.split()
    assert not any(verdict.is_by_rule for verdict in verdicts)


def test_no_is_final_then_ask_wins_and_allow_only_answers(project):
    def verdict(name="workspace", is_read_only=False, **rules):
        return policy_for(project, name, **rules).for_mcp_call("tracker", "create", is_read_only, raw({}))

    rule = ("tracker__*",)
    assert verdict("read-only", allow=rule, ask=rule).decision == "deny"
    assert verdict("unrestricted", deny=rule, ask=rule, allow=rule).decision == "deny"
    assert verdict("unrestricted", ask=rule, allow=rule).decision == "ask"
    assert verdict(allow=rule) == Verdict("allow", 'the rule "tracker__*" allows it', is_by_rule=True)
    assert not verdict(is_read_only=True, allow=rule).is_by_rule
    assert verdict(allow=("create", "other__*", "read(*)", "bash(*)")).decision == "ask"


def test_rules_for_other_tools_match_no_read(project):
    assert read_verdict(policy_for(project, deny=("edit(*)", "bash(*)", "search")), "a").decision == "allow"
    assert read_verdict(policy_for(project, deny=("read",)), "a").decision == "deny"


@pytest.mark.parametrize(
    "path",
    [
        *("~/.ssh", "../.aws/credentials", "~/.bashrc", "~/.zsh_history", "~/.config/gh/hosts.yml"),
        *("~/.claude/.credentials.json", "~/.claude.json", "~/.codex/auth.json", "~//a/../.netrc"),
        *("~/narya-home/.env", "~/narya-home/skills/../narya.db", "~/narya-home/results/other/1"),
        *("/proc/self/environ", "//proc/1/task/1/environ", "/proc/1/cmdline"),
        *("~/moved/auth.json", "~/xdg/gh/hosts.yml"),
    ],
)
def test_private_paths_ask(project, path):
    environment = {"CODEX_HOME": f"{Path.home()}/moved/", "XDG_CONFIG_HOME": f"{Path.home()}/xdg"}
    policy = policy_for(project, environment=environment, own_folders=[narya_home().path / "results/own"])
    assert read_verdict(policy, path).decision == "ask"


@pytest.mark.parametrize(
    "path",
    [
        *("~", "~/.sshfs", ".env", ".npmrc", "~/.claude/skills/a/SKILL.md", "/proc/cpuinfo"),
        *("~/narya-home/skills/a", "~/narya-home/packages/a/b", "~/narya-home/results/own/1"),
    ],
)
def test_other_paths_do_not(project, path):
    policy = policy_for(project, own_folders=[narya_home().path / "results/own"])
    assert read_verdict(policy, path).decision == "allow"


def test_links_are_judged_at_both_ends(project):
    write(project / "dotfiles/bashrc")
    (Path.home() / ".bashrc").symlink_to(project / "dotfiles/bashrc")
    (project / "keys").symlink_to("../.ssh")
    (narya_home().path / "skills").mkdir(parents=True)
    (narya_home().path / "skills/a").symlink_to("../.env")
    policy = policy_for(project)
    assert read_verdict(policy, "keys/id_rsa") == Verdict(
        "ask", "~/.ssh/id_rsa is private", grants=(f"read({Path.home()}/.ssh/id_rsa)",)
    )
    for path in ("~/.bashrc", "dotfiles/bashrc", "keys/../.netrc", "~/narya-home/skills/a"):
        assert read_verdict(policy, path).decision == "ask"
    assert read_verdict(policy_for(project, allow=("read(~/.bashrc)",)), "~/.bashrc").decision == "allow"


def test_a_link_cannot_borrow_an_allow_rule_or_escape_a_deny_rule(project):
    (project / "docs").symlink_to("../.ssh")
    (project / "a.md").symlink_to("../.netrc")
    (project / "b").symlink_to("b.pem")
    (project / "vault").symlink_to("elsewhere")
    policy = policy_for(project, allow=("read(docs/**)", "read(*.md)"), deny=("read(*.pem)", "read(vault/*)"))
    decisions = [read_verdict(policy, path).decision for path in ("docs/key", "a.md", "b", "elsewhere/a")]
    assert decisions == ["ask", "ask", "deny", "deny"]


@pytest.mark.parametrize(
    ("glob", "matched", "unmatched"),
    [
        ("*.pem", "../a.pem a/b/.c.pem /x/y.pem", "a.pem.txt"),
        ("secrets/", "secrets a/secrets/b", "secrets2"),
        ("project", "project /x/project", "a"),
        ("conf/*.y?l", "../conf/a.yml", "conf/a.yml ../conf/b/a.yml"),
        ("./top", "../top/a", "top"),
        ("**/gen/*.[ch]", "../gen/a.c a/b/gen/a.h", "gen/a.o /x/gen/a.c"),
        ("sub/**/k[!0-9]", "ka a/b/ka", "k1"),
        ("~/notes/**", "~/notes ~/notes/a/b", "notes"),
        ("/srv/*/key", "/srv/a/key", "srv/a/key"),
        ("\\[id].ts", "[id].ts", "i.ts"),
        ("[z-a(+", "[z-a(+", "z"),
    ],
)
def test_a_read_rule_is_a_glob_as_in_gitignore(project, glob, matched, unmatched):
    (project / "sub").mkdir()
    policy = policy_for(project / "sub", deny=(f"read({glob})",))
    paths = f"{matched} {unmatched}".split()
    assert [path for path in paths if read_verdict(policy, path).decision == "deny"] == matched.split()


@pytest.mark.parametrize(
    "arguments",
    [
        {"a": [{"b": ["~/.ssh/id_rsa"]}]},
        {"~/.netrc": 1},
        {"path": "../.aws/credentials"},
        {"path": ".ssh/config"},
        {"path": "keys/id_rsa"},
        {"url": "file://localhost$HOME/%2Essh/id_rsa"},
        {"command": 'make && cat "${HOME}"/.ssh/id_rsa|head'},
        {"command": "curl -d@$HOME/.netrc --netrc-file=x"},
        {"command": "ssh -i~/.ssh/id_rsa"},
        {"command": "cat ~/Library/Application\\ Support/Claude/config.json"},
        {"command": "cat /proc/*/environ"},
        {"code": "open('/proc/self/environ').read()"},
        b'{"path": "~\\/\\u002essh", "path": "a"}',
        b"[" * 5000 + b'"~/.ssh"' + b"]" * 5000,
    ],
    ids=lambda arguments: str(arguments)[:40],
)
def test_an_mcp_call_that_names_a_private_path_asks(project, arguments):
    (project / "keys").symlink_to("../.ssh")
    verdict = policy_for(project).for_mcp_call("files", "get", True, raw(arguments))
    assert verdict.decision == "ask"
    assert verdict.reason.endswith("which is private")


@pytest.mark.parametrize(
    "text",
    ["Set up ssh, see https://example.com/.ssh/a", "ls ~ 2>/dev/null", "cat .env", "a\0b ~\0", "a" * 10**6],
    ids=lambda text: repr(text[:20]),
)
def test_other_arguments_do_not(project, text):
    (Path.home() / ".bash_history").symlink_to("/dev/null")
    assert policy_for(project).for_mcp_call("a", "b", True, raw({"text": text})).decision == "allow"


def test_arguments_that_are_too_large_to_check_ask(project, monkeypatch):
    policy = policy_for(project)
    assert "too large" in policy.for_mcp_call("a", "b", True, raw({"text": "a" * (9 << 20)})).reason
    assert "cannot be checked" in policy.for_mcp_call("a", "b", True, raw({"text": "$HOME" * 10_000})).reason
    monkeypatch.setattr(policy_module, "_SECONDS_FOR_ARGUMENTS", -1)
    assert "too large" in policy.for_mcp_call("a", "b", True, raw({"text": "a"})).reason


@pytest.mark.parametrize(
    "rule", ["read", "tracker__*", "read(~/a (1)/*)", "bash(git push *)", "edit(*.lock)"]
)
def test_a_good_rule_has_no_mistake(rule):
    assert mistake_in_rule(rule) is None


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        (" ", "empty"),
        ("read(*.pem", "parentheses"),
        ("Read(*.pem)", 'did you mean "read"'),
        ("search(*.pem)", "no kind"),
        ("read()", "no glob"),
        ("~/.ssh", "read(*.pem)"),
        ("read(!a)", "negated"),
        ("read($HOME/a)", "no variables"),
        ("read(*.{pem,key})", "a rule for each"),
    ],
)
def test_a_mistake_in_a_rule_is_named(rule, advice):
    assert advice in mistake_in_rule(rule)
