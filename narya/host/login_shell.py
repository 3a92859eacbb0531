"""The environment that the user has in a new terminal."""

import json
import os
import pwd
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from tempfile import NamedTemporaryFile

from narya.environment import session_environment

_WAIT = 10
_BARE_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
_DUMP = "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[1], 'w'))"


def login_environment(inherited: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The environment, and a diagnostic if the shell would not give it."""
    shell = "/bin/sh"
    with suppress(KeyError):
        shell = pwd.getpwuid(os.getuid()).pw_shell or shell
    bare = {**session_environment(inherited), "PATH": _BARE_PATH, "SHELL": shell, "TERM": "dumb"}
    try:
        return _ask(shell, bare), []
    except subprocess.TimeoutExpired:
        cause = f"took over {_WAIT} s"
    except OSError as error:
        cause = f"could not be run ({error.strerror})"
    except ValueError:
        cause = "ended without running our command"
    return bare, [f"environment: the login shell {shell} {cause}, so servers get a bare PATH"]


def _ask(shell: str, bare: Mapping[str, str]) -> dict[str, str]:
    # A file, because start-up scripts print banners, and leave daemons that would hold a pipe open.
    with NamedTemporaryFile() as answer:
        # Interactive too, because version managers such as nvm set PATH only for interactive shells.
        process = subprocess.Popen(
            [shell, "-l", "-i", "-c", shlex.join([sys.executable, "-I", "-S", "-c", _DUMP, answer.name])],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=bare["HOME"] if os.access(bare.get("HOME", ""), os.X_OK) else "/",
            env=bare,
            start_new_session=True,
        )
        try:
            process.wait(_WAIT)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise
        return dict(json.load(answer))
