"""opencode and Codex, as the handover environment installs them.

Each has a command `notes` with its tool `add` denied, and a url `web` that wants a token from a variable.
"""

import json
import os
from pathlib import Path

import tomlkit

NODE_MODULES = Path(os.environ["NARYA_TEST_NODE_MODULES"])


class Opencode:
    file = ".config/opencode/opencode.jsonc"

    def command(self):
        return [next(NODE_MODULES.glob("opencode-linux-*/bin/opencode")), "run", "Go."]

    def environment(self):
        parts = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE")
        return {f"OPENCODE_DISABLE_{part}": "1" for part in parts} | {"npm_config_offline": "true"}

    def config(self, model_url, notes, web_url):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": model_url, "apiKey": "dummy"},
            "models": {"mock": {"tool_call": True, "limit": {"context": 1_000_000, "output": 32_000}}},
        }
        command = [notes["command"], *notes["args"]]
        settings = {
            "$schema": "https://opencode.ai/config.json",
            "model": "mock/mock",
            "autoupdate": False,
            "share": "disabled",
            "enabled_providers": ["mock"],
            "provider": {"mock": provider},
            "mcp": {
                "notes": {
                    "type": "local",
                    "command": command,
                    "environment": notes["env"],
                    "timeout": 60_000,
                },
                "web": {
                    "type": "remote",
                    "url": web_url,
                    "headers": {"Authorization": "Bearer {env:TOKEN}"},
                    "timeout": 60_000,
                },
            },
            # A rule for one of its agents, which the import does not read.
            "agent": {"build": {"permission": {"notes_add": "deny"}}},
        }
        return "// Mine.\n" + json.dumps(settings, indent=2)

    def call(self, server, tool, **arguments):
        return {"name": f"{server}_{tool}", "arguments": arguments}


class Codex:
    file = ".codex/config.toml"

    def command(self):
        program = next(NODE_MODULES.glob("@openai/codex-linux-*/vendor/*/bin/codex"))
        return [program, "exec", "--skip-git-repo-check", "Go."]

    def environment(self):
        return {"MOCK_KEY": "dummy"}

    def config(self, model_url, notes, web_url):
        provider = {"name": "mock", "base_url": model_url, "wire_api": "responses", "env_key": "MOCK_KEY"}
        # Without `required`, Codex does not wait for a server before its first request.
        waited_for = {"required": True, "startup_timeout_sec": 60}
        features = ("plugins", "remote_plugin", "apps", "daemon_updates", "api_key_model_discovery")
        settings = {
            "model": "mock",
            "model_provider": "mock",
            "model_context_window": 1_000_000,
            "check_for_update_on_startup": False,
            "model_providers": {"mock": provider},
            "analytics": {"enabled": False},
            "feedback": {"enabled": False},
            "otel": {"metrics_exporter": "none"},
            "features": dict.fromkeys(features, False),
            "mcp_servers": {
                "notes": notes | waited_for | {"disabled_tools": ["add"]},
                "web": {"url": web_url, "bearer_token_env_var": "TOKEN"} | waited_for,
            },
        }
        return "# Mine.\n" + tomlkit.dumps(settings)

    def call(self, server, tool, **arguments):
        return {"namespace": f"mcp__{server}", "name": tool, "arguments": arguments}
