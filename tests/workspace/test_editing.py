import os
import random
import stat

import pytest

from narya.workspace.editing import MOST_BYTES, plan_edit, plan_write
from narya.workspace.results import ToolError
from narya.workspace.saving import save_file

TEXT = "first café\nsecond\tline  \n\nthird ü\nlast\n"
FORMS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: text.replace("é\n", "é\r\n").replace("ü\n", "ü\r\n").encode(),
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16-le": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16-be": lambda text: ("\ufeff😀" + text).encode("utf-16-be"),
    "latin-1": lambda text: text.encode("latin-1"),
    "windows-1252": lambda text: f"“€”{text}".replace("\n", "\r\n").encode("cp1252"),
    "no last newline": lambda text: text[:-1].encode(),
    "odd separators": lambda text: f"\f\x85\u2028a\rb\n{text}\x1a".encode(),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path.resolve() / "file"


@pytest.fixture
def edited(file):
    def edited(content, old, new, replace_all=False):
        file.write_bytes(content)
        change = plan_edit(str(file), old, new, replace_all)
        assert change.old == file.read_bytes() == content
        return change.new

    return edited


@pytest.fixture
def refusal(edited):
    def refusal(*arguments):
        with pytest.raises(ToolError) as caught:
            edited(*arguments)
        return str(caught.value)

    return refusal


def as_read(content):
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return content.decode(encoding, "replace").replace("\r\n", "\n")


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_other_byte_stays(edited, file, form):
    for old, new in [
        ("second", "2nd"),
        ("line  \n\nthird", "line\nadded\n\nthird"),
        ("line  \r\n\r\nthird", "line\r\nadded\r\n\r\nthird"),
        ("second\tline  \n", ""),
        ("last\n", "last\nmore\n"),
    ]:
        intended = TEXT.replace(old.replace("\r", ""), new.replace("\r", ""))
        assert edited(form(TEXT), old, new) == form(intended)
        assert plan_write(str(file), as_read(form(intended))).new == form(intended)


def test_editing_through_a_link_keeps_the_link_the_mode_and_other_names(file):
    file.write_bytes(b"#!/bin/sh\r\nold\r\n")
    file.chmod(0o755)
    link, twin = file.with_name("link"), file.with_name("twin")
    link.symlink_to(file)
    os.link(file, twin)
    change = plan_edit(os.path.realpath(link), "old", "one\ntwo", False)
    save_file(change.real_path, change.new, expected=change.expected)
    assert link.is_symlink()
    assert (twin.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (b"#!/bin/sh\r\none\r\ntwo\r\n", 0o755)


@pytest.mark.parametrize(
    ("content", "old", "new", "result"),
    [
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nc\nD", b"A\r\nb\nc\r\nD\n"),
        (b"a\r\nb\nc\n", "a", "a\nx", b"a\r\nx\r\nb\nc\n"),
        (b"a\r\nb\nc\n", "a\nb", "a", b"a\r\nc\n"),
        (b"a\rb\rc\n", "a\rb", "a\nx\nb", b"a\rx\rb\rc\n"),
        (b"1%\r2%\ndone\n", "1%\r2%", "1%\r3%", b"1%\r3%\ndone\n"),
        (b"a\r\r\nb\r\r\n", "a\r\nb", "a\r\nx\r\nb", b"a\r\r\nx\r\r\nb\r\r\n"),
        (b"a\nb", "b", "b\n", b"a\nb\n"),
        (b"a\nb", "b\n", "", b"a"),
        (b"a\n", "a\n", "", b""),
        (b"x = 'caf\xe9'\n", "x = 'caf�'", "y = 'caf�'", b"y = 'caf\xe9'\n"),
        (b"caf\xe9, voil\xe0\n", "caf�, voil�", "voil�, caf�", b"voil\xe0, caf\xe9\n"),
        (b"caf\xe9\nvoil\xe0\n", "caf�\nvoil�\n", "voil�\ncaf�\n", b"voil\xe0\ncaf\xe9\n"),
        (b"\x93old\x94\n", "�old�", "�new�", b"\x93new\x94\n"),
        (b"\xe2\x80 \xf0\x9f\x98 a\n", "� � a", "� � b", b"\xe2\x80 \xf0\x9f\x98 b\n"),
        ("éü ".encode() + b"\xff a", "a", "ñ", "éü ".encode() + b"\xff " + "ñ".encode()),
        ("a = '�'".encode(), "a", "� é", "� é = '�'".encode()),
    ],
)
def test_unchanged_parts_of_old_string_keep_their_bytes(edited, content, old, new, result):
    assert edited(content, old, new) == result


def test_each_place_keeps_its_own_bytes(edited):
    assert edited(b"a \xe9\r\na \xe8\n", "a �\n", "b �\n", True) == b"b \xe9\r\nb \xe8\n"


def test_words_that_only_look_the_same_are_never_taken_for_each_other(edited, refusal):
    old, new = "a = '��'\nb = '��'\n", "a = f('��')\n"
    assert "unclear for which" in refusal("a = 'дя'\nb = 'юж'\n".encode("cp1251"), old, new)
    assert edited("a = 'дя'\nb = 'дя'\n".encode("cp1251"), old, new) == "a = f('дя')\n".encode("cp1251")


def test_random_edits_change_only_their_own_bytes(edited):
    rng = random.Random(14)
    for _ in range(400):
        signs = rng.choice(
            [[b""], ["é".encode(), "😀".encode()], [b"\xe9", b"\xe2\x80", b"\xf0\x9f\x98", b""]]
        )
        endings = rng.choice([[b"\n"], [b"\r\n"], [b"\n", b"\r\n"]])
        lines = [b"<%d> w%d%s.%s" % (n, n, rng.choice(signs), rng.choice(endings)) for n in range(12)]
        start = rng.randrange(12)
        end = rng.randint(start + 1, 12)
        middle = lines[start:end]
        chosen = rng.sample(range(len(middle)), rng.randint(1, len(middle)))
        is_removal = rng.random() < 0.5
        for n in chosen:
            middle[n] = b"" if is_removal else middle[n].replace(b"> ", b"> new ")
        old, new = (as_read(b"".join(part)) for part in (lines[start:end], middle))
        assert edited(b"".join(lines), old, new) == b"".join(lines[:start] + middle + lines[end:])


def test_random_spans_of_random_bytes_are_replaced_where_they_were_shown(edited):
    rng = random.Random(15)
    units = [b"a", b" ", b"\n", b"\r\n", b"\xff", b"\xe2\x80", b"\xf0\x9f\x98", "é".encode(), "😀".encode()]
    for _ in range(400):
        before, inside, after = (b"".join(rng.choices(units, k=rng.randrange(12))) for _ in range(3))
        old = as_read(b"[" + inside + b"]")
        assert edited(before + b"[" + inside + b"]" + after, old, "X") == before + b"X" + after


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("plain", "naïve", "not UTF-8 (it may be Latin-1"),
        ("caf�", "café", "not UTF-8 (it may be Latin-1"),
        ("plain", "na�ve", "stands for bytes"),
    ],
)
def test_encodings_are_never_mixed(refusal, file, old, new, cause):
    assert cause in refusal(b"caf\xe9 plain\n", old, new)
    with pytest.raises(ToolError) as caught:
        plan_write(str(file), "caf� plain\n".replace(old, new))
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("line", "old", "cause"),
    [
        ("\treturn total", "    return total", "only in white space or indentation."),
        ("return total  ", "return total\nend", "only in white space or indentation."),
        ("return total", "3\treturn total\n4\tend", "line numbers and tabs that read adds. The nearest"),
        ("say “hello”", 'say "hello"', "only in curly quotes or dashes."),
        ("cafe\u0301 noir", "café noir", "only in Unicode normalisation"),
        ("café noir", "cafe\u0301 noir", "only in Unicode normalisation"),
        ("10\xa0km", "10 km", "only in no-break spaces or invisible characters."),
        ("10\xa0km", "10 km", "U+00A0"),
        ("Return Total", "return total", "only in upper and lower case."),
        ("total = compute(first, second)", "total = compute(first, other)", "file. The nearest"),
        ("the new text", "the old text", "already, at line 3"),
    ],
)
def test_a_miss_names_its_cause_and_shows_the_nearest_match(refusal, line, old, cause):
    message = refusal(f"begin\n\n{line}\nend\n".encode(), old, "the new text")
    assert cause in message
    assert f"\n3\t{line}" in message


def test_a_miss_in_a_large_file_is_short_and_shows_the_line_that_differs(refusal):
    lines = [f"value_{n} = compute({n * 7919})\n" for n in range(50_000)]
    old = "".join(lines[40_000:40_100]).replace("value_40050 =", "value_40050 +=")
    message = refusal("".join(lines).encode(), old, "x")
    assert f"\n40051\t{lines[40_050]}" in message
    assert len(message) < 1000
    one_line = refusal("".join(lines).replace("\n", ";").encode(), "value_40050 = compute(0)", "x")
    assert lines[40_050].strip() in one_line
    assert len(one_line) < 1000


def test_a_miss_with_nothing_near_says_so(refusal):
    assert "Nothing in it is similar" in refusal(b"abc\n", "something else", "x")
    assert "Nothing in it is similar" in refusal(b"", " ", "x")


def test_several_matches_are_counted_and_located(refusal):
    assert "in 3 places, at lines 1, 3, 4." in refusal(b"x\ny\nx\nx", "x\n", "z\n")
    assert "in 2 places, at line 1." in refusal(b"aaa", "aa", "b")
    assert "at least 5,000 places, at lines 1, 2," in refusal(b"x\n" * 5000, "x", "y")


def test_the_summary_gives_the_lines_of_the_result(file):
    file.write_bytes(b"x\ny\nx\n")
    assert plan_edit(str(file), "x", "a\nb", True).summary == "Replaced 2 places, at lines 1, 4."
    assert plan_edit(str(file), "y", "", False).summary == "Replaced 1 place, at line 2."


def test_pointless_or_malformed_strings_are_explained(refusal):
    assert "use write" in refusal(b"a\n", "", "b")
    assert "are the same" in refusal(b"a\n", "a", "a")
    assert "only in line endings" in refusal(b"a\n", "a\n", "a\r\n")
    assert "surrogate" in refusal(b"a\n", "a", "\ud83d")


def test_what_is_too_large_or_not_text_is_refused(refusal, file):
    assert "binary" in refusal(b"a\0", "a", "b")
    assert "damaged at byte 4" in refusal(b"\xff\xfea\0b", "a", "b")
    assert "The result is over 32 MiB" in refusal(b"a" * 50_000, "a", "b" * 50_000, True)
    assert "over 100,000 places" in refusal(b"a" * 100_001, "a", "b", True)
    os.truncate(file, MOST_BYTES + 1)
    with pytest.raises(ToolError, match="over 32 MiB"):
        plan_write(str(file), "a")
    os.mkfifo(file.with_name("fifo"))
    for path, kind in [(file.with_name("fifo"), "FIFO"), (file.parent, "folder"), ("/dev/null", "device")]:
        with pytest.raises(OSError, match=kind):
            plan_write(str(path), "a")


def test_a_read_only_file_is_refused_before_anyone_is_asked(file):
    file.touch(0o444)
    with pytest.raises(ToolError, match="read-only"):
        plan_write(str(file), "a")


def test_a_new_or_empty_file_gets_exactly_the_content(file):
    change = plan_write(str(file / "below"), "é\r\nb")
    assert (change.expected, change.old, change.new) == (None, None, "é\r\nb".encode())
    assert (change.summary, file.exists()) == ("Created the file, with 2 lines.", False)
    file.touch()
    assert plan_write(str(file), "é\r\nb").new == change.new


def test_writing_the_same_text_changes_nothing_and_says_so(file):
    file.write_bytes(b"\xef\xbb\xbfa\r\n")
    change = plan_write(str(file), "\ufeffa\n")
    assert change.new == change.old
    assert change.summary.startswith("Nothing changed")
