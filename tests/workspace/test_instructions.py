import os

import pytest

from narya.permissions.locations import workspace_root
from narya.workspace.instructions import read_instructions
from tests.workspace.support import narya_home, policy_for, write


def instructions(directory, **settings):
    policy = policy_for(directory, **settings)
    return read_instructions(directory, narya_home(), policy, policy.environment)


def test_the_users_come_first_and_then_each_from_the_root_down(project):
    files = [narya_home().path / "AGENTS.md", project / "AGENTS.md", project / "a/b/CLAUDE.md"]
    for file in (*files, project / "CLAUDE.md", project.parent / "AGENTS.md", project / "a/b/c/AGENTS.md"):
        write(file, str(file))
    assert instructions(project / "a/b") == [(file, str(file)) for file in files]


def test_only_the_first_of_the_users_files_counts(project):
    for name in (".claude/CLAUDE.md", ".agents/AGENTS.md", "narya-home/AGENTS.md"):
        file = write(project.parent / name, name)
        assert instructions(project) == [(file, name)]


def test_outside_a_repository_only_the_directory_counts(scratch):
    write(scratch / "a/AGENTS.md")
    file = write(scratch / "a/b/AGENTS.md", "\ufeffone\r\ntwo")
    assert instructions(scratch / "a/b") == [(file, "one\ntwo")]
    assert workspace_root(scratch / "a/b") == scratch / "a/b"


def test_a_worktree_is_a_workspace_of_its_own(project):
    write(project / "tree/.git", "gitdir: ../.git/worktrees/tree")
    write(project / "tree/sub/a")
    (project / "link").symlink_to("tree/sub")
    assert workspace_root(project / "link") == project / "tree"


def test_a_link_within_the_workspace_is_followed(project):
    write(project / "docs/rules.md")
    (project / "AGENTS.md").symlink_to("docs/rules.md")
    assert instructions(project) == [(project / "AGENTS.md", "text\n")]


@pytest.mark.parametrize("target", ["../notes", "../.ssh/key", ".git/config", "a.pem", "kube"])
def test_a_link_brings_nothing_private_or_from_outside(project, target):
    write(project / target, "made up")
    (project / "AGENTS.md").symlink_to(target)
    environment = {"KUBECONFIG": str(project / "kube")}
    [(_, text)] = instructions(project, name="unrestricted", deny=("read(*.pem)",), environment=environment)
    assert text.startswith("[This file was not read: it is a link")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (os.mkfifo, "a FIFO"),
        (os.mkdir, "directory"),
        (lambda path: path.symlink_to("gone"), "No such file"),
        (lambda path: write(path, b"\0"), "not text"),
        (lambda path: write(path, "a" * (2**20 + 1)), "1 MiB"),
    ],
)
def test_a_file_that_cannot_be_used_is_a_notice(project, make, cause):
    make(project / "AGENTS.md")
    [(_, text)] = instructions(project)
    assert cause in text
    assert "\n" not in text
