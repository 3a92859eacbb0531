"""Log files that are owner-only, bounded in size and free of secrets."""

import logging
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from re import sub

from narya._util.masking import Secrets
from narya._util.text import printable
from narya.home import Home, open_private

FILE_BYTES = 1024 * 1024


class LogFile:
    """A file that is moved aside, over the one before it, each time that it fills."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        self.path = path
        self._secrets = secrets

    def write(self, text: str) -> None:
        # A full disk must not stop the host or its servers.
        with suppress(OSError), open(self.path, "ab", opener=open_private) as file:
            file.write(self._secrets.mask(text).encode(errors="replace")[-FILE_BYTES:])
            if file.tell() >= FILE_BYTES:
                self.path.replace(f"{self.path}.1")


def server_log_path(home: Home, server: str) -> Path:
    stem = sub(r"[^a-z0-9_-]", "_", server.lower())[:64]
    if stem != server:
        # Names that differ only in case or punctuation must not share a file.
        stem += "." + sha256(server.encode(errors="replace")).hexdigest()[:8]
    return home.server_logs / f"{stem}.log"


class _Formatter(logging.Formatter):
    def __init__(self, secrets: Secrets) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        # Later lines are indented, so that a server's text cannot pass for the start of an entry.
        return printable(self._secrets.mask(super().format(record)), keep="\n").replace("\n", "\n  ")


def open_host_log(home: Home, secrets: Secrets, stderr_level: int) -> logging.Logger:
    """A logger of this host's own, outside the global tree, so that hosts in one process stay apart."""
    log = logging.Logger("narya", logging.INFO)
    stderr = logging.StreamHandler()
    stderr.setLevel(stderr_level)
    for handler in (logging.StreamHandler(LogFile(home.host_log, secrets)), stderr):
        handler.setFormatter(_Formatter(secrets))
        log.addHandler(handler)
    return log
