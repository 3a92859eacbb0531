"""Where each agent keeps its servers and rules, and how it writes them."""

import glob
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Literal

from attrs import field, frozen

from narya.importing import read_rules
from narya.importing.read_rules import RuleReader

_EDITOR = ("${env:X}", "${userHome}", "${input:id}")
_CLAUDE_EXTRAS = ("agents/**/*.md", "commands/**/*.md", "skills/*/SKILL.md")
_OPENCODE_EXTRAS = ("agent*/**/*.md", "mode*/*.md", "plugin*/*.[jt]s", "opencode.json*", "config.json")
_CLINE = "User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"


@frozen(eq=False)
class Dialect:
    agent: str
    files: tuple[str, ...] = ()
    """The agent's user-level files of servers. `locate` turns one into a path."""
    reads_first_file_only: bool = False
    """Whether the later of `files` are old places, which it ignores once an earlier one exists."""
    project_files: tuple[str, ...] = ()
    root: str = "mcpServers"
    variables: tuple[str, ...] = ()
    """Keys of `convert_variables.FORMS`."""
    call_timeouts: tuple[str, ...] = ()
    connect_timeouts: tuple[str, ...] = ()
    """Both are dotted keys, in a server's entry, in the settings or under their `root`."""
    times_in_seconds: bool = False
    """Otherwise its timeouts are in milliseconds, as is any whose key ends in `_ms`."""
    rules: RuleReader | None = None
    """Reads the rules in a file that declares servers."""
    rule_files: Mapping[str, RuleReader] = field(factory=dict)
    project_rule_files: Mapping[str, RuleReader] = field(factory=dict)
    other_files: tuple[str, ...] = ()
    """Hooks, subagents and the like, which may name a server in ways that Narya does not read."""
    other_project_files: tuple[str, ...] = ()
    merges_entries: bool = False
    """Whether entries of one name in several of its files make one entry, key by key."""
    has_projects: bool = False
    """Whether its own file has a `projects` table, with servers and rules for each folder."""
    passes_environment: bool = True
    """Whether it gives a server all of its own variables."""
    forwards_by: Literal["env", "env_vars"] | None = "env"
    """The key that passes one of its variables to a command. None if a command always gets them all."""
    hides_switches: bool = False
    """Whether what is switched off in its windows is kept in a private store."""
    entry_type: str | None = None
    """The `type` that it wants in a stdio server's entry."""
    command_is_list: bool = False


DIALECTS = (
    Dialect(
        "Claude Desktop",
        files=("$APP/Claude/claude_desktop_config.json",),
        passes_environment=False,
        hides_switches=True,
    ),
    Dialect(
        "Claude Code",
        files=("$CLAUDE_STATE/.claude.json",),
        project_files=(".mcp.json",),
        variables=("${X}",),
        call_timeouts=("timeout", "env.MCP_TOOL_TIMEOUT"),
        connect_timeouts=("env.MCP_TIMEOUT",),
        rules=read_rules.claude_code,
        rule_files={
            "$CLAUDE/settings.json": read_rules.claude_code,
            "$CLAUDE_MANAGED/managed-settings.json": read_rules.claude_code,
            "$CLAUDE_MANAGED/managed-settings.d/*.json": read_rules.claude_code,
            "$CLAUDE_MANAGED/managed-mcp.json": read_rules.claude_code_exclusive,
        },
        other_files=tuple(f"$CLAUDE/{file}" for file in _CLAUDE_EXTRAS),
        other_project_files=tuple(f".claude/{file}" for file in _CLAUDE_EXTRAS),
        forwards_by=None,
        project_rule_files=dict.fromkeys(
            (".claude/settings.json", ".claude/settings.local.json"), read_rules.claude_code
        ),
        has_projects=True,
        entry_type="stdio",
    ),
    Dialect(
        "Cursor",
        files=("~/.cursor/mcp.json",),
        project_files=(".cursor/mcp.json",),
        variables=_EDITOR,
        rule_files=dict.fromkeys(
            ("~/.cursor/cli-config.json", "$CONFIG/cursor/cli-config.json"), read_rules.cursor
        ),
        project_rule_files={".cursor/cli.json": read_rules.cursor},
        other_files=("~/.cursor/hooks.json", "~/.cursor/permissions.json"),
        other_project_files=(".cursor/hooks.json",),
        hides_switches=True,
    ),
    Dialect(
        "VS Code",
        files=("$APP/Code/User/mcp.json",),
        project_files=(".vscode/mcp.json",),
        other_files=("$APP/Code/User/settings.json", "$APP/Code/User/prompts/*"),
        other_project_files=(".vscode/settings.json", ".github/agents/*", ".github/hooks/*.json"),
        root="servers",
        forwards_by=None,
        variables=_EDITOR,
        hides_switches=True,
        entry_type="stdio",
    ),
    Dialect(
        "Windsurf",
        files=("$CONFIG/devin/mcp_config.json", "~/.codeium/windsurf/mcp_config.json"),
        reads_first_file_only=True,
        variables=("${env:X}", "${file:path}"),
        other_files=("$CONFIG/devin/config.json", "~/.codeium/windsurf/hooks.json"),
    ),
    Dialect(
        "Gemini CLI",
        files=("~/.gemini/settings.json",),
        project_files=(".gemini/settings.json",),
        variables=("${X}", "$X"),
        call_timeouts=("timeout",),
        connect_timeouts=("timeout",),
        rules=read_rules.gemini,
        rule_files={
            "~/.gemini/mcp-server-enablement.json": read_rules.gemini_switches,
            "~/.gemini/policies/*.toml": read_rules.gemini_policy,
            "$GEMINI_SYSTEM": read_rules.gemini,
            "$GEMINI_DEFAULTS": read_rules.gemini,
            "$GEMINI_MANAGED/policies/*.toml": read_rules.gemini_policy,
        },
        other_files=("~/.gemini/agents/*.md", "~/.gemini/extensions/*/hooks/hooks.json"),
        other_project_files=(".gemini/agents/*.md",),
        project_rule_files={".gemini/policies/*.toml": read_rules.gemini_policy},
    ),
    Dialect(
        "Codex",
        files=("$CODEX_HOME/config.toml",),
        project_files=(".codex/config.toml",),
        root="mcp_servers",
        call_timeouts=("tool_timeout_sec",),
        connect_timeouts=("startup_timeout_sec", "startup_timeout_ms"),
        times_in_seconds=True,
        rules=read_rules.codex,
        rule_files={"$CODEX_MANAGED/requirements.toml": read_rules.codex_requirements},
        other_files=(
            "$CODEX_HOME/*.toml",
            "$CODEX_HOME/hooks.json",
            "$CODEX_HOME/agents/*",
            "$CODEX_MANAGED/*",
        ),
        other_project_files=(".codex/hooks.json", ".codex/agents/*"),
        merges_entries=True,
        forwards_by="env_vars",
        passes_environment=False,
    ),
    Dialect(
        "opencode",
        files=("$CONFIG/opencode/opencode.json", "$CONFIG/opencode/opencode.jsonc"),
        project_files=("opencode.json", "opencode.jsonc"),
        root="mcp",
        variables=("{env:X}", "{file:path}"),
        call_timeouts=("timeout", "timeout.request", "timeout.execution", "experimental.mcp_timeout"),
        connect_timeouts=("timeout", "timeout.startup", "timeout.catalog"),
        other_files=tuple(f"$CONFIG/opencode/{file}" for file in _OPENCODE_EXTRAS),
        other_project_files=tuple(f".opencode/{file}" for file in _OPENCODE_EXTRAS),
        merges_entries=True,
        forwards_by=None,
        rules=read_rules.opencode,
        entry_type="local",
        command_is_list=True,
    ),
    Dialect(
        "Zed",
        files=("$CONFIG/zed/settings.json",),
        project_files=(".zed/settings.json",),
        root="context_servers",
        call_timeouts=("timeout", "context_server_timeout"),
        times_in_seconds=True,
        rules=read_rules.zed,
    ),
    Dialect(
        "Cline",
        files=("$CLINE_DIR/data/settings/cline_mcp_settings.json", f"$APP/Code/{_CLINE}"),
        reads_first_file_only=True,
        variables=("${env:X}",),
        call_timeouts=("timeout",),
        times_in_seconds=True,
        passes_environment=False,
    ),
)

# A snippet's timeouts are not read, because `timeout: 60` is a minute to some agents and 60 ms to others.
SNIPPET = Dialect("snippet", variables=("${X}", *_EDITOR, "${file:path}"), passes_environment=False)


def locate(file: str) -> Path:
    config, on_mac = os.environ.get("XDG_CONFIG_HOME") or "~/.config", sys.platform == "darwin"
    claude = os.environ.get("CLAUDE_CONFIG_DIR")
    system = "/Library/Application Support/GeminiCli" if on_mac else "/etc/gemini-cli"
    gemini = Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or f"{system}/settings.json")
    path = Template(file).substitute(
        CONFIG=config,
        APP="~/Library/Application Support" if on_mac else config,
        CODEX_HOME=os.environ.get("CODEX_HOME") or "~/.codex",
        CODEX_MANAGED="/etc/codex",
        CLINE_DIR=os.environ.get("CLINE_DIR") or "~/.cline",
        GEMINI_MANAGED=system,
        GEMINI_SYSTEM=gemini,
        GEMINI_DEFAULTS=os.environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
        or gemini.parent / "system-defaults.json",
        CLAUDE=claude or "~/.claude",
        CLAUDE_STATE=claude or "~",
        CLAUDE_MANAGED="/Library/Application Support/ClaudeCode" if on_mac else "/etc/claude-code",
    )
    return Path(path).expanduser().absolute()


def files_matching(pattern: Path) -> list[Path]:
    """The files that exist. A folder that exists as written is no pattern, whatever is in its name."""
    # Unlike `pathlib`, `os.path` does not raise for a path that is too long or out of reach.
    root = next((folder for folder in pattern.parents if os.path.isdir(folder)), None)  # noqa: PTH112
    if root is None or not pattern.is_absolute() or "\0" in str(pattern):
        return []
    found = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return sorted(root / each for each in found if os.path.isfile(root / each))  # noqa: PTH113
