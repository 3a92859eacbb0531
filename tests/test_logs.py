from narya._util.masking import Secrets
from narya.home import Home, logs


def test_a_log_is_bounded_and_holds_no_secret(scratch, monkeypatch):
    monkeypatch.setattr(logs, "FILE_BYTES", 100)
    secrets = Secrets()
    secrets.add_named({"Authorization": "Bearer abcdef1", "DB": "pg://me:hunter22@db", "MODE": "verbose"})
    log = logs.LogFile(scratch / "a.log", secrets)
    for _ in range(100):
        log.write("abcdef1 hunter22 verbose\n")
    kept = "".join(path.read_text() for path in scratch.glob("a.log*"))
    assert set(kept.splitlines()) == {"*** *** verbose"}
    assert len(kept) < 300


def test_each_server_has_its_own_file_inside_the_log_folder(home):
    paths = [logs.server_log_path(Home(home), name) for name in ("git", "Git", "a.b", "a_b", "../x")]
    assert len({path.name.lower() for path in paths}) == 5
    assert {path.parent for path in paths} == {Home(home).server_logs}
