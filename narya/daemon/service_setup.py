"""Installing and removing a home's service."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from narya._util.masking import Secrets
from narya.config.loading import load_config
from narya.daemon.lifecycle import start_host, stop_host, stop_service
from narya.daemon.service import Service
from narya.errors import NaryaError, Problem
from narya.home import replace_private
from narya.home.lock import is_locked


def install_service(service: Service) -> None:
    """Leave the host running under the service, or else everything as it was."""
    home, definition = service.home, service.definition()
    home.check()
    if cause := service.why_out_of_reach():
        raise NaryaError(
            Problem.LIFECYCLE,
            f"There is no {service.manager} user manager within reach, so nothing was installed.\n{cause}\n"
            "`narya start` needs none. For another manager, have it run `narya serve --login-shell`.",
        )
    # A running host may be living on a config that no longer parses, and could not be brought back.
    load_config(home, os.environ, Secrets(), None)
    was_running = is_locked(home)
    with _changing(service):
        previous = service.file.read_bytes() if service.file.exists() else None
        service.file.parent.mkdir(parents=True, exist_ok=True)
        replace_private(service.file, definition)
    try:
        service.enable()
        stop_host(home)
        start_host(home)
    except BaseException as error:
        with suppress(NaryaError):
            _put_back(service, previous)
            if was_running:
                start_host(home)
        if isinstance(error, NaryaError):
            raise NaryaError(error.problem, f"Nothing was installed. {error.message}") from None
        raise


def _put_back(service: Service, previous: bytes | None) -> None:
    if previous is None:
        uninstall_service(service)
        return
    stop_service(service)
    with _changing(service):
        replace_private(service.file, previous)
    service.enable()


def uninstall_service(service: Service) -> None:
    """Stops the service's host, but not one that was started another way."""
    stop_service(service)
    with _changing(service):
        service.remove()


@contextmanager
def _changing(service: Service) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NaryaError(Problem.LIFECYCLE, f"{service.file} cannot be changed: {error.strerror}.") from None
