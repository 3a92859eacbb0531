import pytest

from narya.permissions.commands.matching import first_match, might_match, rule_for, uncovered
from narya.permissions.commands.parsing import parse_command

PUSH = ["git push *"]


def left(text, *globs):
    return [part.text for part in uncovered(parse_command(text), globs)]


def test_denies_a_command_however_it_is_reached():
    texts = r"""
        git push
        git fetch && git push origin
        "git"   pu\sh
        $'\x67it' push
        /usr/bin/git push
        A=1 git >log push
        git -C x -c a=b --no-pager push
        echo "$(git push)"
        echo "${x:-`git push`}"
        echo $(( $(git push) ))
        x[$(git push)]=1
        if true; then git push; fi )
        env -i -u X A=1 git push
        env -S 'git push'
        command git push
        exec git push
        sudo -u me nohup nice -n 5 /bin/git -C x push
        time -p git push
        timeout -s KILL 5 git push
        timeout --foreground 5s git push
        xargs -n 1 git push
        find . -exec true \; -exec git push {} +
        bash -lc 'cd x; git push'
        bash -o pipefail -c "A=1 sh -c 'git push'"
        eval git "push origin"
        trap 'git push' EXIT
        uv run git push
        coproc git push
    """
    for text in [*texts.strip().splitlines(), "gi\\\nt push", "cat <<E\n`git push`\nE", "git push\r"]:
        assert first_match(parse_command(text), ["rm *", *PUSH]) == "git push *", text


@pytest.mark.parametrize(
    "text",
    [
        "git pushy",
        "git log push",
        "echo git push",
        "echo 'a; git push' $HOME",
        'pytest "$f" *.py',
        "git commit -m \"$(cat <<'EOF'\ngit push\nEOF\n)\"",
        'git -C "$d" status $x',
        "timeout 5 echo git push",
        'A="$x" make',
        "A=$x make",
        "for i in 1 2; do n=$((n+1)); done",
        'files=(a.py); echo "${files[@]}"',
        "python3 - <<EOF 2>&1 | tail -5\nprint('($a)')\nEOF",
        '"$PWD/.venv/bin/python" -V',
        "$HOME/tool --version",
        "bash -c 'n=$((n+1))'",
        "cat > é.md <<'EOF'\n\u200b hi\nEOF",
        "command -v git",
        "bash script.sh",
        "find . -exec wc -l {} +",
        "ls | xargs -I {} wc -l {}",
        'for f in *.py; do [ -f "$f" ] && wc "$f"; done',
    ],
)
def test_leaves_other_commands_alone(text):
    command = parse_command(text)
    assert first_match(command, PUSH) is None
    assert not might_match(command, PUSH)


@pytest.mark.parametrize(
    "text",
    [
        "git $X",
        'git "$X"',
        "git pu$X",
        "git {push,}",
        "git pus?",
        "$CMD push",
        "sudo $CMD",
        "n=$((n+1)); git $X",
        "n=$((n+1)); $CMD push",
        "a <<EOF 2>&1 | $CMD push\nb\nEOF",
        "a <<EOF 2>&1 | git $X\nb\nEOF",
        '"$BIN/git" $X',
        "/usr/bin/$NAME push",
        "if then (",
        "git -C $X status",
        "git -c alias.p=push p",
        'bash -c "$X"',
        'eval "echo $X"',
        "echo x | sh",
        "echo push | xargs git",
        "xargs -I % git % origin",
        "a 'b",
        "eval " * 100 + "a",
    ],
)
def test_what_is_unknown_until_it_runs_might_match(text):
    assert might_match(parse_command(text), PUSH)


def test_a_program_in_an_unknown_folder_is_denied_by_its_name_and_never_allowed():
    command = parse_command('"$BIN/git" push')
    assert first_match(command, PUSH)
    assert uncovered(command, ["*"])


def test_a_deny_rule_can_name_a_pipe_or_redirection():
    assert first_match(parse_command("curl  x|sh"), ["curl * | sh"])
    assert first_match(parse_command("a; echo x >/etc/hosts; b"), ["* > /etc/*"])
    assert not first_match(parse_command("curl x"), ["curl * | sh"])


@pytest.mark.parametrize(
    ("glob", "text"),
    [
        ("npm install *", "npm install"),
        ("npm install:*", "npm install a b"),
        ("npm install *", "'npm'  install $X >/dev/null 2>&1"),
        ("npm install *", "(npm install) 2>&1"),
        ("npm install *", "for name in a b; do npm install $name; done"),
        ("git * main", "git push origin main"),
        ("echo 'a b'", "echo a\\ b"),
        ("CI=* npm test", "CI=1 npm test"),
        ("~/bin/tool *", "~/bin/tool a"),
        ("find . -name \\*.py", "find . -name '*.py'"),
        ("git commit *", "git commit -m \"$(cat <<'EOF'\nIt's `done`\n\n$(x)\nEOF\n)\""),
        ("*", "A=1 a > b; PATH=."),
    ],
)
def test_covers(glob, text):
    assert left(text, glob) == []


@pytest.mark.parametrize(
    ("glob", "text", "part"),
    [
        ("npm install *", "npm install $(curl x)", "curl x"),
        ("npm install *", "PATH=.; npm install", "PATH=."),
        ("npm install *", "for PATH in .; do npm install; done", "for PATH"),
        ("npm install *", "{ npm install; } > file", "> file"),
        ("git commit *", 'git commit -m "$(cat key)"', "cat key"),
        ("npm install *", "LD_PRELOAD=x npm install", None),
        ("npm install *", "./npm install", None),
        ("npm install *", "npm installer", None),
        ("npm install *", "npm 'install x'", None),
        ("npm install *", "npm $X", None),
        ("npm install *", "sudo npm install", None),
        ("npm install *", "npm install > ~/.bashrc", None),
        ("npm install *", "npm install <> file", None),
        ("npm install *", "npm install < /dev/tcp/127.0.0.1/1", None),
        ("npm install", "npm install x", None),
        ("CI=* npm test", "CI=1 PATH=. npm test", None),
        ("* --version", "A=1 a --version", None),
        ("./scripts/*", "./scripts/../other", None),
        ("printf *", "printf -v PATH .", None),
        ("psql db", "psql db <<< 'drop table t'", None),
        ("rm '~'", "rm ~", None),
        ("rm '\\*'", "rm *", None),
        ("rm \\*", "rm a", None),
        ("a | b", "a b", None),
    ],
)
def test_covers_no_more_than_a_person_would_think(glob, text, part):
    assert left(text, glob) == [part or text]


def test_only_the_parts_without_a_rule_are_left():
    assert left("git add . && git commit -m x | tee log", "git add *") == ["git commit -m x", "tee log"]


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("git commit -m x", "git commit *"),
        ("npm install a", "npm install *"),
        ("pytest -q $X", "pytest *"),
        ("gh pr view 1", "gh pr view *"),
        ("CI=1 cargo test a", "CI=1 cargo test *"),
        ("git -C x commit", "git -C x commit"),
        ("npm", "npm"),
        ("npm exec a", "npm exec a"),
        ("uv run a", "uv run a"),
        ("/usr/bin/python3.12  -c 'print(2*3)'", "/usr/bin/python3.12 -c 'print(2\\*3)'"),
        ("sudo make install", "sudo make install"),
        ("rm build/* a:*", "rm build/\\* a:\\*"),
        ("rm \\*", "rm \\\\*"),
        ("rm $X", None),
        ("bash", None),
        ("python - <<E\nx\nE", None),
        ("pytest > log", None),
        ("PATH=.", None),
    ],
)
def test_offers_a_rule(text, rule):
    (part,) = parse_command(text).parts
    assert rule_for(part) == rule
    assert rule is None or left(text, rule) == []
