import os

import pytest

from narya.permissions.protected import protected_paths


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({".envrc": "->a/link", "a/link": "->../b/envrc"}, {"a/link", "b/envrc"}),
        ({".envrc": "->../outside", ".vscode": "->.", ".claude": "->.claude"}, set()),
        ({".git": "gitdir: store/tree\n", "store/tree/commondir": "../main\n"}, {"store/tree", "store/main"}),
        ({".git/config": '[CORE] HooksPath = "my #hooks" ; why\r\n'}, {"my #hooks"}),
        ({".git/config": "[other]\nhooksPath = a\npath = b\n[core]\n#hooksPath = c"}, set()),
        (
            {".git/config": '[includeIf "gitdir:[x]"]\npath = ../a', "a": "[include]\npath=a\npath=b"},
            {"a", "b"},
        ),
        ({"../.gitconfig": "[core]\nhooksPath = .githooks"}, {".githooks"}),
        ({".git/hooks/pre-commit": "->../../scripts/check"}, {"scripts/check"}),
        ({".gitmodules": '[submodule "s"]\n\tpath = vendor/s\n'}, {"vendor/s/.git"}),
        ({".git/modules/a/b/config": "[core]\nworktree = ../../../../a/b"}, {"a/b/.git"}),
    ],
)
def test_what_links_and_git_lead_to_in_the_workspace_is_protected(scratch, files, expected):
    (workspace := scratch / "user/project").mkdir()
    usual = set(protected_paths(str(workspace)))
    assert {f"{workspace}/{name}" for name in (".git", ".envrc", ".mcp.json", ".claude")} < usual
    for name, text in files.items():
        (path := workspace / name).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(text[2:]) if text.startswith("->") else path.write_text(text)
    more = {os.path.relpath(path, workspace) for path in set(protected_paths(str(workspace))) - usual}
    assert {path for path in more if not path.startswith(".git/")} == expected


def test_a_fifo_in_place_of_a_config_is_not_read(scratch):
    os.mkfifo(scratch / ".gitmodules")
    assert f"{scratch}/.git" in protected_paths(str(scratch))
