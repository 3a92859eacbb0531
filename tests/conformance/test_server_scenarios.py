import pytest

from tests.conformance.endpoint import endpoint_url
from tests.conformance.suite import MODERN, OLDER, run_server_scenarios

# What a server of the older era has no way to do: each scenario, and the one check that fails.
NEED_A_MODERN_SERVER = {
    # These two want the question under a key that the server chose, and an older question has none.
    "input-required-result-basic-elicitation": ["sep-2322-elicitation-incomplete"],
    "input-required-result-ignore-extra-params": ["sep-2322-ignore-unexpected-params"],
    # An older server keeps roots for its whole session, which agents share, so it gets no one agent's.
    "input-required-result-basic-list-roots": ["sep-2322-list-roots-incomplete"],
    # It wants roots too, in one round with two other questions. Older questions come one at a time.
    "input-required-result-multiple-input-requests": ["sep-2322-multiple-inputs-incomplete"],
}


@pytest.mark.parametrize(
    ("agent", "server", "transport", "inapplicable"),
    [
        pytest.param(OLDER, OLDER, "stdio", {}, id="older-agent-older-stdio"),
        pytest.param(OLDER, OLDER, "http", {}, id="older-agent-older-http"),
        pytest.param(OLDER, MODERN, "stdio", {}, id="older-agent-modern-stdio"),
        pytest.param(OLDER, MODERN, "http", {}, id="older-agent-modern-http"),
        pytest.param(MODERN, MODERN, "stdio", {}, id="modern-agent-modern-stdio"),
        pytest.param(MODERN, MODERN, "http", {}, id="modern-agent-modern-http"),
        # Not over stdio, where the calls that the suite leaves waiting make later questions ambiguous.
        pytest.param(MODERN, OLDER, "http", NEED_A_MODERN_SERVER, id="modern-agent-older-http"),
    ],
)
async def test_the_endpoint_passes(agent, server, transport, inapplicable, tmp_path):
    async with endpoint_url(server, transport) as url:
        scenarios = await run_server_scenarios(agent, url, tmp_path)

    faults = {}
    for scenario, checks in scenarios.items():
        if unmet := [check["id"] for check in checks if check["status"] not in ("SUCCESS", "INFO")]:
            faults[scenario] = unmet
        else:
            assert any(check["status"] == "SUCCESS" for check in checks), scenario
    assert faults == inapplicable
