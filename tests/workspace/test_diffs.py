import os
import random
import subprocess

import pytest

from narya.workspace import alignment
from narya.workspace.alignment import differences
from narya.workspace.diffs import unified_diff


def check_git_applies(folder, changes):
    for name, (old, _) in changes.items():
        if old is not None:
            (folder / name).write_bytes(old)
    patch = "".join(unified_diff(name, old, new) for name, (old, new) in changes.items())
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "apply", "--whitespace=nowarn"]
    subprocess.run(command, input=patch.encode(), cwd=folder, env=environment, check=True)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {
        name: new for name, (_, new) in changes.items() if new is not None
    }


def changed_lines(diff):
    return [line for line in diff.split("\n")[3:] if line.startswith(("+", "-"))]


def test_a_diff_has_the_form_of_gits():
    assert unified_diff("src/a.py", b"1\n2\n3\n4\n5\n6", b"1\n2\n3\n4\nfive\n6") == (
        "diff --git a/src/a.py b/src/a.py\n--- a/src/a.py\n+++ b/src/a.py\n"
        "@@ -2,5 +2,5 @@\n 2\n 3\n 4\n-5\n+five\n 6\n\\ No newline at end of file\n"
    )


def test_git_applies_every_kind_of_change_under_any_name(tmp_path):
    changes = {
        "created": (None, b"a\n"),
        "created empty": (None, b""),
        "removed": (b"a\n", None),
        "removed empty": (b"", None),
        "emptied": (b"a\n", b""),
        "filled": (b"", b"a"),
        "crlf": (b"a\r\nb\r\n", b"a\r\nc\r\n"),
        "endings": (b"a\r\nb\r\n", b"a\nb\n"),
        "last newline": (b"a\nb", b"a\nb\n"),
        "mark": (b"\xef\xbb\xbfa\n", b"a\n"),
        "separators": ("a\fb\u2028c\rd\n".encode(), "a\fb\u2028c\re\n".encode()),
    }
    names = ["a b", "tab\t", "new\nline", 'quo"te', "back\\slash", "é", "\x1b[0m", "-x", os.fsdecode(b"\xff")]
    check_git_applies(tmp_path, changes | dict.fromkeys(names, (b"a\n", b"b\n")))


@pytest.mark.parametrize("work", [0, 40, 200_000])
def test_git_applies_random_changes_however_little_work_is_allowed(tmp_path, monkeypatch, work):
    monkeypatch.setattr(alignment, "_WORK_FOR_ANY_SIZE", work)
    monkeypatch.setattr(alignment, "_WORK_PER_ITEM", 0)
    rng = random.Random(work)
    changes = {}
    for number in range(100):
        kinds = [b"%d%s" % (n, rng.choice([b"\n", b"\r\n"])) for n in range(rng.choice([2, 5, 200]))]
        old = rng.choices(kinds, k=rng.randrange(150))
        new = list(old)
        for _ in range(rng.choice([1, 5, 60])):
            at = rng.randint(0, len(new))
            new[at : at + rng.randrange(3)] = rng.choices(kinds, k=rng.randrange(3))
        changes[str(number)] = tuple(b"".join(side) + rng.choice([b"", b"end"]) for side in (old, new))
    check_git_applies(tmp_path, changes)


def test_binary_content_has_no_diff_and_equal_content_an_empty_one():
    assert unified_diff("a", b"text", b"\0") is None
    assert unified_diff("a", b"\0", None) is None
    assert unified_diff("a", b"text", b"text") == ""


def test_text_that_is_not_utf8_can_be_read_in_a_diff():
    assert changed_lines(unified_diff("a", b"caf\xe9\n", b"caf\xe8\n")) == [r"-caf\xe9", r"+caf\xe8"]
    old, new = ("a\né\n".encode("utf-16"), "a\nü\n".encode("utf-16"))
    assert changed_lines(unified_diff("a", old, new)) == ["-é", "+ü"]


@pytest.mark.parametrize("kinds", [1, 7, 100_000])
def test_a_few_changes_among_many_similar_lines_give_a_small_diff(kinds):
    old = [b"row %d\n" % (n % kinds) for n in range(100_000)]
    new = [b"changed\n" if n % 10_000 == 5 else line for n, line in enumerate(old)]
    assert len(changed_lines(unified_diff("a", b"".join(old), b"".join(new)))) == 20


def test_unrelated_lists_of_repeated_lines_are_still_aligned_correctly():
    rng = random.Random(1)
    old, new = (rng.choices("abc", k=30_000) for _ in range(2))
    for old_start, old_end, new_start, new_end in reversed(differences(old, new)):
        old[old_start:old_end] = new[new_start:new_end]
    assert old == new
