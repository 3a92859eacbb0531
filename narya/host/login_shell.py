"""The environment that the user has in a new terminal."""

import json
import os
import pwd
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from tempfile import NamedTemporaryFile

from narya.config.environment import session_environment

_WAIT = 10
_POLL = 0.005
_BARE_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
# What systemd, launchd and desktops put in the PATH of a program that no shell started.
_SYSTEM_FOLDERS = """
    /bin /sbin /usr/bin /usr/sbin /usr/local/bin /usr/local/sbin /usr/games /usr/local/games
    /snap/bin /var/lib/snapd/snap/bin /run/wrappers/bin /run/current-system/sw/bin
"""
_DUMP = "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[1], 'w'))"


def with_login_path(
    given: Mapping[str, str], was_stopped: Callable[[], bool]
) -> tuple[dict[str, str], list[str]]:
    """The given environment. If its PATH has only system folders, the login shell's go in front."""
    folders = given.get("PATH", "").split(os.pathsep)
    if not {folder.rstrip("/") for folder in folders if folder} <= set(_SYSTEM_FOLDERS.split()):
        return dict(given), []
    login, diagnostics = login_environment(given, was_stopped)
    merged = dict.fromkeys(filter(None, [*login.get("PATH", "").split(os.pathsep), *folders]))
    return {**given, "PATH": os.pathsep.join(merged)}, diagnostics


def login_environment(
    inherited: Mapping[str, str], was_stopped: Callable[[], bool] = lambda: False
) -> tuple[dict[str, str], list[str]]:
    """The environment, and a diagnostic if the shell would not give it."""
    shell, account = "/bin/sh", {}
    with suppress(KeyError):
        user = pwd.getpwuid(os.getuid())
        shell = user.pw_shell or shell
        account = {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
    bare = {**account, **session_environment(inherited), "PATH": _BARE_PATH, "SHELL": shell, "TERM": "dumb"}
    try:
        return _ask(shell, bare, was_stopped), []
    except subprocess.TimeoutExpired:
        cause = f"took over {_WAIT} s"
    except OSError as error:
        cause = f"could not be run ({error.strerror})"
    except ValueError:
        cause = "ended without running our command"
    return bare, [f"environment: the login shell {shell} {cause}, so servers get a bare PATH"]


def _ask(shell: str, bare: Mapping[str, str], was_stopped: Callable[[], bool]) -> dict[str, str]:
    # The answer goes to a file: start-up scripts print banners, and leave daemons that hold a pipe open.
    with NamedTemporaryFile() as answer:
        script = shlex.join([sys.executable, "-I", "-S", "-c", _DUMP, answer.name])
        if shell.endswith("/bash") and sys.platform != "darwin":
            # A login bash does not read .bashrc, but the one that a Linux terminal starts below it does.
            # The first answer stands if .bashrc hands over to another program.
            script += "; " + shlex.join(["exec", shell, "-i", "-c", script])
        # The shell is interactive, because version managers such as nvm set PATH only then.
        process = subprocess.Popen(
            [shell, "-l", "-i", "-c", script],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=bare["HOME"] if os.access(bare.get("HOME", ""), os.X_OK) else "/",
            env=bare,
            start_new_session=True,
        )
        deadline = time.monotonic() + _WAIT
        while process.poll() is None:
            if was_stopped() or time.monotonic() > deadline:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                raise subprocess.TimeoutExpired(shell, _WAIT)
            time.sleep(_POLL)
        return dict(json.load(answer))
