"""Real git repositories for tests."""

import os
import subprocess

_IDENTITY = ("-c", "user.name=Ada", "-c", "user.email=ada@example.com")


def git(directory, *arguments):
    variables = {"PATH": os.defpath + os.pathsep + os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    argv = ["git", *_IDENTITY, *map(str, arguments)]
    return subprocess.check_output(argv, cwd=directory, env=variables, text=True).strip()


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def commit(root, files):
    write(root, files)
    git(root, "add", "--all")
    git(root, "commit", "-qm", "Work")


def new_repository(root, files, *options):
    root.mkdir(parents=True)
    git(root, "init", "-q", "--template=", "--initial-branch=main", *options)
    commit(root, files)
    return root


def write_program(path, trace):
    """A program that only notes in `trace` that it ran."""
    write(path.parent, {path.name: f'#!/bin/sh\necho "$0 $*" >> {trace}\n'})
    path.chmod(0o755)
    return path


def name_programs(root, trace):
    """Make a repository name a program in every way that git has."""
    folder = root / ".git"
    program = write_program(folder / "program", trace)
    for hook in ("post-checkout", "post-index-change", "reference-transaction"):
        write_program(folder / "hooks" / hook, trace)
        write_program(folder / "other-hooks" / hook, trace)
    attributes = "* filter=a=b diff=d merge=m\n*.md filter=included\n*.py filter=long\n"
    config = f"""
        [core]
        fsmonitor = {program}
        hooksPath = {folder}/other-hooks
        pager = {program}
        editor = {program}
        sshCommand = {program}
        alternateRefsCommand = {program}
        [hook "named"]
        command = {program}
        event = reference-transaction
        event = post-index-change
        [filter "a=b"]
        clean = {program}
        smudge = {program}
        required = true
        [filter "long"]
        process = {program}
        [diff]
        external = {program}
        [diff "d"]
        textconv = {program}
        command = {program}
        [merge "m"]
        driver = {program}
        [pager]
        branch = {program}
        [gpg]
        program = {program}
        [log]
        showSignature = true
        [credential]
        helper = {program}
        [submodule]
        recurse = true
        [alias]
        worktree = !{program}
        [include]
        path = included
    """
    included = f'[filter "included"]\nclean = {program}\nsmudge = {program}\n'
    config = (folder / "config").read_text() + config
    write(folder, {"config": config, "included": included, "info/attributes": attributes})
