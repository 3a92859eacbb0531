"""Starting a host, in the background or as a service, and stopping it. The API has no part in either."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

from narya.config.environment import session_environment
from narya.daemon.service import Service, installed_service, refusal_file
from narya.errors import NaryaError, NoHostError, Problem
from narya.home import Home
from narya.home.lock import is_locked, locked_folder, registered_pid

_START_WAIT = 60
_STOP_WAIT = 15
_HANDSHAKE_WAIT = 5
_POLL = 0.01
_ASK_MANAGER_EVERY = 1


def is_listening(home: Home) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(home.socket)) == 0


def start_host(home: Home) -> bool:
    """See that a host is listening. Returns whether this call started it."""
    home.create()
    # Clients that start together take turns, so that they launch one host and not one each.
    with locked_folder(home.path):
        deadline = time.monotonic() + _START_WAIT
        while not is_listening(home):
            # A host that holds the lock and does not listen is on its way up, or on its way down.
            if not is_locked(home) and _launch(home, deadline):
                return True
            _pause(deadline, f"A host holds {home.lock}, but does not listen. See {home.host_log}")
    return False


def _launch(home: Home, deadline: float) -> bool:
    """False if another host got there first."""
    service = installed_service(home)
    return _start_service(service, deadline) if service else _spawn(home, deadline)


def _start_service(service: Service, deadline: float) -> bool:
    home, refusal = service.home, refusal_file(service.home)
    if cause := service.why_out_of_reach():
        raise NaryaError(
            Problem.LIFECYCLE,
            f"The host is installed as a service, but {service.manager} is out of reach.\n{cause}\n"
            "Run `narya service uninstall` to do without it.",
        )
    refusal.unlink(missing_ok=True)
    service.start()
    advice = f"See {home.host_log} and `{service.where_to_look}`."
    asked_at = time.monotonic()
    while not is_listening(home):
        has_ended = False
        if time.monotonic() - asked_at > _ASK_MANAGER_EVERY:
            has_ended, asked_at = not service.is_running(), time.monotonic()
        if has_ended or refusal.exists():
            if is_locked(home):
                return False
            ended = (
                f"The service ended as it started. {advice} If Narya has moved, install the service again."
            )
            raise NaryaError(Problem.LIFECYCLE, refusal.read_text("utf-8") if refusal.exists() else ended)
        _pause(deadline, f"The service's host did not start within {_START_WAIT} s. {advice}")
    return True


def background_command(home: Home) -> list[str]:
    """The command that starts a host through a shell. The shell exits at once, which detaches the host.

    The host cannot fork for itself, since macOS's system libraries are unsafe after a fork with no exec.
    """
    host = [sys.executable, "-P", "-m", "narya.host.background", "--detached", str(home.path)]
    return ["/bin/sh", "-c", '"$@" &', "sh", *host]


def _spawn(home: Home, deadline: float) -> bool:
    try:
        # The host holds stderr open until it is ready or has failed.
        launch = subprocess.run(
            background_command(home),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd="/",
            env=session_environment(os.environ),
            timeout=deadline - time.monotonic(),
            check=False,
        )
    except subprocess.TimeoutExpired:
        message = f"The host did not start within {_START_WAIT} s. See {home.host_log}"
        raise NaryaError(Problem.LIFECYCLE, message) from None
    message = launch.stderr.decode(errors="replace").strip()
    if is_listening(home) or is_locked(home):
        return is_listening(home) and not message
    raise NaryaError(Problem.LIFECYCLE, message or f"The host ended as it started. See {home.host_log}")


def stop_host(home: Home) -> int | None:
    """Stop the host and wait until it is gone. Returns its pid, or None if none was running."""
    pid = None
    if service := installed_service(home):
        pid = registered_pid(home) if is_locked(home) else None
        stop_service(service)
    # Even with a service, the host may be a `narya serve` of the user's own.
    return _signal_host(home) or pid


def stop_service(service: Service) -> None:
    """Wait until the manager runs no host. One that is out of reach is taken to run none."""
    service.stop()
    deadline = time.monotonic() + _STOP_WAIT
    while service.is_running():
        _pause(deadline, f"The service did not stop within {_STOP_WAIT} s. See `{service.where_to_look}`.")


def _signal_host(home: Home) -> int | None:
    # Imported here, because the bridge starts hosts and must stay small.
    from narya.client.blocking import Client
    from narya.operations import GetHost

    class AnyVersion(Client):
        def on_other_version(self, version: str) -> None:
            """Give no warning: a host of another version is one that should be stopped."""

    deadline = time.monotonic() + _STOP_WAIT
    while True:
        try:
            pid: int = json.loads(AnyVersion(home).fetch(GetHost(), _HANDSHAKE_WAIT))["pid"]
            break
        except NoHostError:
            if not is_locked(home):
                return None
            _pause(deadline, f"A host holds {home.lock}, but does not answer, so its pid cannot be checked.")
    if registered_pid(home) not in (pid, None):
        raise NaryaError(
            Problem.LIFECYCLE,
            f"{home.registration} names pid {registered_pid(home)}, but the host that answers is pid {pid}. "
            "Nothing was signalled.",
        )
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
    while not _has_ended(pid):
        _pause(deadline, f"The host (pid {pid}) did not stop within {_STOP_WAIT} s. See {home.host_log}")
    return pid


def _has_ended(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _pause(deadline: float, message: str) -> None:
    if time.monotonic() > deadline:
        raise NaryaError(Problem.LIFECYCLE, message)
    time.sleep(_POLL)
