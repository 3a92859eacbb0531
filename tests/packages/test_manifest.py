import json
import os

import pytest

from narya.packages.manifest import read_package
from tests.workspace.support import write

PLUGIN = ".claude-plugin/plugin.json"
OWN = "narya-package.toml"


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path.resolve() / "notes").mkdir()
    return folder


def read(root, files, **options):
    for name, content in files.items():
        write(root / name, content if isinstance(content, str) else json.dumps(content))
    return read_package(root, root.parent / "data", **options)


def hook(command, **more):
    return [{"matcher": "Bash", "hooks": [{"type": "command", "command": command, **more}]}]


def test_a_folder_needs_no_manifest(root):
    manifest = read(root, {})
    assert (manifest.name, manifest.version, manifest.servers, manifest.hooks) == ("notes", None, {}, ())
    assert manifest.source.commands == ("commands",)


def test_the_nearest_manifest_wins_each_key(root):
    entry = {"name": "c", "version": "3", "description": "third", "skills": "./more", "agents": ["./a.md"]}
    files = {OWN: 'name = "a"\nbuild = ["make"]', PLUGIN: '\ufeff{"name": "b", "version": "2", /* */}'}
    manifest = read(root, files | {".claude-plugin/marketplace-entry.json": entry})
    assert (manifest.name, manifest.version, manifest.description) == ("a", "2", "third")
    assert manifest.build == ("make",)
    assert (manifest.source.skills, manifest.source.agents) == (("skills", "more"), ("a.md",))


def test_hooks_come_once_from_each_place_and_the_rest_is_named(root):
    usual = {"PreToolUse": hook("one", timeout=5), "SessionEnd": hook("x"), "Stop": hook("x", type="prompt")}
    plugin = {"hooks": ["./hooks/hooks.json", {"Stop": hook("two", args=["a"])}], "lspServers": {"a": {}}}
    manifest = read(root, {"hooks/hooks.json": {"hooks": usual}, PLUGIN: plugin})
    assert [(each.event, each.program.command, each.program.seconds) for each in manifest.hooks] == [
        ("PreToolUse", "one", 5),
        ("Stop", ("two", "a"), None),
    ]
    assert manifest.unsupported == (
        "LSP servers",
        "hooks for the event SessionEnd",
        'a Stop hook of the type "prompt"',
    )


@pytest.mark.parametrize(
    ("words", "in_package"),
    [
        (["./server"], True),
        (["node", "index.js"], True),
        (["go", "run", "."], True),
        (["php", "artisan"], False),
        (["npx", "@scope/server", "."], False),
    ],
)
def test_a_server_runs_in_the_package_only_if_its_code_has_a_relative_path(root, words, in_package):
    servers = {"a": {"command": words[0], "args": words[1:]}}
    entry = read(root, {".mcp.json": servers, "index.js": ""}).servers["a"]
    assert entry.get("cwd") == (str(root) if in_package else None)


def test_only_the_packages_variables_are_filled_in(root):
    server = {"command": "${CLAUDE_PLUGIN_ROOT}/run", "args": ["${CLAUDE_PLUGIN_DATA}", "${KEY:-none}"]}
    entry = read(root, {".mcp.json": {"mcpServers": {"a": server}}}).servers["a"]
    assert [entry["command"], *entry["args"]] == [f"{root}/run", f"{root.parent}/data", "${KEY:-none}"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({PLUGIN: {"name": "../up"}}, "cannot be a package's name"),
        ({PLUGIN: {"name": ".versions"}}, "cannot be a package's name"),
        ({PLUGIN: {"commands": "../other"}}, "leads out"),
        ({PLUGIN: {"agents": "/etc"}}, "leads out"),
        ({PLUGIN: {"skills": "./out"}}, "leads out"),
        ({PLUGIN: {"hooks": "./out/hooks.json"}}, "leads out"),
        ({PLUGIN: {"hooks": "./missing.json"}}, "not a file"),
        ({PLUGIN: {"mcpServers": "./pipe"}}, "not a file"),
        ({PLUGIN: "{"}, "plugin.json: line 1"),
        ({PLUGIN: " " * 2**20 + "{}"}, "limit of 1 MiB"),
        ({".mcp.json": {"a": {"command": "../run"}}}, "leads out"),
        ({".mcp.json": {"a": {"command": "${CLAUDE_PLUGIN_ROOT}/../run"}}}, "leads out"),
        ({".mcp.json": {"a": {"command": "run", "cwd": ".."}}}, "leads out"),
        ({".mcp.json": {"a": 1}}, "servers: a: expected a table"),
        ({"hooks/hooks.json": {"Stop": hook(None)}}, "hooks: Stop: expected a command"),
        ({"hooks/hooks.json": {"Stop": hook("x", timeout=-1)}}, "timeout: expected"),
        ({OWN: 'extensions.title = ["../run"]'}, "leads out"),
        ({OWN: 'extensions.titel = "x"'}, 'unknown key "titel"'),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_mistake_is_refused_with_its_cause(root, files, cause):
    (root / "out").symlink_to(root.parent)
    os.mkfifo(root / "pipe")
    with pytest.raises(ValueError, match=cause):
        read(root, files)
