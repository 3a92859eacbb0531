"""A host that no terminal started.

As a program, this is what `narya start` runs. It holds stderr open until it is ready, and writes there only
why it cannot be.
"""

import logging
import os
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from narya.claim import claim_home
from narya.errors import NaryaError
from narya.home import Home
from narya.host.login_shell import login_environment
from narya.startup import loading_code


def run_host(
    home: Home,
    find_environment: Callable[[Mapping[str, str]], tuple[dict[str, str], list[str]]],
    *,
    stderr_level: int,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    """Be the home's host until signalled, in the environment that `find_environment` makes of ours."""
    # The claim comes first, so that a second host is refused at once.
    with claim_home(home):
        with ThreadPoolExecutor(1) as pool, loading_code():
            asked = pool.submit(find_environment, dict(os.environ))
            # The shell and the imports each take a good part of a second.
            from narya.host.process import run_until_signalled
        environment, diagnostics = asked.result()
        os.environ.clear()
        os.environ.update(environment)
        run_until_signalled(home, stderr_level=stderr_level, diagnostics=diagnostics, on_ready=on_ready)


def _close_stderr() -> None:
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())


if __name__ == "__main__" and os.fork() == 0:
    os.setsid()
    try:
        run_host(Home(sys.argv[1]), login_environment, stderr_level=logging.CRITICAL, on_ready=_close_stderr)
    except NaryaError as error:
        sys.exit(error.message)
