"""A home's service, and what we ask of the manager that runs it: systemd or launchd."""

import os
import re
import subprocess
import sys
import zlib
from abc import ABC, abstractmethod
from pathlib import Path

from narya.errors import NaryaError, Problem
from narya.home import Home

_MANAGER_WAIT = 30
_NOT_TEXT = "[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]"
_STOP_WAIT = 15
_EX_CONFIG = 78

_UNIT = """\
[Unit]
Description=Narya, a host for agents and MCP tool servers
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


def refusal_file(home: Home) -> Path:
    """Where a service's host says why it would not start, since its stderr goes to the manager."""
    return home.logs / "refusal.log"


class Service(ABC):
    """Its name and file depend on the home alone, because agents strip variables from their bridges."""

    manager: str
    file: Path
    where_to_look: str
    _program: tuple[str, ...]
    _harmless_query: tuple[str, ...]
    _stop_request: tuple[str, ...]

    def __init__(self, home: Home) -> None:
        self.home = home
        path = Path(os.path.realpath(home))
        is_default = path == Path(os.path.realpath(Path.home() / ".config/narya"))
        self.name = "narya" if is_default else f"narya-{zlib.crc32(bytes(path)):08x}"

    @abstractmethod
    def definition(self) -> bytes:
        """What belongs in `file`. Raises `NaryaError` for a path that cannot be written there."""

    @abstractmethod
    def enable(self) -> None:
        """Have the manager run `file` at each login."""

    @abstractmethod
    def remove(self) -> None:
        """Undo `enable` and delete `file`, even if the manager is out of reach."""

    @abstractmethod
    def start(self) -> None:
        """May return before the host listens."""

    @abstractmethod
    def is_running(self) -> bool: ...

    def stop(self) -> None:
        """May return before the host has ended. It also calls off a restart that is due."""
        self._run(*self._stop_request)

    def why_out_of_reach(self) -> str | None:
        result = self._run(*self._harmless_query)
        return _describe_failure(result) if result.returncode else None

    def _command(self, refusal_status: int) -> list[str]:
        for path in (sys.executable, str(self.home.path)):
            if re.search(_NOT_TEXT, path):
                raise NaryaError(
                    Problem.LIFECYCLE,
                    f"A service cannot name {path!r}, which has a control character or is not UTF-8. "
                    "Use another folder.",
                )
        options = ["--home", str(self.home.path), "--login-shell", "--refusal-status", str(refusal_status)]
        return [sys.executable, "-P", "-m", "narya", "serve", *options]

    def _run(self, *words: str) -> subprocess.CompletedProcess[str]:
        command = [*self._program, *words]
        try:
            return subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                # systemctl finds the manager by this, and most agents do not pass it to their bridges.
                env={"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **os.environ},
                timeout=_MANAGER_WAIT,
                check=False,
            )
        except OSError as error:
            cause = f"{command[0]} cannot be run: {error.strerror}"
        except subprocess.TimeoutExpired:
            cause = f"no answer within {_MANAGER_WAIT} s"
        return subprocess.CompletedProcess(command, 1, "", cause)

    def _run_checked(self, *words: str) -> None:
        if (result := self._run(*words)).returncode:
            raise NaryaError(Problem.LIFECYCLE, f"{_describe_failure(result)}\nSee `{self.where_to_look}`.")


def _describe_failure(result: subprocess.CompletedProcess[str]) -> str:
    return f"`{' '.join(result.args)}` failed: {result.stderr.strip() or f'exit code {result.returncode}'}"


class Systemd(Service):
    manager = "systemd"
    _program = ("systemctl", "--user")
    _harmless_query = ("show-environment",)

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._unit = f"{self.name}.service"
        self._stop_request = ("stop", self._unit)
        self.file = Path.home() / ".config/systemd/user" / self._unit
        self.where_to_look = f"systemctl --user status {self._unit}"

    def definition(self) -> bytes:
        python, *arguments = self._command(_EX_CONFIG)
        if re.search(r"""["'\\]""", python):
            raise NaryaError(
                Problem.LIFECYCLE,
                f"systemd runs no program with a quote or a backslash in its path, as {python} has. "
                "Install Narya in another folder.",
            )
        # The colon turns off the expansion of $NAME.
        command = " ".join(map(_unit_word, [f":{python}", *arguments]))
        return _UNIT.format(command=command, refusal_status=_EX_CONFIG, stop_wait=_STOP_WAIT).encode()

    def enable(self) -> None:
        # The unit is named by its path, so that a manager with another XDG_CONFIG_HOME links to it.
        self._run_checked("enable", str(self.file))
        self._run_checked("daemon-reload")

    def remove(self) -> None:
        self._run("disable", self._unit)
        (self.file.parent / "default.target.wants" / self._unit).unlink(missing_ok=True)
        self.file.unlink(missing_ok=True)
        self._run("daemon-reload")
        self._run("reset-failed", self._unit)

    def start(self) -> None:
        # The limit on starts is meant for crashes, but counts the ones that were asked for too.
        self._run("reset-failed", self._unit)
        self._run_checked("start", self._unit)

    def is_running(self) -> bool:
        return self._run("is-active", self._unit).stdout.strip() in ("active", "deactivating")


def _unit_word(word: str) -> str:
    if re.fullmatch(r"[\w/.:-]+", word, re.ASCII):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


class Launchd(Service):
    manager = "launchd"
    _program = ("launchctl",)

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._label, self._domain = f"local.{self.name}", f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{self._label}"
        self._harmless_query, self._stop_request = ("print", self._domain), ("bootout", self._target)
        self.file = Path.home() / "Library/LaunchAgents" / f"{self._label}.plist"
        self.where_to_look = f"launchctl print {self._target}"

    def definition(self) -> bytes:
        # Imported here, because the bridge loads this module and must stay small.
        import plistlib

        agent = {
            "Label": self._label,
            # launchd restarts after every status but 0, so that is what a refusal has to exit with.
            "ProgramArguments": self._command(refusal_status=0),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ExitTimeOut": _STOP_WAIT,
            # An agent waits on every call, and launchd would otherwise ration the host's CPU and disk.
            "ProcessType": "Interactive",
        }
        return plistlib.dumps(agent, sort_keys=False)

    def enable(self) -> None:
        self._run_checked("enable", self._target)

    def remove(self) -> None:
        self.file.unlink(missing_ok=True)

    def start(self) -> None:
        if self._run("print", self._target).returncode:
            self._run_checked("bootstrap", self._domain, str(self.file))
        else:
            self._run_checked("kickstart", self._target)

    def is_running(self) -> bool:
        result = self._run("print", self._target)
        return result.returncode == 0 and "state = not running" not in result.stdout


MANAGERS: dict[str, type[Systemd | Launchd]] = {"systemd": Systemd, "launchd": Launchd}
NATIVE_MANAGER = "launchd" if sys.platform == "darwin" else "systemd"


def installed_service(home: Home) -> Service | None:
    services = (kind(home) for kind in MANAGERS.values())
    # Unlike `Path.is_file`, `os.path.isfile` does not raise for a folder that we may not enter.
    return next((service for service in services if os.path.isfile(service.file)), None)  # noqa: PTH113
