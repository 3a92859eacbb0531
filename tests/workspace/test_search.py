import logging
import os
import subprocess

import psutil
import pytest
import trio

from narya.processes.reaper import open_reaper
from narya.workspace import searching
from tests.workspace.support import error_of, judged, policy_for, text_of, tools_for, write


def git(folder, *arguments):
    identity = ("-c", "user.name=a", "-c", "user.email=a@example.com")
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def searches():
    return [child for child in psutil.Process().children() if child.name() == "rg"]


async def test_matches_are_grouped_by_file_in_order(project):
    write(project / "b.py", "no\r\nneedle\r\n")
    write(project / "a/z.py", "needle 1\nno\nNeedle 2")
    write(project / "c.txt", "needle\n".encode("utf-16"))
    write(project / "binary", b"needle\n\0")
    tools = tools_for(project)
    found = await text_of(tools, "search", pattern=r"(?i)needle( \d)?$", path=None)
    assert found == "a/z.py\n1:needle 1\n3:Needle 2\nb.py\n2:needle\nc.txt\n1:needle"
    assert await text_of(tools, "search", pattern="2", path="a") == "a/z.py\n3:Needle 2"
    assert await text_of(tools, "search", pattern="ne", path="b.py") == "b.py\n2:needle"
    assert (await text_of(tools, "search", pattern="--version")).startswith("[No match.")
    assert "binary" in await error_of(tools, "search", pattern="needle", path="binary")


@pytest.mark.parametrize(
    ("glob", "names"),
    [
        ("*.py", "a.py src/b.py src/deep/c.py"),
        ("./src/*.{py,js}", "src/b.py src/d.js"),
        ("src/**/c.*", "src/deep/c.py"),
        ("!*.py", "src/d.js"),
    ],
)
async def test_a_glob_picks_files(project, glob, names):
    for name in ("a.py", "src/b.py", "src/deep/c.py", "src/d.js"):
        write(project / name)
    assert (await text_of(tools_for(project), "search", glob=glob)).split() == names.split()


@pytest.mark.parametrize("arguments", [{}, {"glob": "*"}, {"pattern": "text", "glob": "**"}])
async def test_what_git_ignores_is_left_out(project, arguments):
    git(project, "init")
    write(project.parent / ".gitignore", "*")
    write(project.parent / ".config/git/ignore", "global\n")
    write(project / ".git/info/exclude", "excluded\n.gitignore\n.ignore\n")
    write(project / ".gitignore", "build/\n*.log\n")
    write(project / ".ignore", "kept\n")
    write(project / "sub/.gitignore", "nested\n!kept.log\n")
    kept = [".github/ci.yml", "kept", "sub/kept.log"]
    for name in (*kept, "global", "excluded", "build/a", "a.log", "sub/nested", ".git/text"):
        write(project / name)
    found = await text_of(tools_for(project), "search", **arguments)
    assert found.replace("\n1:text", "").split() == kept


async def test_ignore_files_count_outside_a_repository_and_above_the_path(scratch):
    write(scratch / "plain/.gitignore", "/sub/out\n")
    write(scratch / "plain/sub/out")
    write(scratch / "plain/sub/in")
    assert await text_of(tools_for(scratch / "plain"), "search", path="sub") == "sub/in"


async def test_no_program_that_a_repository_or_the_environment_names_runs(project, scratch):
    program = write(scratch / "program", f"#!/bin/sh\ntouch {scratch}/ran\n")
    program.chmod(0o755)
    git(project, "init")
    git(project, "config", "core.fsmonitor", str(program))
    config = write(scratch / "ripgreprc", f"--pre={program}\n")
    write(project / "a")
    tools = tools_for(project, environment={"RIPGREP_CONFIG_PATH": str(config)})
    assert await text_of(tools, "search", pattern="text") == "a\n1:text"
    assert not (scratch / "ran").exists()


async def test_links_and_fifos_are_passed_over(project, scratch):
    write(scratch / "outside/a")
    (project / "folder").symlink_to(scratch / "outside")
    (project / "file").symlink_to(scratch / "outside/a")
    os.mkfifo(project / "fifo")
    assert (await text_of(tools_for(project), "search", pattern="text")).startswith("[No match.")
    assert "a FIFO" in await error_of(tools_for(project), "search", pattern="text", path="fifo")


async def test_withheld_files_are_counted_whatever_is_in_them(project):
    for name in (".ssh/key", "project/a.pem", "project/b.key", "project/c"):
        write(project.parent / name)
    tools = tools_for(project, deny=("read(*.pem)",), ask=("read(*.key)",))
    note = "[Left out as private, or by the user's rules: 3 files.]"
    assert await text_of(tools, "search", pattern="text", path="~") == f"c\n1:text\n{note}"
    assert await text_of(tools, "search", path="~") == f"c\n{note}"
    assert (await text_of(tools, "search", pattern="absent", path="~")).endswith(note)


async def test_an_approved_search_covers_only_what_was_asked(project):
    write(project.parent / ".ssh/config")
    write(project.parent / ".ssh/a.pem")
    tools = tools_for(project, ask=("read(*.pem)",))
    assert (await judged(tools, "search", {"path": "~/.ssh"})).verdict.decision == "ask"
    shown, note = (await text_of(tools, "search", path="~/.ssh")).split("\n")
    assert shown == f"{project.parent}/.ssh/config"
    assert "1 file" in note


async def test_a_file_that_becomes_a_link_during_a_search_shows_nothing(project, monkeypatch):
    write(project / "a")
    write(project.parent / ".ssh/key", "text that is made up")
    open_texts = searching._open_texts

    def swap(files):
        (project / "a").unlink()
        (project / "a").symlink_to("../.ssh/key")
        return open_texts(files)

    monkeypatch.setattr(searching, "_open_texts", swap)
    assert (await text_of(tools_for(project), "search", pattern="text")).startswith("[No match.")


@pytest.mark.parametrize("arguments", [{}, {"pattern": "x"}, {"pattern": "y"}, {"pattern": "z"}])
async def test_a_result_is_bounded(project, arguments):
    for number in range(200):
        write(project / f"file-{number:03}.txt", "x\n")
    write(project / "file-000.txt", "x\n" + "y\n" * 50_000 + ("z" * 100_000 + "\n") * 9)
    found = await text_of(tools_for(project, most_characters=2000), "search", **arguments)
    assert found.startswith("file-000.txt\n")
    assert "[More follows" in found
    assert 1200 < len(found) <= 2000


async def test_a_catastrophic_pattern_or_glob_is_harmless(project):
    write(project / ("a" * 200), "a" * 10_000 + "!")
    assert "No match" in await text_of(tools_for(project), "search", pattern="^(a+)+$")
    assert "No file" in await text_of(tools_for(project), "search", glob="*a" * 40 + "b")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pattern": "call("}, "unclosed group"),
        ({"pattern": "a(?=b)"}, "look-around"),
        ({"pattern": "a\nb"}, "not allowed"),
        ({"glob": "[a"}, "unclosed character class"),
        ({"path": "sorce"}, 'did you mean "source"'),
    ],
)
async def test_a_mistake_is_explained(project, arguments, cause):
    write(project / "source/a")
    assert cause in await error_of(tools_for(project), "search", **arguments)


@pytest.mark.parametrize("ending", ["cancel", "deadline"])
async def test_a_search_that_hangs_leaves_no_process(project, mock_clock, ending):
    # ripgrep waits for ever to open this.
    os.mkfifo(project / ".gitignore")
    results = []

    async def search(reaper):
        results.append(await text_of(tools_for(project, reaper=reaper), "search", pattern="a"))

    async with open_reaper(logging.getLogger()) as reaper, trio.open_nursery() as nursery:
        nursery.start_soon(search, reaper)
        while not reaper._groups:
            await trio.lowlevel.checkpoint()
        assert searches()
        if ending == "cancel":
            nursery.cancel_scope.cancel()
        else:
            mock_clock.jump(searching.SECONDS)
    assert not searches()
    assert not reaper._groups
    assert ["stopped at its limit" in result for result in results] == [True] * (ending == "deadline")


@pytest.mark.parametrize("name", ["workspace", "unrestricted"])
@pytest.mark.parametrize(
    "glob", ["*.pem", "project", "src", "src/**", "**/b/*", "link/b", "~/.ssh/a", "~", "/", "*"]
)
def test_a_folder_withholds_the_files_that_have_more_objections_than_it(project, name, glob):
    (project / "src").mkdir()
    (project / "link").symlink_to("src")
    names = [
        "a",
        "a.pem",
        "b/c",
        "src/b/c",
        "project/a",
        "project/src/a.pem",
        ".ssh/a",
        ".ssh/b",
        "1/environ",
    ]
    for rules in ({"deny": [f"read({glob})"]}, {"ask": [f"read({glob})"], "allow": ["read(~/.ssh/b)"]}):
        policy = policy_for(project, name, **rules)
        for folder in map(policy.locate, (".", "src", "link", "~", "~/.ssh", "/", "/proc")):
            answered = policy.objections(folder)
            expected = {each for each in names if policy.objections(folder.joined(each)) - answered}
            assert policy.withheld_in(folder, names) == expected, folder
