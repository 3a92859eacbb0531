import subprocess
from contextlib import suppress

import psutil
import pytest

from narya.daemon.lifecycle import stop_host
from narya.home import Home
from tests.support import NARYA


@pytest.fixture
def home(home):
    yield home
    stop_host(Home(home))


@pytest.fixture
def serve(home):
    """Starts `narya serve`, and kills whatever a failed test leaves of it."""
    hosts = []

    def serve(*args, **options):
        command = [*NARYA, "serve", "--home", home, *args]
        hosts.append(psutil.Popen(command, stderr=subprocess.PIPE, text=True, **options))
        return hosts[-1]

    yield serve
    for host in hosts:
        with suppress(psutil.NoSuchProcess):
            host.kill()
        host.wait()
        host.stderr.close()
