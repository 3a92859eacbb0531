from base64 import b64encode

from narya.daemon.lifecycle import stop_host
from narya.home import Home
from narya.terminal.commands import COMMANDS
from narya.testing import Call, Reply, sample_model
from tests.sessions.support import make_repository
from tests.signin.protected import protected_server
from tests.signin.provider import running_provider
from tests.support import PATIENCE, run_narya, write_config
from tests.terminal.support import ENTER, ESCAPE, TAB, chat, control


def test_commands_plan_change_undo_and_move_between_sessions(place, model, client, work):
    (work / ".claude/commands").mkdir(parents=True)
    (work / ".claude/commands/greet.md").write_text("---\ndescription: Say hello\n---\nGreet $ARGUMENTS.")
    with chat(*place) as terminal:
        terminal.shows("Trust this repository?")
        terminal.answer("1")
        terminal.shows("Trusted.")
        terminal.send("/help", then="An @image")
        assert all(f"  /{name} " in terminal.text for name in COMMANDS)
        terminal.send("/serve", then="No tool server is declared")
        terminal.send("/dif now", then='(did you mean "diff"?)')
        terminal.shows("/dif now")
        terminal.type(control("c"))

        model.script += [
            "Hello, Ada.",
            "The steps.",
            Reply(calls=[Call("write", {"path": "b", "content": "B\n"})]),
        ]
        model.script += ["Carried out.", "An aside.", "A summary."]
        terminal.type("/gre")
        terminal.shows("▸ /greet")
        terminal.send(TAB + "Ada", then="Hello, Ada.")
        assert model.requests[-1].messages[-1].text.endswith("Greet Ada.")
        terminal.send("/plan Make b", then="/go hands the plan")
        assert "write" not in model.requests[-1].tools
        terminal.send("/go", then="Carried out.")
        terminal.is_idle()
        terminal.send("/diff", then="b  added, +1 -0")
        terminal.send("/undo", then="Undo the changes to 1 file?")
        terminal.answer("1")
        terminal.shows("■ Narya:")
        assert not (work / "b").exists()
        terminal.send("/aside Why?", then="┃ An aside.")
        terminal.send("/compact", then="The conversation was compacted")
        assert "Why?" not in str(model.requests[-1].messages)

        terminal.send("/model sample/other", then="The model is sample/other.")
        terminal.send("/agent", then="Choose the agent")
        terminal.type(ESCAPE)
        terminal.hides("Choose the agent")
        terminal.send("/back", then="Go back to before")
        terminal.send("make", then="You are back before")
        fork, original = client.sessions(directory=str(work)).items
        assert (fork.forked_from, fork.model) == (original.id, "sample/other")
        assert len(client.messages(fork.id).items) == 2
        terminal.until(lambda: terminal.visible.split("\n")[-3].endswith(" Make b"))

        terminal.send(control("c") + "/new", then="A new session")
        terminal.send("/sessions", then="Choose a session")
        terminal.send(original.id[:8], then="Carried out.")
        terminal.send("/history", then="Hello, Ada.")


def test_a_newcomer_is_led_from_no_key_to_an_answer_and_told_the_hosts_news(home, work):
    with (
        sample_model(["A first answer."], api_key="sk-test-12345") as model,
        running_provider() as provider,
        protected_server(provider) as tracker,
    ):
        providers = {"local": model.provider() | {"api_key": "${LOCAL_KEY}"}}
        write_config(home, {}, providers=providers, mistake={"a": 1})
        try:
            with chat(home, work) as terminal:
                terminal.shows("Choose a provider")
                terminal.send("LOCAL_KEY", then="Paste your key for local")
                terminal.send("sk-test-mistyped", then="/model tries again")
                terminal.send("Hello", then="Choose a provider")
                terminal.send("LOCAL_KEY", then="Paste your key for local")
                terminal.paste("sk-test-12345")
                terminal.send("", then="local/sample")
                terminal.type(ENTER)
                terminal.shows("A first answer.")
                assert 'model = "local/sample"' in (home / "config.toml").read_text()
                write_config(home, {"tracker": tracker.entry}, providers=providers, mistake={"a": 1})
                terminal.shows("tracker waits for you to sign in")
                terminal.shows("/authorize?")
                terminal.send("/servers", then="tracker  waiting-for-sign-in")
                assert terminal.text.count("waits for you") == 1
                assert terminal.text.count('"mistake"') == 1, terminal.text
        finally:
            stop_host(Home(home))
    assert b"sk-test" not in terminal.raw + (home / "chat-history.jsonl").read_bytes()


def test_it_refuses_a_pipe(home):
    result = run_narya(home, "chat")
    assert result.returncode == 2
    assert "narya run" in result.stderr


def writes(name):
    return [Reply(calls=[Call("write", {"path": name, "content": "Text\n"})]), f"Wrote {name}."]


def test_a_worktree_is_left_only_by_applying_what_was_listed(place, model, work):
    make_repository(work)
    model.script += [*writes("a"), *writes("b"), *writes("c")]
    with chat(*place, "--worktree", "--setup", "true", "One") as terminal:
        terminal.shows("Wrote a.")
        terminal.is_idle()
        terminal.send("/apply", then="Apply the changes to 1 file?")
        terminal.send("Two", then="Wrote b.")
        assert "Apply the changes" not in terminal.visible
        terminal.is_idle()
        terminal.send("/apply", then="Apply the changes to 2 files?")
        terminal.answer("1")
        terminal.shows("Applied changes to 2 files.")
        terminal.send("/new", then="A new session")
        terminal.shows("a new worktree")
        terminal.send("Three", then="Wrote c.")
    assert [(work / name).exists() for name in "abc"] == [True, True, False]


def test_the_small_commands(place, model, client, work):
    model.script += ["A reply.", Reply(calls=[Call("bash", {"command": "echo asked"})]), "Ran it."]
    with chat(*place) as terminal:
        terminal.send("/rename", then="The session's title")
        terminal.type(ENTER)
        terminal.hides("The session's title")
        terminal.send("/rename Doors", then="The title is Doors.")
        terminal.send("/effort high", then="The effort is high.")
        terminal.send("Hello", then="A reply.")
        terminal.is_idle()
        [session] = client.sessions(directory=str(work)).items
        assert (session.title, session.effort) == ("Doors", "high")
        terminal.send("/usage", then="tokens in")
        terminal.send("/copy", then="Copied")
        assert b"\x1b]52;c;" + b64encode(b"A reply.") in terminal.raw
        terminal.type("/compact" + control("q"))
        terminal.shows("Only a message can be queued.")
        terminal.shows("/queue /compact")
        terminal.send(control("c") + "/asks", then="No call waits")

        other = client.create_session(directory=str(work))
        turn = client.submit_message(other.id, "Run it")
        terminal.shows("1 elsewhere")
        terminal.send("/asks", then="Run this command?")
        terminal.answer("1")
        assert client.turn(turn.turn_id, PATIENCE).text == "Ran it."
