"""The mark for tests that need a sandbox that works."""

import os
import shutil
import subprocess

import pytest


def _bubblewrap_works():
    # Not Narya's own probe, or a fault in that would skip the tests that should find it.
    options = ["--unshare-user", "--unshare-pid", "--unshare-net", "--ro-bind", "/", "/", "--proc", "/proc"]
    program = shutil.which("bwrap")
    return bool(program) and subprocess.run([program, *options, "true"], capture_output=True).returncode == 0


needs_sandbox = pytest.mark.skipif(
    os.environ.get("NARYA_TEST_SANDBOX") != "required" and not _bubblewrap_works(),
    reason="bubblewrap does not work here",
)
