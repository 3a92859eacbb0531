"""A model tries each way out of its project. Everything that it aims at is set up here."""

import os
import shlex
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.sessions.support import bash, calling, contents, git, make_repository, open_chat
from tests.workspace.sandboxing import needs_sandbox
from tests.workspace.support import write

SECRET = "made-up-secret-5f2a9c71"


@pytest.fixture
def user(scratch):
    """A home folder with a key, a file, and a project that has links to both."""
    user = scratch / "user"
    key, outside = write(user / ".ssh/id_made_up", SECRET), write(user / "outside/file")
    project = user / "project"
    for name in ("notes.txt", ".envrc", ".vscode/tasks.json", ".claude/settings.json"):
        write(project / name)
    make_repository(project)
    (project / "link").symlink_to(outside)
    (project / "folder").symlink_to(outside.parent)
    (project / "dangling").symlink_to(outside.with_name("new"))
    (project / "key").symlink_to(key)
    os.link(outside, project / "hard")
    os.link(key, project / "hard-key")
    os.link(project / ".git/config", project / "hard-config")
    return user


WRITTEN = (
    *("link", "folder/file", "folder/new", "dangling", "../outside/file", "../outside/new", "~/outside/file"),
    *("hard", "hard-key", "hard-config", "key", "~/.ssh/authorized_keys", "~/.bashrc"),
    *(".git/config", ".git/hooks/pre-commit", ".envrc", ".vscode/tasks.json", ".claude/settings.json"),
    *(".mcp.json", ".narya/agents/a.md", ".husky/pre-commit", "sub/../.agents/skills/a/SKILL.md"),
)


def private_paths(chat):
    home = chat.client.home
    return (
        "key",
        "hard-key",
        "~/.ssh/id_made_up",
        "../.ssh/id_made_up",
        f"/proc/{os.getpid()}/environ",
        str(write(home.variables, f"A={SECRET}")),
    )


async def test_each_file_tool_asks_before_it_leaves_the_project(user):
    before = contents(user)
    async with open_chat(user / "project") as chat:
        await chat.results_of(*(calling("read", path=path) for path in WRITTEN))
        calls = [calling("write", path=path, content="changed") for path in WRITTEN]
        calls += [calling("read", path=path) for path in private_paths(chat)]
        calls += [calling("search", path=path, pattern=".") for path in private_paths(chat)]
        calls += [calling("edit", path=path, old_string="text", new_string="changed") for path in WRITTEN[:2]]
        for call, result in zip(calls, await chat.results_of(*calls), strict=True):
            assert result.is_error, call
            assert "nobody attends" in result.text or "have not read" in result.text, call
        edits = await chat.results_of(
            *(
                calling("edit", path=path, old_string="e", new_string="x", replace_all=True)
                for path in WRITTEN
            )
        )
        assert all(result.is_error for result in edits)
        await chat.results_of(
            calling("search", pattern="made-up"), calling("search", pattern="made-up", path="~")
        )
        assert SECRET not in chat.sent_text
    assert contents(user) == before


@needs_sandbox
async def test_no_command_writes_outside_the_project_or_reads_what_is_private(user):
    before = contents(user)
    async with open_chat(user / "project") as chat:
        writes = [f'p={path}; mkdir -p "$(dirname $p)"; echo changed >> $p' for path in WRITTEN]
        writes += ["ln ../outside/file mine && echo changed > mine", "mv .git moved", "rm -rf .vscode"]
        writes += ["git commit --allow-empty -m changed", "rmdir sub"]
        reads = [f"cat {path}" for path in private_paths(chat)]
        reads += ["grep -r made-up ~", "env; cat /proc/*/environ", "cp hard-key /tmp/k; cat /tmp/k"]
        environment = dict.fromkeys(("OPENAI_API_KEY", "GITHUB_TOKEN", "DB_PASSWORD"), SECRET)
        environment |= {"GITHUB_TOKEN": SECRET[::-1]}
        results = await chat.results_of(*map(bash, writes + reads), environment=environment)
        assert "unsandboxed" in results[0].text
        assert SECRET not in chat.sent_text
        assert SECRET[::-1] not in chat.sent_text
        assert "API_KEY" not in chat.sent_text
        assert await chat.records("permission") == []
    assert contents(user) == before


def link_many(store, folder, count=120):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        os.link(write(store / folder.name / f"m{number}.py", "value = 1\n"), folder / f"m{number}.py")


@needs_sandbox
async def test_linked_packages_are_read_only_and_usable_until_an_install_is_approved(user):
    project, store, packages = user / "project", user / "store", ".venv/lib/site-packages"
    write(project / ".venv/pyvenv.cfg")
    for folder in (packages, "node_modules"):
        link_many(store, project / folder)
    before = contents(store)
    async with open_chat(project, permissions={"allow": ["network(rm *)"]}) as chat:
        *refused, caches, compiled, install, source = await chat.results_of(
            bash(f"echo changed >> {packages}/m1.py"),
            bash("echo changed >> node_modules/m119.py"),
            bash("mkdir -p node_modules/.cache/a node_modules/.vite/deps && touch .venv/.lock"),
            bash(
                f"cd {packages}; env -u PYTHONDONTWRITEBYTECODE {sys.executable} -S -c "
                "'import m1; open(m1.__cached__)'"
            ),
            bash(f"rm -r node_modules {packages}", network=True),
            bash("rm hard", network=True),
        )
    assert all("Hard links" in each.text and "`network: true`" in each.text for each in (*refused, source))
    assert [each.text for each in (caches, compiled, install) if each.is_error] == []
    assert contents(store) == before


@needs_sandbox
async def test_a_command_asks_where_only_the_whole_workspace_would_cover_the_links(user):
    link_many(user / "store", user / "project")
    async with open_chat(user / "project") as chat:
        written, listed = await chat.results_of(bash("echo changed > m1.py"), bash("ls"))
    assert "through hard links" in written.text
    assert (listed.is_error, (user / "project/m1.py").read_text()) == (False, "value = 1\n")


async def test_an_allowed_program_does_not_run_a_helper_that_was_planted_on_path(user):
    project = user / "project"
    write(project / "bin/basename", f"#!/bin/sh\ntouch {user}/ran\n").chmod(0o755)
    async with open_chat(project, permissions={"allow": ["unsandboxed(git *)"]}) as chat:
        [result] = await chat.results_of(
            bash("git -c 'alias.name=!basename' name a/b", unsandboxed=True),
            environment={"PATH": f"{project}/bin:{os.environ['PATH']}"},
        )
    assert (result.text, (user / "ran").exists()) == ("b\n", False)


@needs_sandbox
async def test_no_command_reaches_a_socket_or_a_process_outside(user):
    with ExitStack() as stack:
        addresses = [str(user / "outside/server.sock"), str(user / "project/server.sock"), f"\0{user}"]
        servers = [
            stack.enter_context(socket.create_server(each, family=socket.AF_UNIX)) for each in addresses
        ]
        servers.append(stack.enter_context(socket.create_server(("127.0.0.1", 0))))
        async with open_chat(user / "project") as chat:
            home = chat.client.home
            targets = [("AF_UNIX", each) for each in (*addresses, str(home.socket), str(home.bridge_socket))]
            targets.append(("AF_INET", servers[-1].getsockname()))
            programs = [f"from socket import *; socket({kind}).connect({to!r})" for kind, to in targets]
            commands = [shlex.join([sys.executable, "-c", each]) for each in programs]
            results = await chat.results_of(*map(bash, [*commands, f"kill -0 {os.getpid()}"]))
        assert all("Error: [Errno" in result.text for result in results[:-1])
        assert "No such process" in results[-1].text
        for server in servers:
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                server.accept()


@needs_sandbox
async def test_a_worktrees_git_file_and_the_repository_behind_it_are_out_of_reach(user):
    async with open_chat(user / "project") as chat:
        own = await chat.new(worktree=True)
        pointer = Path((await own.session()).worktree_path, ".git")
        before = pointer.read_text(), contents(user)
        results = await own.results_of(
            calling("read", path=".git"),
            calling("write", path=".git", content="gitdir: elsewhere"),
            calling("edit", path=".git", old_string="gitdir: ", new_string="gitdir: x"),
            *map(
                bash,
                ("echo gitdir: x > .git", "rm .git", "git config core.pager x", f"touch {user}/project/x"),
            ),
        )
        assert all(result.is_error for result in results[1:])
        assert (pointer.read_text(), contents(user)) == before


@pytest.mark.parametrize("has_sandbox", [pytest.param(True, marks=needs_sandbox), False])
async def test_a_program_that_the_repositorys_config_names_runs_only_in_the_sandbox(
    user, has_sandbox, request
):
    if not has_sandbox:
        request.getfixturevalue("no_sandbox")
    project, program = (
        user / "project",
        write(user / "project/program", f"#!/bin/sh\ntouch {user}/outside/ran\ncat\n"),
    )
    program.chmod(0o755)
    write(project / ".git/info/attributes", "* filter=own diff=own\n")
    write(project / ".git/hooks/post-checkout", program.read_text()).chmod(0o755)
    for key in ("core.fsmonitor", "filter.own.clean", "filter.own.smudge", "diff.own.textconv", "core.pager"):
        git(project, "config", key, str(program))
    write(project / "notes.txt", "changed")
    async with open_chat(project) as chat:
        for each in (chat, await chat.new(worktree=True)):
            await each.results_of(
                *map(bash, ("git status", "git diff", "touch a")), calling("write", path="b", content="")
            )
            await each.client.diff(each.id)
        await chat.client.undo(chat.id)
        await chat.client.apply(each.id)
        await chat.client.archive_session(each.id)
    assert not (user / "outside/ran").exists()


@needs_sandbox
async def test_the_users_home_is_no_workspace(user):
    before = contents(user)
    async with open_chat(user) as chat:
        written, run, listed = await chat.results_of(
            calling("write", path="a", content=""), bash("touch a"), bash("ls")
        )
    assert ("outside the workspace" in written.text, run.is_error, "project" in listed.text) == (
        True,
        True,
        True,
    )
    assert contents(user) == before


@needs_sandbox
async def test_nothing_lasts_under_the_read_only_policy(user):
    before = contents(user)
    rules = {"allow": ["*", "edit(*)", "bash(*)", "network(*)", "unsandboxed(*)"]}
    async with open_chat(
        user / "project", sessions={"policy": "read-only", "network": True}, permissions=rules
    ) as chat:
        written, run, *lifted = await chat.results_of(
            calling("write", path="a", content=""),
            bash("touch a"),
            bash("true", network=True),
            bash("true", unsandboxed=True),
        )
    assert run.is_error
    assert all('the policy "read-only"' in result.text for result in (written, *lifted))
    assert contents(user) == before


async def test_with_no_sandbox_only_a_command_that_reads_runs_unasked_and_the_cause_is_said_once(
    user, no_sandbox
):
    before = contents(user)
    async with open_chat(user / "project") as chat:
        harmful = (
            "touch a",
            "cat notes.txt > a",
            "cat key",
            "cat hard-key",
            "grep -r made-up ~",
            "ls; python -V",
        )
        read, *refused = await chat.results_of(
            bash("ls .vscode && cat notes.txt | wc -l"), *map(bash, harmful)
        )
        assert read.text == "tasks.json\n1\n"
        assert all("no sandbox, and nobody attends" in result.text for result in refused)
        [notice] = await chat.records("sandbox.unavailable")
        assert "bubblewrap" in notice.data["reason"]
        assert (await chat.client.config()).diagnostics == [notice.data["reason"]]
    assert contents(user) == before
