import subprocess
import sys

SCRIPT = """
import sys, trio, narya, narya.host.process
from narya.testing import sample_server

def loaded():
    print(*sorted({"hypercorn", "quart", "mcp", "httpx2"} & sys.modules.keys()))

async def main():
    async with narya.open_host(config={"servers": {"one": sample_server()}}) as host:
        await host.ready()
        loaded()

loaded()
trio.run(main)
"""


def test_a_stdio_host_loads_quart_late_and_no_http_client():
    run = subprocess.run([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, text=True, check=True)
    assert run.stdout.splitlines() == ["", "hypercorn quart"]
