import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from narya.permissions.commands.matching import first_match, rule_for, uncovered
from narya.permissions.commands.parsing import MAX_LENGTH, parse_command
from narya.permissions.commands.reading import only_reads
from narya.permissions.commands.tree import MAX_PARTS

BASH = shutil.which("bash")
PROGRAMS = ("pa", "pb", "pc")


def programs(text):
    command = parse_command(text)
    assert command.is_understood
    return sorted(part.words[0].text for part in command.parts if part.words)


@pytest.mark.parametrize(
    "text",
    [
        "a && b",
        "a ||\n b",
        "a &&\\\n b",
        "a | b &",
        "a\n# c\nb # d",
        "(a; { b; })",
        "if a; then b; fi",
        "while a; do b; done > log",
        "for f in $(a); do b; done",
        "case $(a) in x|y) b;; esac",
        "f() { a; b; }",
        'a "x $(b) y"',
        "a `b`",
        "a '<{x}>' | b",
        "a <(b)",
        "a > >(b)",
        "X=$(a) b",
        'a <<< "$(b)"',
        "a <<EOF\nx $(b)\nEOF",
        "a <<'EOF' | b\n$(c) `d`\nEOF",
        "a 'é $(c)' \"\\$(d)\" $((1 + 2)) ${x:-y} ${#x} ${x%.py} ${x[0]}; b",
    ],
)
def test_finds_every_command_wherever_it_is(text):
    assert programs(text) == ["a", "b"]


def test_words_are_read_as_bash_reads_them():
    (part,) = parse_command(r"""0<in X=1 "g"it pu\sh \ a 'b'\ c 2>&1 $'d\t' > out e""").parts
    assert [word.text for word in part.words] == ["git", "push", " a", "b c", "d\t", "e"]
    assert [word.text for word in part.assignments] == ["X=1"]
    assert [redirection.target.text for redirection in part.redirections] == ["in", "1", "out"]


@pytest.mark.parametrize(
    "text",
    [
        "a 'b",
        "a &&",
        "a\rb",
        "a\0b",
        "a\xa0b",
        "a \u202e b",
        "a \ud800",
        "gi\\\nt push",
        "a\n\\b",
        "$a b",
        "a* b",
        "{a,b}",
        "a $((x))",
        "a ${x[y]}",
        "a ${!x}",
        "a ${x@P}",
        "a ${PATH:=.}",
        'a "${x:-`b`}"',
        "a `b \\`c\\``",
        "a <<EOF\n`b`\nEOF",
        "a <<EOF\nEO\\\nF\nb\nEOF",
        "a {PATH}>/dev/null",
        "<&-a b",
        "a >&'$(b)'",
        "[ a || b ]",
        "[[ $x -eq 1 ]]",
        "test -v 'x[$(a)]'",
        "coproc a",
    ],
)
def test_what_could_be_misread_is_not_understood_and_never_allowed(text):
    command = parse_command(text)
    assert not command.is_understood
    assert uncovered(command, ["*", "a *"])
    assert not any(only_reads(part) or rule_for(part) for part in command.parts)


def test_a_parenthesis_that_would_end_a_substitution_in_the_bash_of_macos(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert parse_command("mac \"$(cat <<'EOF'\nfix(cli): x\nEOF\n)\"").is_understood
    assert not parse_command("mac \"$(cat <<'EOF'\n) $(b)\nEOF\n)\"").is_understood


@pytest.mark.parametrize(
    "rest",
    [
        "a " + "x" * MAX_LENGTH,
        "a;" * MAX_PARTS,
        "a $(" * 500 + ")" * 500,
        "(" * 20_000,
        "a <<E " * 2000,
        "a|" * 3000 + "a",
    ],
    ids=["long", "many parts", "deep", "unclosed", "here-documents", "pipes"],
)
def test_past_a_limit_a_command_is_not_understood_but_can_be_denied(rest):
    command = parse_command(f"git push; {rest}")
    assert not command.is_understood
    assert first_match(command, ["git push *"])


def test_parses_in_several_threads():
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(programs, (f"a{number} | b" for number in range(200))))
    assert found == [[f"a{number}", "b"] for number in range(200)]


SHAPES = [
    *("@ && @", "@ || @", "@; @", "@\n@", "@ | @", "(@)", "{ @; }", "! @", "@ # @", "if @; then @; fi"),
    *("for x in a; do @; done", "case a in a) @;; esac", "f() { @; }; f", "echo $(@)", 'echo "$(@)"'),
    *("echo `@`", "cat <(@)", "echo '@'", 'echo "@"', "x=$(@)", "echo ${x:-$(@)}", "echo $(( $(@) ))"),
    *("echo ${x[$(@)]}", "cat <<E\n$(@)\nE\n@", "cat <<'E'\n@\nE\n@", "cat <<-E\n\t`@`\n\tE\n", "@ > out"),
    *("cat <<E | @\nx\nE\n", "echo \"$(cat <<'E'\n@\nE\n)\"", "[ -n a ] && @", "[[ -n $(@) ]]", "@ 2>&1"),
    *("cat <<< $(@)", "@ < in", "X=1 @", "@ \\\n a", ">/dev/null @"),
]
COMMANDS = [
    *PROGRAMS,
    *("pa a", "'pb' \"a b\"", "p\\c", "echo a", "cat in", "sort in", "sort -o out in", "sort --ou=out in"),
    *("uniq in", "uniq in out", "sed -n 1p in", "sed -n wout in", "find . -name in", "find in -fprint out"),
    *("sort *", "printf %s a", "test -f in"),
]
NOISE = [*"\\'\"`$(){}[]#;&|<>!=*~- \t\n", "\\\n", "\\ ", "$(", "${", "<<", "E", " pa ", "\npb\n", "0", "é"]


def random_command(chance, depth=2):
    if not depth or chance.random() < 0.2:
        return chance.choice(COMMANDS)
    first, *rest = chance.choice(SHAPES).split("@")
    return first + "".join(random_command(chance, depth - 1) + piece for piece in rest)


def understood_commands(seed, count):
    chance = random.Random(seed)
    while count:
        text = random_command(chance)
        for _ in range(chance.randrange(4)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(NOISE) + text[at + chance.randrange(2) :]
        # No slash but that of /dev/null, and no `..` or `~`, so that nothing leaves the folder.
        is_contained = "/" not in text.replace(">/dev/null ", "") and ".." not in text and "~" not in text
        if is_contained and (command := parse_command(text)).is_understood:
            count -= 1
            yield command


class Shell:
    """Real bash, in a folder of its own, with only a few readers and programs that log their names."""

    def __init__(self, scratch):
        self.folder, self.log, self.bin = scratch / "work", scratch / "log", scratch / "bin"
        self.bin.mkdir()
        for name in PROGRAMS:
            (self.bin / name).write_text(f"#!/bin/sh\necho {name} >> {self.log}\n")
            (self.bin / name).chmod(0o755)
        for name in ("cat", "sort", "uniq", "sed", "find"):
            (self.bin / name).symlink_to(shutil.which(name))

    def run(self, text):
        """The logging programs that ran, and whether a file changed."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        files = {"in": b"b\na\n", "-oout": b""}
        for name, content in files.items():
            (self.folder / name).write_bytes(content)
        self.log.write_text("")
        # Reading the output to its end waits for background jobs too.
        subprocess.run(
            [BASH, "--norc", "-c", "--", text],
            cwd=self.folder,
            env={"PATH": str(self.bin), "FUNCNEST": "2"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
        )
        after = {file.name: file.read_bytes() for file in self.folder.iterdir()}
        return set(self.log.read_text().split()), after != files


def test_agrees_with_bash_on_what_runs_and_what_writes(scratch):
    shell = Shell(scratch)
    seen = set()
    for command in understood_commands(seed=1, count=400):
        ran, changed = shell.run(command.text)
        is_reading = all(map(only_reads, command.parts))
        assert ran <= {part.words[0].text for part in command.parts if part.words}, command.text
        assert not (changed and is_reading), command.text
        seen |= ran | {("changed", changed), ("reading", is_reading)}
    assert seen >= {*PROGRAMS, ("changed", True), ("reading", True)}


def test_an_offered_rule_covers_its_part():
    offers = [
        (command, part, rule)
        for command in understood_commands(seed=2, count=500)
        for part in command.parts
        if (rule := rule_for(part))
    ]
    assert len(offers) > 500
    for command, part, rule in offers:
        assert part not in uncovered(command, [rule]), rule
