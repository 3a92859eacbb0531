import os
import subprocess
from pathlib import Path

import httpx2
import pytest

from tests.support import reserved_port, wait_until

# Greedy sampling on one thread repeats itself, and the cap on output ends a reply that goes wrong.
OPTIONS = "--alias smol --ctx-size 8192 --parallel 1 --threads 1 --temp 0 --predict 100 --offline --jinja"


@pytest.fixture(scope="session")
def llama_url(tmp_path_factory):
    """The URL of llama.cpp, serving the model that `build.py` made."""
    folder = Path(os.environ["NARYA_TEST_MODEL"])
    log = tmp_path_factory.mktemp("llama") / "log"
    port = reserved_port()
    url = f"http://127.0.0.1:{port}"
    command = [
        *(folder / "llama/bin/llama-server", "--model", folder / "smol.gguf"),
        *("--host", "127.0.0.1", "--port", str(port)),
        *("--chat-template-file", Path(__file__).with_name("template.jinja"), *OPTIONS.split()),
    ]

    def is_ready():
        assert server.poll() is None, log.read_text()
        try:
            return httpx2.get(f"{url}/health", trust_env=False).is_success
        except httpx2.TransportError:
            return False

    with log.open("w") as output, subprocess.Popen(command, env={}, stdout=output, stderr=output) as server:
        try:
            wait_until(is_ready)
            yield f"{url}/v1"
        finally:
            server.kill()
