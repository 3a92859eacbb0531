"""Reading about one tool, and saving what it gives."""

import json

from tests.support import background_host, run_narya
from tests.toolservers.scripted import methods_sent_to, scripted, tool

IMAGE = {"type": "image", "mimeType": "image/png", "data": "b25l"}
BLOB = {"type": "resource", "resource": {"uri": "file:///../../x", "mimeType": "../x", "blob": "dHdv"}}


def giving(scratch, *blocks, name="one"):
    return scripted(
        scratch, replies={"tools/list": {"tools": [tool(name)]}, "tools/call": {"content": blocks}}
    )


def files_in(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_a_server_and_its_tool_show_the_parameters_and_other_words_search(home, scratch):
    properties = {
        "order": {"enum": ["old", "new"], "default": "new"},
        "path": {"type": "string", "description": "Where to look."},
    }
    schema = {"type": "object", "properties": properties, "required": ["path"]}
    tools = [tool("log", description="Show the history.\nOf a file.", inputSchema=schema)]
    with background_host(home, {"git": scripted(scratch, replies={"tools/list": {"tools": tools}})}):
        assert run_narya(home, "tools", "git", "log").stdout.splitlines() == [
            "git log",
            "",
            "Show the history.",
            "Of a file.",
            "",
            "Parameters (? marks an optional one):",
            "  path: string - Where to look.",
            '  order?: "old" | "new" = "new"',
        ]
        (item,) = json.loads(run_narya(home, "tools", "git", "log", "--json").stdout)["items"]
        assert item["definition"] == tools[0]
        for words in (["git", "history"], ["file", "history"]):
            assert run_narya(home, "tools", *words).stdout.startswith("SERVER")


def test_binary_content_is_saved_and_nothing_is_replaced_unasked(home, scratch):
    (folder := scratch / "out").mkdir()
    entry = giving(scratch, {"type": "text", "text": "done"}, IMAGE, BLOB)

    def call(*options):
        return run_narya(home, "call", "s", "one", *options, cwd=folder)

    with background_host(home, {"s": entry}):
        assert "[image image/png; --output FILE saves it]" in call().stdout
        saved = call("--output", "shot.png")
        assert (saved.stdout, saved.stderr) == ("done\n", "Saved shot.png\nSaved shot-2.png\n")
        assert files_in(folder) == {"shot.png": "one", "shot-2.png": "two"}

        for file in folder.iterdir():
            file.write_text("mine")
        assert "--force" in call("--output", "shot.png").stderr
        assert call("--output", "missing/shot.png").returncode == 2
        assert methods_sent_to(entry).count("tools/call") == 2
        assert call("--output", "shot.png", "--force").returncode == 0
        assert files_in(folder) == {"shot.png": "one", "shot-2.png": "mine", "shot-3.png": "two"}


def test_in_a_folder_files_get_safe_names(home, scratch):
    (folder := scratch / "out").mkdir()
    with background_host(home, {"s": giving(scratch, IMAGE, IMAGE, BLOB, name="../up")}):
        assert run_narya(home, "call", "s", "../up", "--output", folder).returncode == 0
    assert files_in(folder) == {"___up.png": "one", "___up-2.png": "one", "___up.bin": "two"}


def test_a_result_with_nothing_to_save_fails_and_says_why(home, scratch):
    servers = {"empty": giving(scratch), "broken": giving(scratch, IMAGE | {"data": "<html>"})}
    with background_host(home, servers):
        for server, reason in (("empty", "no image, audio or blob"), ("broken", "not base64")):
            failed = run_narya(home, "call", server, "one", "--output", scratch / "shot.png")
            assert (failed.returncode, reason in failed.stderr) == (1, True)
    assert not (scratch / "shot.png").exists()
