import json

import pytest

from tests.conformance.suite import REVISIONS, required, run_scenario

EXTENSIONS = ["auth/client-credentials-basic"]
# The suite accepts any client error in these, so the host's reason is checked here.
REFUSALS = {
    "auth/iss-normalized": "names a different provider",
    "auth/iss-supported-missing": "does not name the provider",
    "auth/iss-unexpected": "names a different provider",
    "auth/iss-wrong-issuer": "names a different provider",
    "auth/metadata-issuer-mismatch": "a different issuer",
    "auth/resource-mismatch": "a different resource",
    "auth/scope-retry-limit": "already asked for",
}
# The host opens no older session with a 2026-07-28 server. No other check may be skipped.
NEVER_SENT = {"ClientMcpMethodHeader_initialize", "ClientMcpMethodHeader_notifications_initialized"}


@pytest.mark.parametrize(
    ("revision", "scenario"),
    [
        (revision, scenario)
        for revision in REVISIONS
        for scenario in required("client", revision) + EXTENSIONS
    ],
)
def test_the_host_passes(revision, scenario, tmp_path):
    run = run_scenario(revision, scenario, tmp_path)

    statuses = {check["status"] for check in run.checks}
    assert run.passed, run.report
    assert "SUCCESS" in statuses, run.report
    assert not statuses & {"FAILURE", "WARNING"}, run.report
    assert {check["name"] for check in run.checks if check["status"] == "SKIPPED"} <= NEVER_SENT
    assert run.driver_output, f"The driver did not finish.\n{run.report}"
    failures = json.loads(run.driver_output)
    if scenario in REFUSALS:
        (failure,) = failures
        assert REFUSALS[scenario] in failure
    else:
        assert failures == []
