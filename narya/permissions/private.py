"""Which paths are private: those that hold credentials, or often do."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from narya.home import Home
from narya.permissions.hard_links import files_with_several_names, names_in
from narya.permissions.locations import comparable, home_folder, is_within, normalised

_CREDENTIALS = """
    .ssh .gnupg .aws .azure .kube .oci .docker/config.json .netrc .git-credentials .npmrc .yarnrc.yml .pypirc
    .pgpass .my.cnf .s3cfg .boto .vault-token .password-store .terraformrc .terraform.d/credentials.tfrc.json
    .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml .gradle/gradle.properties
    .mozilla Library/Keychains Library/Cookies
""".split()  # noqa: SIM905
_SHELL_FILES = """
    .profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bash_history .bash_sessions
    .kshrc .cshrc .tcshrc .login .history .sh_history .python_history .node_repl_history .psql_history
    .mysql_history .sqlite_history .rediscli_history
""".split()  # noqa: SIM905

# A variable that moves a folder, where that folder is by default, and what is private in it.
_MOVABLE = {
    ("XDG_CONFIG_HOME", ".config"): (
        *("gh", "glab-cli", "gcloud", "git/credentials", "op", "rclone", "sops", "containers/auth.json"),
        *("google-chrome", "chromium", "fish", "github-copilot", "goose/secrets.yaml", "Claude", "narya"),
        *("opencode/opencode.json", "opencode/opencode.jsonc"),
    ),
    ("XDG_DATA_HOME", ".local/share"): (
        *("keyrings", "kwalletd", "fish/fish_history", "atuin", "opencode/auth.json"),
        *("opencode/mcp-auth.json", "amp/secrets.json", "uv/credentials"),
    ),
    ("XDG_CACHE_HOME", ".cache"): ("huggingface/token", "huggingface/stored_tokens"),
    ("ZDOTDIR", ""): (".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".zsh_history", ".zhistory"),
    ("CLAUDE_CONFIG_DIR", ""): (".claude.json", ".claude.json.backup"),
    ("CLAUDE_CONFIG_DIR", ".claude"): (".credentials.json", "settings.json", "backups", "shell-snapshots"),
    ("CODEX_HOME", ".codex"): ("auth.json", ".credentials.json", "config.toml", ".env", "shell_snapshots"),
    ("GEMINI_CLI_HOME", ""): (
        *(".gemini/oauth_creds.json", ".gemini/mcp-oauth-tokens.json", ".gemini/settings.json"),
        ".gemini/.env",
    ),
    ("PI_CODING_AGENT_DIR", ".pi/agent"): ("auth.json", "models.json"),
    ("COPILOT_HOME", ".copilot"): ("config.json", "mcp-config.json"),
    ("DOCKER_CONFIG", ".docker"): ("config.json",),
    ("CARGO_HOME", ".cargo"): ("credentials", "credentials.toml"),
}
_OTHER_APPLICATIONS = (
    *(".cursor/mcp.json", ".codeium/windsurf/mcp_config.json", ".qwen/oauth_creds.json", ".aider.conf.yml"),
    *(".mcp-auth", ".zsh_sessions"),
    *(f"Library/Application Support/{name}" for name in ("Claude", "Firefox", "Google/Chrome")),
)
# Each holds the path of a private file or folder, or a list of them.
_VARIABLES = """
    AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AZURE_CONFIG_DIR CLOUDSDK_CONFIG GH_CONFIG_DIR GNUPGHOME
    GOOGLE_APPLICATION_CREDENTIALS HISTFILE KUBECONFIG NETRC NPM_CONFIG_USERCONFIG PASSWORD_STORE_DIR
    PGPASSFILE
""".split()  # noqa: SIM905
_SYSTEM = ("/etc/shadow", "/etc/gshadow", "/etc/ssl/private", "/run/secrets", "/proc/kcore", "/proc/kmsg")
# A process's environment, command line, memory and open files.
_PROCESS = re.compile(r"/proc/(?:\d+|self|thread-self|\*)(?=/|$)")


class PrivatePaths:
    """Making one looks at the disk, to find where private paths that are links lead."""

    def __init__(
        self,
        home: Home,
        environment: Mapping[str, str],
        own_folders: Sequence[Path],
        workspaces: Sequence[str],
    ) -> None:
        """A hard link to a private file is private too, if it is in one of `workspaces`."""
        resolver = _Resolver()
        resolve = resolver.resolve
        # The nearest folder with an entry decides. None marks an exception inside a private folder.
        self._entries: dict[str, str | None] = {}
        private = [*_SYSTEM, str(home.config), str(home.variables), str(home.store), *_named_by(environment)]
        if home_folder(environment) != home_folder(os.environ):
            private += _named_by(os.environ)
        # People link a history file to /dev/null, and command lines are full of that.
        real = {
            path: target for path in (str(home.path), *private) if (target := resolve(path)) != os.devnull
        }
        # The real paths of those that exist, and of the exceptions in them, for a sandbox.
        self.existing = list(set(real.values()) - resolver.absent)
        self.exceptions: list[str] = []
        for path, target in real.items():
            self._entries[comparable(path)] = self._entries[comparable(target)] = path
        for folder in map(str, (home.path / "skills", home.path / "packages", *own_folders)):
            # The folder's own name is not resolved, or a link in its place would expose its target.
            parent, name = os.path.split(folder)
            self.exceptions.append(os.path.join(resolve(parent), name))
            self._entries[comparable(folder)] = self._entries[comparable(self.exceptions[-1])] = None
        self._add_hard_links(resolve(str(home.path)), workspaces)

    def _add_hard_links(self, home: str, workspaces: Sequence[str]) -> None:
        # The home's own secrets are listed by name. The rest of it has caches, which are full of hard links.
        linked = {
            file: path for path in self.existing if path != home for file in files_with_several_names(path)
        }
        for workspace in workspaces if linked else ():
            for name, file in names_in(workspace, linked):
                self._entries[comparable(name)] = linked[file]
                self.existing.append(name)

    def find(self, path: str) -> str | None:
        """The private file or folder that an absolute, normalised path is in."""
        path = comparable(path)
        if process := _PROCESS.match(path):
            return process[0]
        while path and path not in self._entries:
            path = path.rpartition("/")[0]
        return self._entries.get(path)

    def are_any_in(self, folder: str) -> bool:
        folder = comparable(folder)
        return any(is_within(path, folder) for path, entry in self._entries.items() if entry)


def _named_by(environment: Mapping[str, str]) -> Iterator[str]:
    user = home_folder(environment).rstrip("/")
    for name in (*_CREDENTIALS, *_SHELL_FILES, *_OTHER_APPLICATIONS):
        yield f"{user}/{name}"
    for (variable, default), names in _MOVABLE.items():
        # The usual place stays private, since it may hold what was saved before the variable was set.
        for folder in (f"{user}/{default}", environment.get(variable, "")):
            if folder.startswith("/"):
                folder = normalised(folder).rstrip("/")
                yield from (f"{folder}/{name}" for name in names)
    for variable in _VARIABLES:
        yield from (normalised(path) for path in environment.get(variable, "").split(":") if path[:1] == "/")


class _Resolver:
    """As `realpath`, but paths with the same parent share the work on it."""

    def __init__(self) -> None:
        # The real paths that were found not to exist.
        self.absent: set[str] = set()
        self._known = {"": ""}

    def resolve(self, path: str) -> str:
        if path not in self._known:
            parent, _, name = path.rpartition("/")
            parent = self.resolve(parent)
            real = f"{parent.rstrip('/')}/{name}"
            # `access` is the cheapest way to learn that a file is absent, as most of these are.
            exists = parent not in self.absent and os.access(real, os.F_OK, follow_symlinks=False)
            if name == ".." or (exists and os.path.islink(real)):
                exists = os.access(real := os.path.realpath(real), os.F_OK)
            if not exists:
                self.absent.add(real)
            self._known[path] = real
        return self._known[path]
