"""How much of a command to remember, when a person says not to ask again."""

import re

from narya.permissions.commands.parts import Part
from narya.permissions.commands.words import names
from narya.permissions.commands.wrappers import SHELLS, WRAPPERS, program_name, reads_script_from_input

_INTERPRETER = re.compile(r"(?:python|pypy|node|nodejs|deno|bun|ruby|perl|php|lua|tclsh|Rscript|pwsh)[\d.]*")
# Their arguments decide what is run, destroyed, read or sent.
_EXACT = names("""
    eval source . trap alias export set shopt hash enable cd pushd su find awk gawk sed java osascript open
    xdg-open bunx pipx parallel script tmux screen vi vim emacs less man gdb sqlite3 psql mysql redis-cli rm
    rmdir mv cp ln dd shred truncate tee install patch tar zip unzip chmod chown chgrp kill pkill killall
    mount umount mkfs crontab shutdown reboot curl wget ssh scp sftp rsync nc ncat netcat socat telnet ftp
    cat head tail grep rg sort uniq cut diff base64 narya
""")
_WITH_SUBCOMMANDS = names("""
    git gh npm pnpm yarn uv pip pip3 poetry pdm pipenv conda cargo rustup go docker podman kubectl helm
    terraform aws gcloud az apt apt-get brew dnf gem bundle composer dotnet mvn gradle make just systemctl
""")
_EXACT_SUBCOMMANDS = names("""
    run exec x dlx tool create init api config rm rmi remove delete destroy prune clean reset restore
    checkout push publish rebase bisect submodule filter-branch clone apply
""")
# Their subcommands have subcommands.
_GROUPS = re.compile(
    r"(?:gh|aws|gcloud|az) .*|uv pip|go mod|git (?:stash|remote|worktree)|docker (?!build|ps|logs).*"
)


def words_to_keep(part: Part) -> int | None:
    """How many words go before ` *`, or None if only the exact command is safe to offer."""
    name = program_name(part.words[0])
    if name in _EXACT or name in WRAPPERS or name in SHELLS or _INTERPRETER.fullmatch(name):
        return None
    if name not in _WITH_SUBCOMMANDS:
        return 1
    length = 3 if _GROUPS.fullmatch(" ".join([name, *(word.text for word in part.words[1:2])])) else 2
    subcommands = [word.spelling for word in part.words[1:length]]
    if len(subcommands) < length - 1 or not all(re.fullmatch(r"[a-z][\w:-]*", text) for text in subcommands):
        return None
    return length if _EXACT_SUBCOMMANDS.isdisjoint(subcommands) else None


def runs_its_input(part: Part) -> bool:
    """Whether even the exact command says nothing of what it will do."""
    name = program_name(part.words[0])
    is_interpreter = name in SHELLS or bool(_INTERPRETER.fullmatch(name))
    return name == "xargs" or (is_interpreter and reads_script_from_input(part.words[1:]))
