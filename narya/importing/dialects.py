"""Where each agent keeps its servers and rules, and how it writes them."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from string import Template

from attrs import field, frozen

from narya.importing import settings
from narya.importing.settings import RuleReader

_MS = 1000
_EDITOR = ("${env:X}", "${userHome}", "${input:id}")
_CLINE = "User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"


@frozen(eq=False)
class Dialect:
    agent: str
    files: tuple[str, ...] = ()
    """The user's own. `locate` turns one into a path."""
    project_files: tuple[str, ...] = ()
    root: str = "mcpServers"
    variables: tuple[str, ...] = ()
    """Keys of `references.FORMS`."""
    timeouts: Mapping[str, tuple[str, int]] = field(factory=dict)
    """For each of its keys, ours and how many of its units make a second."""
    rules: RuleReader | None = None
    """Reads the rules in a file that declares servers."""
    rule_files: Mapping[str, RuleReader] = field(factory=dict)
    project_rule_files: Mapping[str, RuleReader] = field(factory=dict)
    has_projects: bool = False
    """Whether its own file has a `projects` table, with servers and rules for each folder."""
    passes_environment: bool = True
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
        timeouts={"timeout": ("call_timeout", _MS)},
        rules=settings.claude_code,
        rule_files=dict.fromkeys(
            ("$CLAUDE/settings.json", "$CLAUDE_MANAGED/managed-settings.json"), settings.claude_code
        ),
        project_rule_files=dict.fromkeys(
            (".claude/settings.json", ".claude/settings.local.json"), settings.claude_code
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
            ("~/.cursor/cli-config.json", "$CONFIG/cursor/cli-config.json"), settings.cursor
        ),
        project_rule_files={".cursor/cli.json": settings.cursor},
        hides_switches=True,
    ),
    Dialect(
        "VS Code",
        files=("$APP/Code/User/mcp.json",),
        project_files=(".vscode/mcp.json",),
        root="servers",
        variables=_EDITOR,
        hides_switches=True,
        entry_type="stdio",
    ),
    Dialect(
        "Windsurf", files=("~/.codeium/windsurf/mcp_config.json",), variables=("${env:X}", "${file:path}")
    ),
    Dialect(
        "Gemini CLI",
        files=("~/.gemini/settings.json",),
        project_files=(".gemini/settings.json",),
        variables=("${X}", "$X"),
        timeouts={"timeout": ("call_timeout", _MS)},
        rules=settings.gemini,
        rule_files={
            "~/.gemini/mcp-server-enablement.json": settings.gemini_switches,
            "~/.gemini/policies/*.toml": settings.gemini_policy,
        },
        project_rule_files={".gemini/policies/*.toml": settings.gemini_policy},
    ),
    Dialect(
        "Codex",
        files=("$CODEX_HOME/config.toml",),
        project_files=(".codex/config.toml",),
        root="mcp_servers",
        timeouts={
            "startup_timeout_sec": ("connect_timeout", 1),
            "startup_timeout_ms": ("connect_timeout", _MS),
            "tool_timeout_sec": ("call_timeout", 1),
        },
        rules=settings.codex,
        passes_environment=False,
    ),
    Dialect(
        "opencode",
        files=("$CONFIG/opencode/opencode.json", "$CONFIG/opencode/opencode.jsonc"),
        project_files=("opencode.json", "opencode.jsonc"),
        root="mcp",
        variables=("{env:X}", "{file:path}"),
        timeouts={"timeout": ("connect_timeout", _MS)},
        rules=settings.opencode,
        entry_type="local",
        command_is_list=True,
    ),
    Dialect(
        "Zed",
        files=("$CONFIG/zed/settings.json",),
        project_files=(".zed/settings.json",),
        root="context_servers",
        timeouts={"timeout": ("call_timeout", 1)},
        rules=settings.zed,
    ),
    Dialect(
        "Cline",
        files=("~/.cline/data/settings/cline_mcp_settings.json", f"$APP/Code/{_CLINE}"),
        variables=("${env:X}",),
        timeouts={"timeout": ("call_timeout", 1)},
        passes_environment=False,
    ),
)

# It has no timeouts, because `timeout: 60` is a minute to some agents and 60 ms to others.
SNIPPET = Dialect("snippet", variables=("${X}", *_EDITOR, "${file:path}"), passes_environment=False)


def locate(file: str) -> Path:
    config, on_mac = os.environ.get("XDG_CONFIG_HOME") or "~/.config", sys.platform == "darwin"
    claude = os.environ.get("CLAUDE_CONFIG_DIR")
    path = Template(file).substitute(
        CONFIG=config,
        APP="~/Library/Application Support" if on_mac else config,
        CODEX_HOME=os.environ.get("CODEX_HOME") or "~/.codex",
        CLAUDE=claude or "~/.claude",
        CLAUDE_STATE=claude or "~",
        CLAUDE_MANAGED="/Library/Application Support/ClaudeCode" if on_mac else "/etc/claude-code",
    )
    return Path(path).expanduser().absolute()
