import pytest

from narya import NaryaError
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
