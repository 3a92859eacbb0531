"""Finding the programs that make a sandbox, where no command can have planted them."""

import os

from narya.permissions.locations import home_folder, repository_root

_SYSTEM_FOLDERS = ("/usr/bin", "/bin")


def find_program(name: str, more_folders: tuple[str, ...] = ()) -> str | None:
    """A real path, from the host's own PATH. The system's copy comes first, and a project's never counts."""
    folders = [folder for folder in (*os.get_exec_path(), *more_folders) if os.path.isabs(folder)]
    for folder in sorted(folders, key=lambda folder: folder not in _SYSTEM_FOLDERS):
        if os.path.isfile(path := os.path.join(folder, name)) and os.access(path, os.X_OK):
            real = os.path.realpath(path)
            if folder in _SYSTEM_FOLDERS or not any(map(_is_in_a_project, (folder, os.path.dirname(real)))):
                return real
    return None


def find_bash() -> str | None:
    return find_program("bash", _SYSTEM_FOLDERS)


def _is_in_a_project(folder: str) -> bool:
    return (
        repository_root(folder) not in (None, "/", home_folder(os.environ))
        or os.path.exists(f"{folder}/../pyvenv.cfg")
        or "/node_modules/" in folder
    )
