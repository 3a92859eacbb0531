import os
import shutil
import subprocess

import pytest

from narya.permissions.commands.parsing import parse_command
from narya.permissions.commands.reading import is_harmless, only_reads
from narya.permissions.locations import is_within


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def reads(text):
    return all(map(only_reads, parse_command(text).parts))


def test_commands_that_only_read():
    for text in lines("""
        cd sub && ls -la *.py | head -5 2>/dev/null
        cat $f < in | sort -rn -k 2 | uniq -c | cut -d: -f1 | tr a b | wc -l
        grep -rn --include='*.py' -A3 x . || true
        rg -n -g '*.py' x src/*.py
        find . -name '*.py' -not -path './.git/*' -print
        sed -n '1,20p;40p' a
        [ -f "$a" ] && printf '%s' "$a"
        git -C sub --no-pager log --oneline -5 --since yesterday HEAD@{1} -- a
        git status -sb; git diff --stat; git show HEAD:a; git branch -a; git rev-parse --show-toplevel
    """):
        assert reads(text), text


def test_commands_that_might_do_more():
    for text in lines(r"""
        ls > out
        { ls; } >> out
        A=1 ls
        ./ls
        echo $(rm a)
        cat < /dev/tcp/127.0.0.1/1
        cat < $a
        find . -delete
        find . -exec rm {} \;
        find . -fprint out
        find . $a
        sort -ro out
        sort --out=out
        sort --compress-program=a
        sort *
        sort a$b
        uniq a b
        uniq a*
        rg --pre a b
        rg -z a
        sed -i 1p a
        sed -n '1p;w out' a
        file -C
        printf -v PATH .
        printf %n PATH
        test $a
        git -c core.pager=a log
        git diff --output=out
        git diff --ext-diff
        git log -n --output=out
        git log --format=%GS
        git branch new
        git branch -D old
        git tag v1
        git remote add a b
        git $a
    """):
        assert not reads(text), text


class Project:
    def __init__(self, scratch):
        self.root, self.home = scratch / "project", scratch / "user"
        self.private = self.home / ".ssh"
        for folder in (self.root / "sub", self.private, self.home / "notes"):
            folder.mkdir(parents=True)
        for file in (self.root / "a.py", self.root / "sub/b.py", self.private / "key"):
            file.write_text("text\n")
        (self.root / "sub/link.txt").symlink_to(self.private / "key")
        (self.root / "notes").symlink_to(self.home / "notes")
        self.environment = {"PATH": os.defpath, "HOME": str(self.home), "GIT_CONFIG_NOSYSTEM": "1"}

    def git(self, *arguments):
        subprocess.run(
            ["git", *arguments], cwd=self.root, env=self.environment, check=True, capture_output=True
        )

    def may_read(self, path):
        real = os.path.realpath(path)
        return not is_within(real, str(self.private)) and not is_within(str(self.private), real)

    def is_in_workspace(self, path):
        return is_within(os.path.realpath(path), str(self.root))

    def verdicts(self, text, **variables):
        command = parse_command(text)
        context = (str(self.root), self.environment | variables, self.may_read, self.is_in_workspace)
        return [is_harmless(part, command, *context) for part in command.parts]

    def allows(self, text, **variables):
        return all(self.verdicts(text, **variables))


@pytest.fixture
def project(scratch):
    return Project(scratch)


@pytest.fixture
def repository(project):
    project.git("init")
    project.git("remote", "add", "origin", "../other")
    return project


def test_ordinary_reading_is_harmless(project):
    for text in lines("""
        ls -la; pwd; echo "$HOME" done $?
        cd sub && cat b.py | head -n 3
        cd sub && cat ../a.py; cd ..
        wc -l *.py sub/*.py < a.py
        grep -rn text . 2>/dev/null
        find . -name '*.py'
        ls ~/notes
        diff a.py sub/b.py
    """):
        assert project.allows(text), text


def test_reading_what_is_private_is_not(project):
    (project.root / "here").symlink_to("/proc/self/cwd")
    for text in lines("""
        cat ~/.ssh/key
        cat ../user/.ssh/key
        cat < ~/.ssh/key
        { cat; } < sub/link.txt
        cat sub/*.txt
        cat s*/link.txt
        cat sub/link.tx[t]
        cat sub/{link,b}.txt
        cat $HOME/.ssh/key
        cat $(echo sub/link.txt)
        cd sub; cat link.txt
        cd; cat .ssh/key
        cd ~ && grep -r text
        cd ~ && grep -r text -A 3
        cd ~ && find -name key
        cd notes; cat ../.ssh/key
        cd notes/../.ssh; cat key
        pushd sub; cat link.txt
        grep -R text .
        grep -fsub/link.txt a.py
        wc --files0-from=sub/link.txt
        find -L .
        diff sub notes
        echo ~/.ssh/*
        echo $TOKEN
        cat <<< $TOKEN
        case $TOKEN in a*) echo a;; esac
        cat /proc/self/environ
        cat here/sub/link.txt
    """):
        assert not project.verdicts(text)[-1], text
    assert not project.allows("cat <<E\n$TOKEN\nE")
    assert not project.allows("cd sub; cat key", CDPATH=str(project.home))


def test_a_file_named_like_an_option_makes_a_pattern_unsafe(project):
    assert project.allows("grep text *.py")
    (project.root / "-Rf.py").touch()
    assert not project.allows("grep text *.py")


def test_a_program_that_is_replaced_is_not_harmless(project):
    shutil.copy(shutil.which("true"), project.root / "sub/ls")
    assert project.allows("cat a.py", PATH=f"{project.root}/sub:{os.defpath}")
    assert not project.allows("ls", PATH=f"{project.root}/sub:{os.defpath}")
    assert not project.allows("cd sub && ls", PATH=f":{os.defpath}")
    assert not project.allows("ls", BASH_ENV="a.py")
    assert not project.allows("ls", **{"BASH_FUNC_ls%%": "() { :; }"})
    for before in ("PATH=sub", "export PATH=sub", "source a.py", "ls() { :; }"):
        assert not project.verdicts(f"{before}; ls")[-1], before


def test_reading_a_plain_repository_is_harmless(repository):
    assert repository.verdicts("cd sub && git status && git commit -m x") == [True, True, False]
    assert repository.allows("git -C sub log -3 && git diff -- a.py")
    assert not repository.allows("git diff ~/.ssh/key a.py")
    assert not repository.allows("git status", GIT_EXTERNAL_DIFF="a")


@pytest.mark.parametrize(
    "key", ["core.fsmonitor", "core.pager", "diff.a.textconv", "filter.a.clean", "remote.origin.promisor"]
)
def test_a_repository_that_names_a_program_is_not_harmless(repository, key):
    repository.git("config", key, "true")
    assert not repository.allows("git status")


def test_nor_is_one_that_names_it_in_another_file(repository):
    repository.git("config", "include.path", "../included")
    repository.git("config", "extensions.worktreeConfig", "true")
    assert repository.allows("git status")
    for name in ("included", ".git/config.worktree", ".git/hooks/post-index-change"):
        (repository.root / name).parent.mkdir(exist_ok=True)
        (repository.root / name).write_text("[core]\nfsmonitor = true\n")
        assert not repository.allows("git status"), name
        (repository.root / name).unlink()


def test_nor_is_one_with_a_submodule_checked_out(repository):
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    assert repository.allows("git status")
    repository.git("init", "module")
    assert not repository.allows("git status")


def test_the_users_own_git_config_is_trusted_unless_the_workspace_supplies_its_program(repository):
    repository.git("config", "--global", "filter.a.clean", "cat")
    assert repository.allows("git status")
    shutil.copy(shutil.which("true"), repository.root / "cat")
    assert not repository.allows("git status", PATH=f"{repository.root}:{os.defpath}")
