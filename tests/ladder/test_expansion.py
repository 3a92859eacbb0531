import subprocess

import pytest

from narya.errors import NaryaError, Problem
from narya.ladder.expansion import MAX_CHARACTERS, File, Shell, as_text, expand
from tests.ladder.sample_entries import entry


def text(body, arguments="", fields=None, **others):
    return as_text(expand(entry(body, fields, **others), arguments, {"CLAUDE_SESSION_ID": "s1"}))


def marked(body, arguments="", **others):
    return [each for each in expand(entry(body, **others), arguments, {}) if not isinstance(each, str)]


@pytest.mark.parametrize(
    ("body", "arguments", "expected"),
    [
        ("<$ARGUMENTS> ${ARGUMENTS} $ARGUMENTS_X", ' a  "b" ', '<a  "b"> a  "b" $ARGUMENTS_X'),
        ("<$ARGUMENTS>", "", "<>"),
        ("$ARGUMENTS[1] $ARGUMENTS[0] $ARGUMENTS[2]", "a b", "b a $ARGUMENTS[2]"),
        ("$2, $1. $3", "a 'b c'", "b c, a. $3"),
        ("$1 $0", "a b", "b a"),
        ("$1 costs $0", "a", "a costs $0"),
        ("$1\n```bash\necho $0 $1\n```", "a", "a\n```bash\necho $0 a\n```"),
        ("$1-$2 src/$1/x ${1}s", "a b", "a-b src/a/x as"),
        ("${1:-x} ${2:-y}", "a", "a y"),
        ("$@|${@:2}|${@:2:1}|${@:9}", "a b c", "a b c|b c|b|"),
        (r"\$1 \$ARGUMENTS \$1.50 $$1 $1", "a", "$1 $ARGUMENTS $1.50 $$1 a"),
        ("$1|$2|$3", "don't say \"it's", "don't|say|\"it's"),
        ("$1|$2|$3", r'--m="a b" c\ d ""', "--m=a b|c d|"),
        ("$1 $2", "$2 $ARGUMENTS", "$2 $ARGUMENTS"),
        ("${CLAUDE_SESSION_ID} $CLAUDE_SESSION_ID ${HOME}", "", "s1 $CLAUDE_SESSION_ID ${HOME}"),
        ("Go.", "a b", "Go.\n\nARGUMENTS: a b"),
        ("Go to $1.\n", "a b", "Go to a.\n\nARGUMENTS: a b"),
        ("Go.", " ", "Go."),
    ],
)
def test_placeholders_take_the_arguments(body, arguments, expected):
    assert text(body, arguments) == expected


@pytest.mark.parametrize("names", [["from", "to"], "from to", "from, to", "[from, 'to']"])
def test_arguments_can_have_names(names):
    assert text("$from>${to} $total", "a b", {"arguments": names}) == "a>b $total"
    assert text("$from>$to", "a", {"arguments": names}) == "a>"


@pytest.mark.parametrize(
    "body",
    [
        "$1.50, $1,200, $2M, $10, $1/month, $2 per user, $1-2, $0-$500K, $1 million, only $5",
        "Run `awk '{print $1}'`.",
        '```bash\nname=$1\nrun "$@"\n```',
        "$ARGUMENTS[99]\n~~~sql\nSELECT $1\n~~~",
        "```markdown\n```bash\nls\n```\nUse $1\n```",
    ],
)
def test_prices_and_code_are_spared(body):
    assert text(body, "a b c d e") == f"{body}\n\nARGUMENTS: a b c d e"


@pytest.mark.parametrize(
    "code",
    [
        "```sql\nSELECT $1\n```",
        "```sh\n#!/bin/sh\necho $1\n```",
        "```\nf() {\n echo $1\n}\n```",
        "!`awk '{$1}'`",
    ],
)
def test_code_keeps_its_own_parameters_in_a_file_that_has_placeholders(code):
    assert text(f"$1\n{code}", "a") == f"a\n{code}"


def test_a_skill_says_where_its_folder_is_and_may_talk_about_parameters():
    first, _, rest = text("`$1` in ${X}", "a", kind="skill", variables={"X": "$1"}).split("\n", 2)
    assert "/skills/it." in first
    assert rest == "`$1` in $1\n\nARGUMENTS: a"


def test_commands_and_files_are_segments_of_their_own():
    body = "A !`git status` (@src/a.py), @Makefile.\n```!\nls\npwd\n```\n@${CLAUDE_SKILL_DIR}/b.md"
    assert marked(body, variables={"CLAUDE_SKILL_DIR": "/a b"}) == [
        Shell("git status", "!`git status`"),
        File("src/a.py", "@src/a.py"),
        File("Makefile", "@Makefile"),
        Shell("ls\npwd", "```!\nls\npwd\n```"),
        File("/a b/b.md", "@/a b/b.md"),
    ]
    assert text(body) == body


@pytest.mark.parametrize(
    "body",
    [
        "me@example.com @alice",
        "`see @a.py`",
        "`a!` or `b`",
        "`a !` or `b`",
        "```\n!`ls` @a.py\n```",
        "```!\nls",
    ],
)
def test_what_only_looks_like_a_command_or_a_file_is_text(body):
    assert expand(entry(body), "", {}) == [body]


@pytest.mark.parametrize("body", ["$ARGUMENTS", "@$1 @docs/$1 !$2", "Nothing."])
def test_arguments_start_no_command_and_attach_no_file(body):
    assert marked(body, "a.txt `ls` !`ls` @a.txt\n```!\nls\n```") == []


AWKWARD = 'a\'b "c" $(echo d) `echo e` $HOME; f\n* \\ # )\\'


@pytest.mark.parametrize(
    "command",
    [
        "printf %s ${X}",
        "printf %s '${X}'",
        'printf %s "${X}"',
        'printf %s "$(printf %s ${X})"',
        "printf %s \"$(printf %s '${X}')\"",
        'printf %s "$(true)${X}"',
        ": \"it's\" \\' '\"' ${HOME}; printf %s ${X}",
        "# it's ${X}\nprintf %s ${X}",
        'printf %s "$unset${X}"',
        "cat <<END\n${X}\nEND",
        "cat <<'END'\n${X}\nEND",
        ": <<END\nit's\nEND\nprintf %s ${X}",
    ],
)
def test_an_argument_stays_text_in_a_command(command, tmp_path):
    (shell,) = marked(f"```!\n{command.replace('${X}', '$ARGUMENTS[0]')}\n```", "x")
    assert "x" in shell.command
    (shell,) = marked(f"```!\n{command}\n```", variables={"X": AWKWARD})
    output = subprocess.check_output(["bash", "-c", shell.command], text=True, cwd=tmp_path)
    assert output.removesuffix("\n") == AWKWARD


def test_all_the_arguments_are_words_outside_quotes_and_one_text_inside():
    (shell,) = marked('!`printf "<%s>" $ARGUMENTS "$ARGUMENTS"`', "'a b' c;d")
    assert subprocess.check_output(["bash", "-c", shell.command], text=True) == "<a b><c;d><'a b' c;d>"


@pytest.mark.parametrize(
    "command",
    [
        "eval echo $1",
        'bash -c "echo $1"',
        "echo $(($1))",
        "echo `echo $1`",
        "echo ${a:-$1}",
        "echo $'$1'",
        "a[$1]=b",
    ],
)
def test_where_no_quoting_is_safe_only_a_plain_word_is_taken(command):
    body = f"```!\n{command}\n```"
    assert marked(body, "12")[0].command == command.replace("$1", "12")
    with pytest.raises(NaryaError, match="might read it as code"):
        marked(body, "a;b")


def test_an_argument_cannot_end_a_here_document():
    with pytest.raises(NaryaError, match="here-document"):
        marked("```!\ncat <<END\n$ARGUMENTS\nEND\n```", "a\nEND\nls")


@pytest.mark.parametrize("body", ["$ARGUMENTS " * 10_000, "!`echo $1` " * 10_000, "a" * 200_000], ids=len)
def test_a_huge_result_is_refused(body):
    with pytest.raises(NaryaError) as caught:
        text(body, "a" * (MAX_CHARACTERS // 20) + " " * (MAX_CHARACTERS * 9 // 10) + "b")
    assert caught.value.problem is Problem.TOO_LARGE
