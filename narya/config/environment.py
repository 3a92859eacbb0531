"""Which environment variables pass to a background host, and from a host or a caller to a server."""

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import translate
from functools import lru_cache

_OF_THE_SESSION = """
    HOME USER LOGNAME LANG LANGUAGE LC_* TZ TMPDIR TMP TEMP XDG_* __CF_USER_TEXT_ENCODING
    DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS SSH_AUTH_SOCK SSH_AGENT_PID
"""

_REACHING_THE_NETWORK = """
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy
    SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE
    AWS_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT
"""

_CHOOSING_A_TOOLCHAIN = """
    PATH CLAUDE_PROJECT_DIR TZ
    JAVA_HOME DOTNET_ROOT GOPATH GOROOT CARGO_HOME RUSTUP_HOME PYENV_ROOT NVM_DIR VOLTA_HOME ASDF_DATA_DIR
"""

# Without these, a server would quietly act on the default account and not on the one that the user chose.
_CHOOSING_AN_ACCOUNT = """
    AWS_PROFILE AWS_DEFAULT_PROFILE AWS_REGION AWS_DEFAULT_REGION AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE
    AZURE_CONFIG_DIR AZURE_SUBSCRIPTION_ID AZURE_TENANT_ID
    CLOUDSDK_CONFIG CLOUDSDK_ACTIVE_CONFIG_NAME CLOUDSDK_CORE_PROJECT GOOGLE_CLOUD_PROJECT
    GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG
    DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS_VERIFY CONTAINER_HOST
    GH_HOST GH_CONFIG_DIR GIT_CONFIG_GLOBAL GNUPGHOME PGHOST PGPORT PGUSER PGDATABASE PGSERVICE
"""

# These differ from one terminal, or one run of an agent, to the next, and say nothing about a server's work.
_OF_ONE_TERMINAL = """
    _ PWD OLDPWD SHLVL PS[0-4] PROMPT* HIST* COLUMNS LINES TTY GPG_TTY TERM* COLOR* *_COLOR LS_COLORS WINDOW*
    TMUX* STY ZELLIJ* ITERM_* KITTY_* WEZTERM_* ALACRITTY_* GHOSTTY_* KONSOLE_* GNOME_TERMINAL_* VTE_*
    VSCODE_* GIT_ASKPASS SSH_TTY SSH_CLIENT SSH_CONNECTION XDG_SESSION_* XDG_VTNR XDG_ACTIVATION_TOKEN XPC_*
    DESKTOP_STARTUP_ID INVOCATION_ID JOURNAL_STREAM SECURITYSESSIONID SHELL_SESSION_ID *_PID *_SESSION_ID
    STARSHIP_* ATUIN_* P9K_* _P9K_* DIRENV_* __MISE_* FNM_MULTISHELL_PATH WSL_INTEROP
    WT_* WARP_* AGENT CLAUDECODE CLAUDE_CODE_* CODEX_* OPENCODE OPENCODE_* GEMINI_CLI* CURSOR_*
"""
# Codex puts a new folder of its own helpers on PATH for each run.
_FOLDER_OF_ONE_RUN = "/tmp/arg0/"


def matching(environment: Mapping[str, str], *patterns: str) -> dict[str, str]:
    is_wanted = _compiled(patterns).match
    return {name: value for name, value in environment.items() if patterns and is_wanted(name)}


@lru_cache
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)))


def session_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """What a login shell inherits from the user's session, with nothing of any one project's."""
    return matching(environment, *_OF_THE_SESSION.split())


def common_environment(host: Mapping[str, str], caller: Mapping[str, str] = {}) -> dict[str, str]:
    """What every server gets. It gets other variables only by naming them."""
    chosen = (_CHOOSING_A_TOOLCHAIN + _CHOOSING_AN_ACCOUNT + _REACHING_THE_NETWORK).split()
    return matching(host, *_OF_THE_SESSION.split(), "SHELL", "TERM", *chosen) | matching(caller, *chosen)


def inherited_environment(
    host: Mapping[str, str], caller: Mapping[str, str], globs: Sequence[str]
) -> dict[str, str]:
    """What `inherit_env` asks for. A glob takes none of the caller's terminal, or nobody could share."""
    callers = matching(caller, *globs)
    for name in matching(callers, *_OF_ONE_TERMINAL.split()).keys() - globs:
        del callers[name]
    inherited = matching(host, *globs) | callers
    inherited.pop("PATH", None)  # Every server has it already.
    return inherited


def comparable(environment: Mapping[str, str]) -> dict[str, object]:
    """Equal for two environments whose PATHs find the same programs, as those of two terminals do."""
    # Version managers give each terminal a link of its own to the same folder.
    folders = map(os.path.realpath, environment.get("PATH", "").split(os.pathsep))
    lasting = [each for each in folders if _FOLDER_OF_ONE_RUN not in each and os.path.isdir(each)]  # noqa: PTH112
    return {**environment, "PATH": list(dict.fromkeys(lasting))}
