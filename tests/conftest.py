import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from narya.wire.http_defaults import tls_context
from tests.tls import key_and_certificate

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A shell starts a background job with SIGINT ignored, which the commands that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

USERS_OWN = ("NARYA_HOME", "BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "COLUMNS", "LINES", "NO_COLOR")


@pytest.fixture
def scratch():
    """A folder with a path short enough for a socket, which pytest's own is not."""
    with tempfile.TemporaryDirectory(prefix="nt-", dir="/tmp") as folder:
        yield Path(folder).resolve()


@pytest.fixture
def home(scratch):
    path = scratch / "home"
    path.mkdir(mode=0o700)
    return path


@pytest.fixture
def certificate(scratch):
    """A file with a key and its certificate. The test may name it in `SSL_CERT_FILE`."""
    (scratch / "test.pem").write_bytes(key_and_certificate())
    tls_context.cache_clear()
    yield scratch / "test.pem"
    tls_context.cache_clear()


@pytest.fixture(autouse=True)
def _away_from_the_users_setup(monkeypatch, scratch):
    for name in list(os.environ):
        if (
            name.startswith("XDG_")
            or name.upper().endswith(("_PROXY", "_API_KEY", "_BASE_URL"))
            or name in USERS_OWN
        ):
            monkeypatch.delenv(name)
    (scratch / "user").mkdir()
    monkeypatch.setenv("HOME", str(scratch / "user"))
