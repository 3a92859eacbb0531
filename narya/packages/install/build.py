"""Running a package's build command."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from narya.config.environment import common_environment, matching
from narya.packages.install.sources import refusal
from narya.processes.reaper import open_reaper
from narya.processes.runner import run_process

_SECONDS = 1800
# A build gets what a tool server gets, and these settings of its tools. That leaves out providers' keys.
_OF_BUILD_TOOLS = """
    CC CXX CGO_ENABLED GOPROXY GOPRIVATE GOSUMDB GOFLAGS GOCACHE GOMODCACHE GOTOOLCHAIN
    NPM_CONFIG_REGISTRY npm_config_registry PIP_INDEX_URL UV_DEFAULT_INDEX UV_INDEX_URL
"""


async def run_build(
    argv: Sequence[str], root: Path, variables: Mapping[str, str], on_output: Callable[[bytes], None]
) -> None:
    environment = common_environment(os.environ) | matching(os.environ, *_OF_BUILD_TOOLS.split())
    async with open_reaper(logging.getLogger(__name__)) as reaper:
        try:
            code = await run_process(
                argv,
                cwd=str(root),
                environment={**environment, **variables},
                reaper=reaper,
                on_output=on_output,
                seconds=_SECONDS,
            )
            cause = f"took over {_SECONDS // 60} minutes" if code is None else f"ended with code {code}"
        except OSError as error:
            code, cause = None, f"cannot run {argv[0]} ({error.strerror})"
    if code != 0:
        raise refusal(f"The build {cause}, so nothing was installed.")
