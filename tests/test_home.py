import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from narya import Client, NaryaError
from narya.home import Home


def test_the_home_is_the_first_that_is_given(monkeypatch, scratch):
    assert Home().path == scratch / "user/.config/narya"
    monkeypatch.setenv("XDG_CONFIG_HOME", str(scratch))
    assert Home().path == scratch / "narya"
    monkeypatch.setenv("NARYA_HOME", "~/mine")
    assert Home().path == scratch / "user/mine"
    assert Home(scratch).path == scratch


def test_an_unusable_home_names_the_cause(scratch):
    (scratch / "file").touch()
    (scratch / "user").chmod(0o1777)
    for path, words in (
        (scratch / "file", "not a folder"),
        (scratch / "user", "shared"),
        ("~no-one/x", "no user"),
    ):
        with pytest.raises(NaryaError, match=words):
            Home(path).create()


def test_a_home_that_someone_else_owns_is_refused_and_left_alone(home, monkeypatch):
    home.chmod(0o755)
    monkeypatch.setattr(os, "geteuid", lambda: home.stat().st_uid + 1)
    for use in (Home(home).create, lambda: Client(home)):
        with pytest.raises(NaryaError, match="another user owns it"):
            use()
    assert (home.stat().st_mode & 0o777, list(home.iterdir())) == (0o755, [])


@pytest.mark.parametrize("name", ["config.toml", ".env", "narya.sock", "logs/host.log"])
def test_an_open_home_with_another_users_file_in_it_is_refused(home, monkeypatch, name):
    Home(home).create()
    home.chmod(0o777)
    (home / name).touch()
    # Only root could really give the file away.
    theirs, lstat = SimpleNamespace(st_uid=os.geteuid() + 1), Path.lstat
    monkeypatch.setattr(Path, "lstat", lambda path: theirs if path == home / name else lstat(path))
    with pytest.raises(NaryaError, match=f"another user owns {Path(name).name}"):
        Home(home).create()
