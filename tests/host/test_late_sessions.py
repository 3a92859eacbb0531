import subprocess
import sys

PROGRAM = """
import sys, trio, narya

def loaded():
    heavy = ("narya.sessions", "narya.providers", "narya.workspace", "narya.model.messages", "genai_prices")
    return sorted({name for name in heavy if name in sys.modules})

async def get(host, path):
    # The Python clients would load every tag themselves.
    async with await trio.open_unix_socket(host.home.socket) as stream:
        await stream.send_all(f"GET /v1/{path} HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n".encode())
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 200")

async def main():
    async with narya.open_host(config={"sessions": {"model": "openai/any"}}) as host:
        for path in ("tool-servers", "records", "tools"):
            await get(host, path)
        print(loaded())
        await get(host, "sessions")
        print(loaded())

trio.run(main)
"""


def test_the_code_for_conversations_is_loaded_only_when_it_is_asked_for():
    output = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True
    ).stdout
    assert output.splitlines() == [
        "[]",
        "['narya.model.messages', 'narya.providers', 'narya.sessions', 'narya.workspace']",
    ]
