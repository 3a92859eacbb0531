import subprocess
import sys

PROGRAM = """
import sys, trio, narya

def loaded():
    heavy = ("narya.sessions", "narya.providers", "narya.workspace", "genai_prices")
    return sorted({name for name in heavy if name in sys.modules})

async def main():
    async with narya.open_host(config={"sessions": {"model": "openai/any"}}) as host:
        await host.client.tool_servers()
        await host.client.records()
        print(loaded())
        await host.client.sessions()
        print(loaded())

trio.run(main)
"""


def test_the_code_for_conversations_is_loaded_only_when_it_is_asked_for():
    output = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True
    ).stdout
    assert output.splitlines() == ["[]", "['narya.providers', 'narya.sessions', 'narya.workspace']"]
