import json

import pytest

from tests.conformance.suite import REVISIONS, required_of_a_client, run_scenario

# The API has no way to answer a server's question.
NEED_AN_AGENT = {"elicitation-sep1034-client-defaults", "sep-2322-client-request-state"}
EXTENSIONS = ["auth/client-credentials-basic"]
# The suite accepts any client error in these, so the host's reason is checked here.
REFUSALS = {
    "auth/iss-normalized": "iss is not",
    "auth/iss-supported-missing": "no iss parameter",
    "auth/iss-unexpected": "iss is not",
    "auth/iss-wrong-issuer": "iss is not",
    "auth/metadata-issuer-mismatch": "a different issuer",
    "auth/resource-mismatch": "a different resource",
    "auth/scope-retry-limit": "already asked for",
}


@pytest.mark.parametrize(
    ("revision", "scenario"),
    [
        (revision, scenario)
        for revision in REVISIONS
        for scenario in required_of_a_client(revision) + EXTENSIONS
        if scenario not in NEED_AN_AGENT
    ],
)
def test_the_host_passes(revision, scenario, tmp_path):
    run = run_scenario(revision, scenario, tmp_path)

    statuses = {check["status"] for check in run.checks}
    assert run.passed, run.report
    assert "SUCCESS" in statuses, run.report
    assert not statuses & {"FAILURE", "WARNING"}, run.report
    assert run.driver_output, f"The driver did not finish.\n{run.report}"
    failures = json.loads(run.driver_output)
    if scenario in REFUSALS:
        (failure,) = failures
        assert REFUSALS[scenario] in failure
    else:
        assert failures == []
