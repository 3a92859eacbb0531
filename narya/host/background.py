"""What `narya start` runs. It holds stderr open until it is ready, and writes there only why it cannot be."""

import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from narya.claim import claim_home
from narya.errors import NaryaError
from narya.home import Home
from narya.host.login_shell import login_environment


def main(home: Home) -> None:
    with claim_home(home):
        with ThreadPoolExecutor(1) as pool:
            asked = pool.submit(login_environment, dict(os.environ))
            # The shell and the imports each take a good part of a second.
            from narya.host.process import run_until_signalled
        environment, diagnostics = asked.result()
        os.environ.clear()
        os.environ.update(environment)
        run_until_signalled(
            home, stderr_level=logging.CRITICAL, diagnostics=diagnostics, on_ready=_close_stderr
        )


def _close_stderr() -> None:
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())


if __name__ == "__main__" and os.fork() == 0:
    os.setsid()
    try:
        main(Home(sys.argv[1]))
    except NaryaError as error:
        sys.exit(error.message)
