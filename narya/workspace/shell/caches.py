"""Pointing toolchains at caches of Narya's own, so that a command cannot poison the user's."""

import os
from collections.abc import Mapping

from narya.permissions.locations import home_folder
from narya.workspace.shell.access import Access

_CACHES = {
    "XDG_CACHE_HOME": "xdg",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "POETRY_CACHE_DIR": "poetry",
    "RUFF_CACHE_DIR": "ruff",
    "GOCACHE": "go-build",
    "CCACHE_DIR": "ccache",
    "BUN_INSTALL_CACHE_DIR": "bun",
    **dict.fromkeys(("npm_config_cache", "NPM_CONFIG_CACHE"), "npm"),
}
# What the user has installed in the XDG cache, and the variable that leads a tool back to it.
_INSTALLED = {
    "POETRY_VIRTUALENVS_PATH": "pypoetry/virtualenvs",
    "PLAYWRIGHT_BROWSERS_PATH": "ms-playwright",
    "CYPRESS_CACHE_FOLDER": "Cypress",
    "COREPACK_HOME": "node/corepack",
    "HF_HUB_CACHE": "huggingface/hub",
    "TORCH_HOME": "torch",
}
# A build reads dependencies straight from these. The user's serve, read-only, until the folder that is
# named first shows that a command with the network has downloaded into Narya's.
_DOWNLOADS = {
    "cargo/registry": {"CARGO_HOME": "cargo"},
    "go/pkg/mod": {"GOPATH": "go", "GOMODCACHE": "go/pkg/mod"},
    "yarn/cache": {"YARN_GLOBAL_FOLDER": "yarn"},
}
# npm warns of settings that it does not know, so only a project that uses pnpm gets these.
_PNPM = dict.fromkeys(("npm_config_store_dir", "pnpm_config_store_dir"), "pnpm")


def create_caches(folder: str, environment: Mapping[str, str]) -> None:
    """Called before any command can write in the folder."""
    os.makedirs(f"{folder}/cargo", exist_ok=True)
    users = environment.get("CARGO_HOME") or f"{home_folder(environment)}/.cargo"
    os.symlink(f"{users}/config.toml", f"{folder}/cargo/config.toml")


def cache_variables(access: Access, kept: str, scratch: str) -> dict[str, str]:
    """`kept` has the workspace's caches, and `scratch` serves a command that may write nothing lasting."""
    environment, names = access.environment, dict(_CACHES)
    if os.access(f"{access.workspace or access.directory}/pnpm-lock.yaml", os.F_OK):
        names |= _PNPM
    if any("/site-packages" in path for path in access.linked.read_only):
        # Python cannot write `__pycache__` there, and would compile each module at every start.
        names["PYTHONPYCACHEPREFIX"] = "python"
    variables = {name: f"{kept if access.may_write else scratch}/{cache}" for name, cache in names.items()}
    for sign, downloads in _DOWNLOADS.items():
        if (access.network and access.may_write) or os.access(f"{kept}/{sign}", os.F_OK):
            variables |= {name: f"{kept}/{folder}" for name, folder in downloads.items()}
    users = environment.get("XDG_CACHE_HOME") or f"{home_folder(environment)}/.cache"
    for name, folder in _INSTALLED.items():
        if name not in environment and os.access(f"{users}/{folder}", os.F_OK):
            variables[name] = f"{users}/{folder}"
    # The cache is a mount of its own, and hard links cannot cross mounts.
    return variables | {"UV_LINK_MODE": "copy"}
