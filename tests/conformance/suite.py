"""The official conformance suite: what it requires, and how to run it."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import trio
import yaml
from attrs import frozen

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PACKAGE = Path(os.environ["NARYA_TEST_NODE_MODULES"]) / "@modelcontextprotocol" / "conformance"
REVISIONS = OLDER, MODERN = ("2025-11-25", "2026-07-28")
SUITE = ["node", "--require", HERE / "loopback.cjs", PACKAGE / "dist" / "index.js"]
# The suite runs these beside the required ones, and does not score them.
UNSCORED = {
    OLDER: ["server-session-lifecycle"],
    MODERN: ["http-custom-header-server-validation", "http-header-validation"],
}


@frozen
class Run:
    passed: bool
    report: str
    checks: list[dict]
    driver_output: str


def required(role, revision):
    return yaml.safe_load((PACKAGE / "requirements" / f"{revision}.yaml").read_text())[role]


def run_scenario(revision, scenario, results):
    # The suite hands this to a shell, and on a timeout ends only that process.
    driver = shlex.join(["exec", sys.executable, "-m", "tests.conformance.driver"])
    command = [*SUITE, "client", "--command", driver, "--scenario", scenario, "--timeout", "60000"]
    command += ["--output-dir", results]
    # Without --force, the suite skips an extension and reports success.
    command += ["--spec-version", revision, "--force"]
    # A proxy on loopback would carry a request past the driver's guard.
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    report = process.stdout + process.stderr
    saved = next(results.rglob("checks.json"), None)
    assert saved, report
    return Run(
        passed=process.returncode == 0,
        report=report,
        checks=json.loads(saved.read_text()),
        driver_output=saved.with_name("stdout.txt").read_text(),
    )


async def run_server_scenarios(revision, url, results):
    """The checks of each scenario that this revision requires of a server, and of those in `UNSCORED`."""
    command = [*SUITE, "server", "--url", url, "--requirements", revision, "--output-dir", results]
    await trio.run_process(command, check=False)
    checks = {}
    for scenario in required("server", revision) + UNSCORED[revision]:
        (saved,) = results.glob(f"server-{scenario}-????-??-??T*/checks.json")
        checks[scenario] = json.loads(saved.read_text())
    return checks
