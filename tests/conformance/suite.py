"""The official conformance suite: what it requires, and one run of a client scenario."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import yaml
from attrs import frozen

HERE = Path(__file__).parent
PACKAGE = Path(os.environ["NARYA_TEST_NODE_MODULES"]) / "@modelcontextprotocol" / "conformance"
REVISIONS = ("2025-11-25", "2026-07-28")


@frozen
class Run:
    passed: bool
    report: str
    checks: list[dict]
    driver_output: str


def required_of_a_client(revision):
    return yaml.safe_load((PACKAGE / "requirements" / f"{revision}.yaml").read_text())["client"]


def run_scenario(revision, scenario, results):
    # The suite hands this to a shell, and on a timeout ends only that process.
    driver = shlex.join(["exec", sys.executable, str(HERE / "driver.py")])
    command = ["node", "--require", HERE / "loopback.cjs", PACKAGE / "dist" / "index.js", "client"]
    command += ["--command", driver, "--scenario", scenario, "--timeout", "60000", "--output-dir", results]
    # Without --force, the suite skips an extension and reports success.
    command += ["--spec-version", revision, "--force"]
    # A proxy on loopback would carry a request past the driver's guard.
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    report = process.stdout + process.stderr
    saved = next(results.rglob("checks.json"), None)
    assert saved, report
    return Run(
        passed=process.returncode == 0,
        report=report,
        checks=json.loads(saved.read_text()),
        driver_output=saved.with_name("stdout.txt").read_text(),
    )
