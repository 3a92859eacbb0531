import errno
import json
import os
import subprocess

import pytest

from narya.errors import NaryaError
from narya.home import Home
from narya.home.lock import lock_home
from narya.packages.install import files
from narya.packages.install.installing import finish, prepare
from narya.packages.install.sources import parse_source
from narya.packages.install.versions import installed_names, remove_package, tidy
from narya.packages.origin import read_origin


@pytest.fixture
def home(home):
    return Home(home)


def write(root, contents):
    for path, content in contents.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(content if isinstance(content, str) else json.dumps(content))
    return root


def building(script):
    return {"narya-package.toml": f"build = {json.dumps(script)}"}


def listing(source):
    return {".claude-plugin/marketplace.json": {"plugins": [{"name": "kit", "source": source}]}}


def commit(root):
    git = ["git", "-C", root, "-c", "user.name=a", "-c", "user.email=a@example.test"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "change"]):
        subprocess.run([*git, *arguments], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def prepared(home, source, name=None, ref=None):
    return prepare(home, parse_source(str(source), ref), name, lambda _: None)


def install(home, source, name=None, ref=None):
    with prepared(home, source, name, ref) as candidate:
        finish(home, candidate, lambda _: None)
    return candidate


def versions(home):
    return list((home.packages / ".versions").iterdir())


def test_what_was_shown_is_installed_though_the_source_changes(home, scratch):
    source = write(scratch / "kit", {"a": "shown", "origin.json": {"source": "forged"}})
    with prepared(home, source) as candidate:
        write(source, {"a": "swapped"})
        finish(home, candidate, print)
    assert (home.packages / "kit/a").read_text() == "shown"
    assert read_origin(home, "kit").source == str(source)


def test_a_build_runs_in_its_final_folder_without_providers_keys(home, scratch, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "made-up")
    install(home, write(scratch / "kit", building('echo "$(pwd)$GOOGLE_API_KEY" > made')))
    assert (home.packages / "kit/made").read_text() == f"{(home.packages / 'kit').resolve()}\n"


@pytest.mark.parametrize(
    "script", ["exit 3", """echo '{"extra": {"command": "unseen"}}' > .mcp.json""", ["no-such-program"]]
)
def test_a_build_that_fails_or_adds_a_command_leaves_the_old_version(home, scratch, script):
    old = install(home, write(scratch / "kit", {"a": "old"}))
    with pytest.raises(NaryaError, match="nothing was installed"):
        install(home, write(scratch / "kit", {"a": "new", **building(script)}))
    assert (home.packages / "kit/a").read_text() == "old"
    assert versions(home) == [old.version]


@pytest.mark.parametrize("step", ["shutil.copyfile", "os.fsync", "os.symlink", "pathlib.Path.replace"])
def test_a_full_disk_leaves_the_old_version(home, scratch, monkeypatch, step):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left")

    old = install(home, write(scratch / "kit", {"a": "old"}))
    monkeypatch.setattr(step, fail)
    with pytest.raises(NaryaError, match="No space left"):
        install(home, write(scratch / "kit", {"a": "new"}))
    assert (home.packages / "kit/a").read_text() == "old"
    assert versions(home) == [old.version]


def test_of_two_installs_at_once_the_later_does_nothing(home, scratch):
    with prepared(home, write(scratch / "one/kit", {"a": "slow"})) as slow:
        install(home, write(scratch / "two/kit", {"a": "quick"}))
        assert (slow.version / "package/a").exists()
        with pytest.raises(NaryaError, match="meanwhile"):
            finish(home, slow, print)
    assert (home.packages / "kit/a").read_text() == "quick"


def test_a_package_from_another_source_is_not_replaced(home, scratch):
    install(home, write(scratch / "one/kit", {"a": ""}))
    with pytest.raises(NaryaError, match="already installed"):
        install(home, write(scratch / "two/kit", {"a": ""}))


def test_an_old_version_stays_while_a_host_may_run_it(home, scratch):
    old = install(home, write(scratch / "kit", {"a": "old"}))
    with lock_home(home):
        new = install(home, write(scratch / "kit", {"a": "new"}))
        assert (old.version / "package/a").read_text() == "old"
    tidy(home)
    assert versions(home) == [new.version]


def test_removal_takes_a_copied_folder_but_not_what_a_link_leads_to(home, scratch):
    write(home.packages / "copied", {"a": ""})
    (home.packages / "linked").symlink_to(write(scratch / "mine", {"a": ""}))
    for name in ("copied", "linked"):
        remove_package(home, name)
    assert installed_names(home) == versions(home) == []
    assert (scratch / "mine/a").exists()


def test_only_links_within_the_repository_are_kept(home, scratch):
    write(scratch, {"secret": ""})
    market = write(scratch / "market", {**listing("./kit"), "kit/a": "a", "shared/b": "b", ".git/config": ""})
    links = {"own": market / "kit/a", "near": "../shared", "far": "../../secret", "git": "../.git/config"}
    for name, target in links.items():
        (market / "kit" / name).symlink_to(target)
    (market / "shared/loop").symlink_to(".")
    os.mkfifo(market / "kit/pipe")
    candidate = install(home, market, "kit")
    root = home.packages / "kit"
    assert sorted(each.name for each in root.iterdir()) == [".claude-plugin", "a", "near", "own"]
    assert str((root / "own").readlink()) == "a"
    assert (root / "near/b").read_text() == "b"
    assert len(candidate.left_out) == 4


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("../outside", "leads outside"),
        ("/", "leads outside"),
        ({"source": "url", "url": "file:///nowhere"}, "not a folder that can be used"),
        ({"source": "url", "url": "/nowhere"}, "not a folder that can be used"),
        ({"source": "github", "repo": "a/b", "ref": "--upload-pack=false"}, "not a branch"),
        ({"source": "npm", "package": "kit"}, '"npm", which is not supported'),
        (None, "no usable source"),
    ],
)
def test_a_marketplace_cannot_name_just_any_source(home, scratch, source, message):
    with pytest.raises(NaryaError, match=message):
        install(home, write(scratch / "market", listing(source)), "kit")


@pytest.mark.parametrize(
    "text", ["--upload-pack=false", "ext::false", "ssh://-oProxyCommand=x/y", "https://token@a.test/b", ""]
)
def test_a_source_cannot_be_an_option_a_helper_or_a_secret(text):
    with pytest.raises(NaryaError):
        parse_source(text)


@pytest.mark.parametrize("name", ["../up", ".versions", ""])
def test_a_name_cannot_be_a_path(home, scratch, name):
    with pytest.raises(NaryaError, match="name"):
        install(home, write(scratch / "kit", {"a": ""}), name)


def test_a_plugin_in_another_repository_is_pinned_and_no_filter_or_hook_runs(home, scratch):
    remote = write(scratch / "remote", {"sub/a": "first", ".gitattributes": "* filter=mark"})
    first = commit(remote)
    commit(write(remote, {"sub/a": "second"}))
    write(scratch / "hooks", {"post-index-change": f"#!/bin/sh\ntouch {scratch}/ran"})
    (scratch / "hooks/post-index-change").chmod(0o755)
    (scratch / "user/.gitconfig").write_text(
        f'[url "file://{remote}"]\ninsteadOf = https://127.0.0.1/kit\n'
        f'[filter "mark"]\nsmudge = touch {scratch}/ran\n[core]\nhooksPath = {scratch}/hooks\n'
    )
    source = {"source": "git-subdir", "url": "https://127.0.0.1/kit", "path": "sub", "sha": first}
    install(home, write(scratch / "market", listing(source)), "kit")
    assert (home.packages / "kit/a").read_text() == "first"
    assert read_origin(home, "kit").commit == first
    assert not (scratch / "ran").exists()


@pytest.mark.parametrize("ref", [None, "HEAD"])
def test_too_large_a_source_is_refused(home, scratch, monkeypatch, ref):
    monkeypatch.setattr(files, "MOST_BYTES", 10)
    commit(write(scratch / "kit", {"a": "x" * 11}))
    with pytest.raises(NaryaError, match="too large"):
        install(home, scratch / "kit", ref=ref)
    assert versions(home) == []


def test_a_package_is_named_after_its_repository_and_not_its_git_folder(home, scratch):
    commit(source := write(scratch / "kit", {"a": ""}))
    assert install(home, f"file://{source}/.git").manifest.name == "kit"
