import os
import shutil
import sys
from itertools import count
from pathlib import Path

import pytest

from narya.ladder import disk, documents, loading
from narya.workspace.inotify import Inotify
from tests.ladder.loaded import bodies, link, states
from tests.workspace.support import write

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")


@pytest.fixture(params=["inotify", "network file system", "few watches left"])
def _every_way_to_notice(request, monkeypatch):
    watch, calls = Inotify.watch, count()
    if request.param == "network file system":
        monkeypatch.setattr(Inotify, "_is_local", lambda *_: False)
    elif request.param == "few watches left":
        monkeypatch.setattr(Inotify, "watch", lambda *args: next(calls) % 3 == 0 and watch(*args))


@pytest.mark.usefixtures("_every_way_to_notice")
async def test_every_kind_of_edit_counts_at_once(ladders, project, user, scratch):
    async def body():
        return (await bodies(ladders, project)).get("a")

    assert await body() is None
    file = user / ".claude/commands/a.md"
    for number in range(10):
        write(file, str(number))
        assert await body() == str(number)
    write(scratch / "new", "renamed").replace(file)
    assert await body() == "renamed"
    os.link(file, scratch / "hard")
    write(scratch / "hard", "by another name")
    assert await body() == "by another name"
    link(file, scratch / "current/a.md")
    assert await body() is None
    for version in ("one", "two"):
        link(scratch / "current", write(scratch / version / "a.md", version).parent)
        assert await body() == version
    write(scratch / "two/a.md", "target")
    assert await body() == "target"
    user.rename(scratch / "moved")
    assert await body() is None
    (scratch / "moved").rename(user)
    assert await body() == "target"
    shutil.rmtree(user / ".claude")
    assert await body() is None


@pytest.mark.usefixtures("_every_way_to_notice")
async def test_a_folder_that_becomes_a_repository_needs_trust_of_its_own(ladders, project):
    write(project / "inner/.claude/commands/a.md")
    await ladders.set_trust(str(project), True)
    assert await states(ladders, project / "inner") == [("a", "active")]
    (project / "inner/.git").mkdir()
    assert await states(ladders, project / "inner") == [("a", "withheld")]


@pytest.mark.usefixtures("_every_way_to_notice")
async def test_only_a_changed_file_is_parsed_and_only_a_change_makes_a_new_ladder(
    ladders, project, user, monkeypatch
):
    a, _ = (write(user / f".claude/commands/{name}.md", name) for name in "ab")
    first = await ladders.load(str(project))
    parse, parsed = documents._parse, []
    monkeypatch.setattr(documents, "_parse", lambda data, *rest: parsed.append(data) or parse(data, *rest))
    a.touch()
    assert await ladders.load(str(project)) is first
    write(a, "c")
    assert (await ladders.load(str(project))).typed("a").body == "c"
    assert parsed == [b"c"]


async def test_without_inotify_files_that_have_settled_are_compared_and_not_read(
    ladders, project, user, monkeypatch
):
    monkeypatch.setattr(Inotify, "_is_local", lambda *_: False)
    monkeypatch.setattr(disk, "_SETTLING_NS", 0)
    file = write(user / ".claude/commands/a.md")
    first = await ladders.load(str(project))
    with monkeypatch.context() as patch:
        patch.delattr(disk.DiskView, "resolve")
        assert await ladders.load(str(project)) is first
    write(file, "longer than before")
    assert await bodies(ladders, project) == {"a": "longer than before"}


@linux_only
async def test_an_unchanged_ladder_is_loaded_with_no_look_at_the_disk(ladders, project, user, monkeypatch):
    write(user / ".claude/commands/a.md")
    first = await ladders.load(str(project))
    write(project / "unrelated.txt")
    monkeypatch.delattr(loading, "in_thread")
    assert await ladders.load(str(project)) is first


@linux_only
async def test_an_edit_counts_when_its_notice_is_lost_in_an_overflow(ladders, project, user):
    file = write(user / ".claude/commands/a.md")
    noise = [write(project / name) for name in "xy"]
    await ladders.load(str(project))
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
        os.utime(noise[number % 2])
    write(file, "new")
    assert await bodies(ladders, project) == {"a": "new"}


async def test_a_ladder_that_is_dropped_from_the_cache_takes_no_watch_from_another(
    ladders, project, user, monkeypatch
):
    monkeypatch.setattr(loading, "_MOST_LADDERS", 2)
    file = write(user / ".claude/commands/a.md")
    folders = [write(project / name / "file").parent for name in "abc"]
    first, second, _ = [await ladders.load(str(folder)) for folder in folders]
    assert await ladders.load(str(folders[1])) is second
    assert await ladders.load(str(folders[0])) is not first
    write(file, "new")
    for folder in reversed(folders):
        assert await bodies(ladders, folder) == {"a": "new"}
