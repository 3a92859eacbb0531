from tests.automation.test_workflows import save
from tests.sessions.support import held
from tests.terminal.support import chat


def test_a_workflow_shows_its_steps_as_they_run_and_then_its_result(place, model, work):
    save(work, "return (await flow.agent('Count to ' + str(n + 1))).upper()", "n=0")
    model.script.append(reply := held("One two."))
    with chat(*place) as terminal:
        terminal.shows("Trust this repository?")
        terminal.answer("1")
        terminal.shows("Trusted.")
        terminal.send("/workflows run w n=1", then="agent Count to 2")
        reply.hold.set()
        terminal.shows("ONE TWO.")
        terminal.send("/workflows runs", then="w  completed")
