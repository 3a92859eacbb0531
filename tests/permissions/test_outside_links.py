import os
from math import inf
from pathlib import Path

import pytest

from narya.permissions import outside_links
from narya.permissions.outside_links import OutsideLinks
from tests.workspace.support import write


class Workspace:
    def __init__(self, scratch):
        self.root, self.store = write(scratch / "project/src/plain.py").parents[1], scratch / "store"
        self.links = OutsideLinks(str(self.root))

    def link(self, *names, to=None):
        for name in names:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(self.root / to if to else write(self.store / name), self.root / name)

    def find(self):
        return self.links.find([f"{self.root}/.git"])

    def read_only(self, found=None):
        found = found or self.find()
        assert found.problem is None
        return {os.path.relpath(path, self.root) for path in found.read_only}


@pytest.fixture
def workspace(scratch, monkeypatch):
    """Whatever is remembered of it is trusted at once, and for ever."""
    monkeypatch.setattr(outside_links, "_TICK_NS", -inf)
    monkeypatch.setattr(outside_links, "_PAUSE_PER_SECOND_OF_LOOKING", 1e12)
    monkeypatch.setattr(outside_links, "MOST_PATHS", 5)
    # Where times are coarse, the entries of a folder show a change that its time would miss.
    stamp = outside_links._stamp
    monkeypatch.setattr(outside_links, "_stamp", lambda folder: (stamp(folder), set(Path(folder).iterdir())))
    return Workspace(scratch)


@pytest.mark.parametrize(
    ("linked", "read_only"),
    [
        ("src/a.py src/b.py top", "src/a.py src/b.py top"),
        ("node_modules/.pnpm/a/x node_modules/.pnpm/b/x", "node_modules/.pnpm"),
        ("v/bin/tool v/lib/site-packages/a v/lib/site-packages/b/c", "v/bin/tool v/lib/site-packages"),
        ("src/a.py d/e/1 d/e/2 d/e/3 d/e/4 d/e/5", "src/a.py d/e"),
    ],
)
def test_few_paths_cover_the_files_with_a_name_outside(workspace, linked, read_only):
    workspace.link(*linked.split())
    for _ in range(3):
        assert workspace.read_only() == set(read_only.split())


def test_names_that_are_all_inside_stay_writable_unless_one_is_protected(workspace):
    assert workspace.read_only() == set()
    workspace.link("target/copy", to="src/plain.py")
    assert workspace.read_only() == set()
    write(workspace.root / ".git/config")
    workspace.link("config", to=".git/config")
    assert workspace.read_only() == {"config"}


def test_only_folders_that_changed_are_listed_again(workspace, monkeypatch):
    workspace.link("node_modules/a/x", "node_modules/b/x")
    workspace.find()
    listed, list_folder = [], outside_links._list
    monkeypatch.setattr(outside_links, "_list", lambda *args: listed.append(args[0]) or list_folder(*args))
    write(workspace.root / "src/new.py")
    assert (workspace.read_only(), listed) == ({"node_modules"}, [f"{workspace.root}/src"])
    workspace.link("src/linked.py")
    assert workspace.read_only() == {"node_modules", "src/linked.py"}


@pytest.mark.parametrize("is_told", [True, False])
def test_a_link_made_outside_is_found_after_a_while_or_when_told(workspace, scratch, monkeypatch, is_told):
    if not is_told:
        monkeypatch.setattr(outside_links, "_PAUSE_PER_SECOND_OF_LOOKING", 0)
    workspace.find()
    os.link(workspace.root / "src/plain.py", scratch / "other")
    if is_told:
        workspace.links.forget()
    assert workspace.read_only() == {"src/plain.py"}


def test_a_cache_with_links_stays_read_only_and_an_install_gets_only_dependencies(workspace):
    write(workspace.root / "v/pyvenv.cfg")
    workspace.link("node_modules/.cache/x", "node_modules/a/x", "v/bin/tool", "data/x")
    found = workspace.find()
    assert {Path(cache).name for cache in found.caches} == {".tmp", ".vite", ".vite-temp"}
    assert workspace.read_only(found.for_install(str(workspace.root))) == {"data/x"}


def test_too_many_links_or_too_little_time_is_a_problem(workspace, monkeypatch):
    workspace.link(*"abcdef")
    assert "too many" in workspace.find().problem
    monkeypatch.setattr(outside_links, "SECONDS", -1)
    assert "took over" in workspace.find().problem
