"""Narya in processes that cannot grow past a cap, so that reading without a bound fails the test."""

import resource
import subprocess
from contextlib import contextmanager

import narya
from narya.daemon.lifecycle import stop_host
from narya.home import Home
from tests.support import run_narya, write_config

MEMORY = 768 * 1024 * 1024
SECONDS = 30


def cap_memory():
    # Not the address space, of which each thread reserves far more than it uses.
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))


def run_capped(home, *args, **options):
    options.setdefault("stdin", subprocess.DEVNULL)
    return run_narya(home, *args, preexec_fn=cap_memory, timeout=SECONDS, **options)


def refusal_by(home, *args, **options):
    result = run_capped(home, *args, **options)
    assert result.returncode in (1, 2), result
    assert "Traceback" not in result.stderr
    return result.stderr


@contextmanager
def capped_host(home, servers, env=None, **sections):
    """It must end the block as the same process, and with no unexpected error in its log."""
    write_config(home, servers, **sections)
    try:
        assert run_capped(home, "start", env=env).returncode == 0
        run_capped(home, "status", "--wait", env=env)
        client = narya.Client(home)
        pid = client.host().pid
        yield client
        assert client.host().pid == pid
        assert "Traceback" not in Home(home).host_log.read_text()
    finally:
        stop_host(Home(home))
