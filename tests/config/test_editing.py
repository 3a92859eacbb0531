import tomllib
from threading import Timer

import pytest

from narya import NaryaError
from narya.config.editing import editing
from narya.home import Home

WRITTEN = """\
# Mine.
[servers.a]  # the first
command   = "a"

# About b.
[servers.b]
command = "b"
[servers.b.env]
X = "1"

# About the host.
[host]
ping_timeout = 3
"""
ENTRY = {"command": 'say "é"\n', "args": ["\\", "[servers]\n", "\x7f"], "env": {"A.B": "1"}}


@pytest.mark.parametrize(
    "source",
    [
        WRITTEN,
        "",
        "# only a comment",
        "[servers]\n",
        'servers = { a = { command = "a" } }\n',
        'servers.a.command = "a"\n',
        "host.ping_timeout = 3\n",
    ],
)
def test_an_entry_is_added_to_any_layout_and_can_be_removed_again(home, source):
    path = home / "config.toml"
    path.write_text(source)
    before = tomllib.loads(source).get("servers", {})
    with editing(Home(home)) as config:
        config.add("my server", ENTRY)
    assert tomllib.loads(path.read_text())["servers"] == {**before, "my server": ENTRY}
    with editing(Home(home)) as config:
        config.remove("my server")
    assert tomllib.loads(path.read_text()).get("servers", {}) == before
    assert path.read_text().split() == source.split() or "{" in source


@pytest.mark.parametrize(
    ("name", "kept"), [("a", "# About b.\n[servers.b]"), ("b", "# About the host.\n[host]")]
)
def test_removing_an_entry_keeps_the_comments_of_the_next_table(home, name, kept):
    (home / "config.toml").write_text(WRITTEN)
    with editing(Home(home)) as config:
        config.remove(name)
    text = (home / "config.toml").read_text()
    assert kept in text
    assert text.startswith("# Mine.\n")
    assert set(tomllib.loads(text)["servers"]) == {"a", "b"} - {name}


def test_a_linked_file_from_windows_stays_one(home, scratch):
    real, saved = scratch / "dotfiles.toml", WRITTEN.replace("\n", "\r\n").encode("utf-8-sig")
    real.write_bytes(saved)
    (home / "config.toml").symlink_to(real)
    with editing(Home(home)) as config:
        config.add("c", {"command": "c"})
    assert real.read_bytes() == saved + b'\r\n[servers.c]\r\ncommand = "c"\r\n'


def test_a_broken_file_is_not_touched(home):
    (home / "config.toml").write_text("[servers.a\n")
    with pytest.raises(NaryaError, match="line 1"), editing(Home(home)) as config:
        config.add("c", {"command": "c"})
    assert (home / "config.toml").read_text() == "[servers.a\n"


@pytest.mark.parametrize(
    ("source", "left"),
    [
        (
            "[servers.a]\nx = 1\n[servers.b]\nx = 2\n[servers.a.env]\nX = 1\n# Host.\n[host]\n",
            "[servers.b]\nx = 2\n# Host.\n[host]\n",
        ),
        ("[servers.a]\nx = 1\n# Host.\n[host]\n[servers.a.env]\n# End.\n", "# Host.\n[host]\n# End.\n"),
        ('[servers.a]\nx = """\n# text"""\n[host]\nx = 0.1\n', "[host]\nx = 0.1\n"),
        ("[servers.a] # A.\n# Old.\nx = 1 # Why.\n\n# Host.\n[host]\n", "# Host.\n[host]\n"),
        ("[servers]\na.x = 1\nb = { x = 2 }\na.y = 1\n", "[servers]\nb = { x = 2 }\n"),
    ],
)
def test_removing_takes_exactly_the_entry(home, source, left):
    (home / "config.toml").write_text(source)
    with editing(Home(home)) as config:
        config.remove("a")
    assert (home / "config.toml").read_text() == left


def test_an_edit_that_would_not_read_back_is_refused(home, monkeypatch):
    monkeypatch.setattr("narya.config.text_edits.rewritten", lambda text, *_: text + "left = 1\n")
    (home / "config.toml").write_text(WRITTEN)
    with pytest.raises(NaryaError, match="nothing was written"), editing(Home(home)) as config:
        config.remove("b")
    assert (home / "config.toml").read_text() == WRITTEN


def test_an_edit_waits_for_an_editor_that_has_emptied_the_file(home):
    path = home / "config.toml"
    path.write_text("")
    Timer(0.2, path.write_text, [WRITTEN]).start()
    with editing(Home(home)) as config:
        assert list(config.servers) == ["a", "b"]


def test_an_update_reaches_both_an_entry_and_its_imported_table(home):
    path = home / "config.toml"
    path.write_text('[servers.a]\ncommand = "a"\n\n[servers.a.imported]\nask = ["x"] # Why.\n')
    changes = {"enabled": False, "imported": {"ask": ["x"], "deny": ["y"]}}
    with editing(Home(home)) as config:
        config.update("a", changes)
    assert tomllib.loads(path.read_text())["servers"]["a"] == {"command": "a", **changes}
    assert 'ask = ["x"] # Why.' in path.read_text()


@pytest.mark.parametrize("source", ["", "\n", "# Mine.", "# Mine.\n\n", "host.ping_timeout = 3\n"])
def test_each_new_entry_is_a_table_of_its_own_after_one_blank_line(home, source):
    (home / "config.toml").write_text(source)
    with editing(Home(home)) as config:
        config.add("a", {"command": "a", "env": {"K": "v"}, "imported": {"deny": ["x"]}})
        config.add("b.c", {"command": "b"})
    added = '[servers.a]\ncommand = "a"\nenv = {K = "v"}\n\n[servers.a.imported]\ndeny = ["x"]\n\n'
    added += '[servers."b.c"]\ncommand = "b"\n'
    assert (home / "config.toml").read_text() == f"{source.strip()}\n\n{added}".lstrip()


@pytest.mark.parametrize("source", ["[servers.a]\n", "[servers.a]\n[servers.a.imported] # None yet.\n"])
def test_an_update_fills_a_table_that_has_only_its_header(home, source):
    path = home / "config.toml"
    path.write_text(source)
    changes = {"enabled": False, "imported": {"deny": ["y"]}}
    with editing(Home(home)) as config:
        config.update("a", changes)
    assert tomllib.loads(path.read_text()) == {"servers": {"a": changes}}


@pytest.mark.parametrize(
    "source",
    [
        "",
        '[sessions]\n# model = "a/b"\n\n[servers.x]\ncommand = "x"\n',
        '[sessions]\nmodel = "a/b"  # Mine\n',
        '[sessions]  # Mine\npolicy = "read-only"\n',
        "[sessions.limits]\nsteps = 5\n",
        "sessions = {}\n",
        'sessions.policy = "read-only"\n',
    ],
)
def test_the_default_model_is_set_in_any_layout(home, source):
    (home / "config.toml").write_text(source)
    with editing(Home(home)) as config:
        config.set_default_model("new/model")
    edited = (home / "config.toml").read_text()
    assert tomllib.loads(edited)["sessions"]["model"] == "new/model"
    assert edited.count("#") == source.count("#")
