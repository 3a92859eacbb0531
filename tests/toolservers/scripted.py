"""An older stdio server that does what a JSON file says. `scripted` gives its entry."""

import json
import sys
from pathlib import Path
from uuid import uuid4


def scripted(folder, *, capabilities=None, revision="2025-11-25", replies=None, **quirks):
    """`replies` has a result for each method, or a list of pages. For the quirks, see `answer`."""
    script = folder / f"{uuid4().hex}.json"
    capabilities = {"tools": {}} if capabilities is None else capabilities
    hello = {"protocolVersion": revision, "capabilities": capabilities, "serverInfo": quirks.get("info", {})}
    replies = {"initialize": hello, "ping": {}, "tools/list": {"tools": [tool("one")]}, **(replies or {})}
    script.write_text(json.dumps({"replies": replies, **quirks}))
    return {"command": sys.executable, "args": ["-S", __file__, str(script)]}


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


def methods_sent_to(entry):
    return Path(entry["args"][-1] + ".sent").read_text().split()


def answer(script, method, params):
    print(script.get("logs", {}).get(method, ""), end="", file=sys.stderr, flush=True)
    if method in script.get("dies_on", ()):
        sys.exit(f"cannot handle {method}")
    result = script["replies"].get(method)
    if result is None:
        return {"error": {"code": -32601, "message": "Method not found"}}
    if "refusal" in script and method == "initialize":
        is_own = params["protocolVersion"] == result["protocolVersion"]
        return {"result": result} if is_own else {"error": {"code": -32602, "message": script["refusal"]}}
    if isinstance(result, list):
        result = result.pop(0) if len(result) > 1 else result[0]
    return {"result": result}


def main():
    script = json.loads(Path(sys.argv[1]).read_text())
    for request in map(json.loads, sys.stdin):
        with Path(sys.argv[1] + ".sent").open("a") as sent:
            print(request["method"], file=sent)
        if "id" in request and request["method"] not in script.get("ignores", ()):
            reply = answer(script, request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
