"""The reference servers, as the interop environment installs them."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support import wait_until

NODE = shutil.which("node")
NODE_MODULES = Path(os.environ["NARYA_TEST_NODE_MODULES"])


def node_server(name, *args):
    return {
        "command": NODE,
        "args": [str(NODE_MODULES / f"@modelcontextprotocol/server-{name}/dist/index.js"), *args],
    }


def stdio_servers(folder):
    subprocess.run(["git", "init", "-q", folder], check=True)
    return {
        "everything": node_server("everything"),
        "filesystem": node_server("filesystem", str(folder)),
        "memory": node_server("memory") | {"env": {"MEMORY_FILE_PATH": str(folder / "memory.jsonl")}},
        "git": {"command": sys.executable, "args": ["-m", "mcp_server_git"]},
        "time": {"command": sys.executable, "args": ["-m", "mcp_server_time"]},
    }


def everyday_calls(folder):
    """For each of `stdio_servers`: a tool, its arguments, and a part of its answer."""
    (folder / "note.txt").write_text("héllo")
    return {
        "everything": ("get-sum", {"a": 2, "b": 3}, "5"),
        "filesystem": ("read_text_file", {"path": f"{folder}/note.txt"}, "héllo"),
        "memory": ("read_graph", {}, "entities"),
        "git": ("git_status", {"repo_path": str(folder)}, "note.txt"),
        "time": ("get_current_time", {"timezone": "Asia/Tokyo"}, "+09:00"),
    }


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def everything_over_http(mode, port):
    command = [NODE, "-r", Path(__file__).with_name("loopback.cjs"), *node_server("everything", mode)["args"]]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env={**os.environ, "PORT": str(port)}, **quiet) as process:
        try:
            wait_until(lambda: accepts(port))
            yield {"url": f"http://127.0.0.1:{port}/{'sse' if mode == 'sse' else 'mcp'}"}
        finally:
            process.kill()
