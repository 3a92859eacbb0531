import os
import shutil
from pathlib import Path

import pytest

from narya.workspace.git import Git, GitError
from tests.workspace.repositories import git, name_programs, new_repository, write, write_program

FILES = {"a.txt": "a\n", "b.md": "b\n", "c.py": "c\n"}


@pytest.fixture
def repository(scratch):
    return new_repository(scratch / "repository", FILES)


async def run(directory, *arguments, environment=None, **options):
    return await Git(environment or {}, None).run(str(directory), *arguments, **options)


@pytest.mark.parametrize("is_named", [False, True])
async def test_no_program_that_the_repository_names_is_run(repository, scratch, is_named):
    name_programs(repository, trace := scratch / "trace")
    place = (
        (scratch, f"--git-dir={repository}/.git", f"--work-tree={repository}") if is_named else [repository]
    )
    write(repository, dict.fromkeys(FILES, "new\n"))
    await run(*place, "update-index", "--", *(str(repository / name) for name in FILES))
    assert await run(*place, "cat-file", "blob", ":a.txt") == b"new\n"
    await run(*place, "read-tree", "--reset", "-u", "HEAD")
    await run(*place, "branch", "other")
    assert (repository / "b.md").read_text() == "b\n"
    assert not trace.exists()
    git(repository, "hash-object", "a.txt")
    assert trace.exists()


async def test_the_users_own_config_is_read_but_its_filters_are_not_run(repository, scratch):
    program = write_program(scratch / "program", scratch / "trace")
    write(scratch, {".gitconfig": f'[filter "lfs"]\nclean = {program}\n', ".config/git/ignore": "*.log\n"})
    write(repository, {".gitattributes": "* filter=lfs\n", "x.log": ""})
    environment = {"HOME": str(scratch)}
    await run(repository, "hash-object", "a.txt", environment=environment)
    assert await run(repository, "check-ignore", "x.log", environment=environment) == b"x.log\n"
    assert not (scratch / "trace").exists()


async def test_a_partial_clone_fetches_nothing(repository, scratch):
    program = write_program(scratch / "program", scratch / "trace")
    settings = {
        "remote.o.url": f"ext::{program}",
        "remote.o.promisor": "true",
        "protocol.ext.allow": "always",
    }
    for key, value in settings.items():
        git(repository, "config", key, value)
    with pytest.raises(GitError):
        await run(repository, "cat-file", "blob", "1" * 40)
    assert not (scratch / "trace").exists()


@pytest.mark.parametrize("command", ["status", "add", "diff", "log", "commit", "fetch", "some-alias"])
async def test_a_command_that_could_run_a_program_is_refused(repository, command):
    with pytest.raises(ValueError, match=command):
        await run(repository, "-c", "a.b=c", command)


async def test_the_clients_variables_do_not_redirect_it(repository, scratch):
    write_program(scratch / "bin" / "git", scratch / "trace")
    environment = dict.fromkeys(("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "PATH"), str(scratch / "bin"))
    assert await run(repository, "ls-files", environment=environment) == b"a.txt\nb.md\nc.py\n"


async def test_the_program_is_never_taken_from_the_workspace(repository, scratch, monkeypatch):
    write_program(repository / "bin" / "git", scratch / "trace")
    (repository / "sub").mkdir()
    real = Path(shutil.which("git")).parent
    monkeypatch.chdir(repository)
    monkeypatch.setenv("PATH", f"{repository}/bin:bin:{real}")
    assert await run(repository / "sub", "rev-parse", "--show-prefix") == b"sub/\n"
    monkeypatch.setenv("PATH", f"{repository}/bin")
    with pytest.raises(GitError, match="not on the host's PATH"):
        await run(repository, "ls-files")


async def test_failures_name_their_cause(repository, scratch):
    with pytest.raises(GitError, match="not a git repository"):
        await run(scratch, "ls-files")
    with pytest.raises(GitError, match="No such file"):
        await run(scratch / "missing", "ls-files")
    with pytest.raises(GitError, match="more than 5 bytes"):
        await run(repository, "ls-files", most_bytes=5)
    os.mkfifo(repository / ".gitignore")
    with pytest.raises(GitError, match="did not finish"):
        await run(repository, "ls-files", "--others", "--exclude-standard", seconds=0.2)
