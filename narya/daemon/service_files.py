"""The text of the systemd unit and of the launchd agent."""

import re
import sys

from narya.errors import NaryaError, Problem
from narya.home import Home

_STOP_WAIT = 15
_EX_CONFIG = 78
# Controls, bytes that are not UTF-8, and the code points that neither format accepts.
_NOT_TEXT = "[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]"

_UNIT = """\
[Unit]
Description=Narya, a host for MCP tool servers
StartLimitIntervalSec=60
StartLimitBurst=5

[Service]
Type=exec
ExecStart={command}
Restart=on-failure
RestartSec=1
# A host that refuses to start, as with a broken config, would only refuse again.
RestartPreventExitStatus={refusal_status}
# SIGTERM, before the host is up.
SuccessExitStatus=143
# Only the host gets SIGTERM. It stops its servers itself.
KillMode=mixed
TimeoutStopSec={stop_wait}
# A server that runs out of memory must not take the host with it.
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


def systemd_unit(home: Home) -> bytes:
    python, *arguments = _command(home, _EX_CONFIG)
    if re.search(r"""["'\\]""", python):
        raise NaryaError(
            Problem.LIFECYCLE,
            f"systemd runs no program with a quote or a backslash in its path, as {python} has. "
            "Install Narya in another folder.",
        )
    # The colon turns off the expansion of $NAME.
    command = " ".join(map(_unit_word, [f":{python}", *arguments]))
    return _UNIT.format(command=command, refusal_status=_EX_CONFIG, stop_wait=_STOP_WAIT).encode()


def _unit_word(word: str) -> str:
    if re.fullmatch(r"[\w/.:-]+", word, re.ASCII):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def launchd_agent(home: Home, label: str) -> bytes:
    # Imported here, because the bridge loads this module and must stay small.
    import plistlib

    agent = {
        "Label": label,
        # launchd restarts after every status but 0, so that is what a refusal has to exit with.
        "ProgramArguments": _command(home, refusal_status=0),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ExitTimeOut": _STOP_WAIT,
        # An agent waits on every call, and launchd would otherwise ration the host's CPU and disk.
        "ProcessType": "Interactive",
    }
    return plistlib.dumps(agent, sort_keys=False)


def _command(home: Home, refusal_status: int) -> list[str]:
    for path in (sys.executable, str(home.path)):
        if re.search(_NOT_TEXT, path):
            raise NaryaError(
                Problem.LIFECYCLE,
                f"A service cannot name {path!r}, which has a control character or is not UTF-8. "
                "Use another folder.",
            )
    options = ["--home", str(home.path), "--login-shell", "--refusal-status", str(refusal_status)]
    return [sys.executable, "-P", "-m", "narya", "serve", *options]
