"""An install in two steps, with the person's consent between them: prepare a version, then finish it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from attrs import frozen

from narya._util.text import suggestion
from narya.errors import NaryaError, Problem
from narya.home import Home
from narya.packages.install.files import copy_package, delete_tree
from narya.packages.install.marketplace import Entry, inside, locate, read_marketplace, save_entry
from narya.packages.install.review import ROOT, Review, declared_commands, review_package
from narya.packages.install.sources import Source, refusal
from narya.packages.install.versions import PACKAGE, activate, data_folder, installed_names, new_version
from narya.packages.manifest import Manifest, check_name, read_package
from narya.packages.origin import Origin, installed_version, read_origin

Progress = Callable[[str], None]


class NameNeededError(NaryaError):
    def __init__(self, plugins: dict[str, Entry]) -> None:
        super().__init__(Problem.BAD_PACKAGE, "This is a marketplace. Choose a plugin with --name.")
        self.plugins = plugins


@frozen(kw_only=True)
class Candidate:
    """A package that is copied and read, and none of whose code has run."""

    version: Path
    manifest: Manifest
    origin: Origin
    review: Review
    left_out: list[str]
    # The installed version that it would replace.
    replaces: Path | None


@contextmanager
def prepare(home: Home, source: Source, name: str | None, progress: Progress) -> Iterator[Candidate]:
    """Nothing of the candidate outlasts the block, unless `finish` succeeds in it."""
    try:
        with new_version(home) as version:
            yield _prepare(home, source, name, version, progress)
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        raise refusal(f"Cannot install from {source.location}: {error.strerror or error}{place}.") from None


def finish(home: Home, candidate: Candidate, on_output: Callable[[bytes], None]) -> None:
    manifest, root = candidate.manifest, candidate.version / PACKAGE
    data = data_folder(home, manifest.name)
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    if manifest.build:
        # Imported late, since trio is slow to load and only a build or a fetch needs it.
        import trio

        from narya.packages.install.build import run_build

        argv = list(manifest.build)
        for variable, value in manifest.source.variables.items():
            # A shell reads the variables itself, which keeps a path with spaces in one piece.
            argv = argv if argv[:2] == ["sh", "-c"] else [x.replace(f"${{{variable}}}", value) for x in argv]
        trio.run(run_build, argv, root, manifest.source.variables, on_output)
        if _comparable(_read(root, data, manifest.name)) != _comparable(manifest):
            raise refusal("The build changed the commands that were shown, so nothing was installed.")
    candidate.review.save(candidate.version)
    activate(home, manifest.name, candidate.version, candidate.origin, candidate.replaces)


def _prepare(home: Home, source: Source, name: str | None, version: Path, progress: Progress) -> Candidate:
    (downloads := version / "downloads").mkdir()
    repository, commit = _obtain(source, downloads / "source", progress)
    folder, entry = repository, None
    if (plugins := read_marketplace(repository)) is not None:
        if name is None:
            raise NameNeededError(plugins)
        if not (entry := plugins.get(name)):
            raise refusal(f'The marketplace has no plugin named "{name}"{suggestion(name, plugins)}.')
        elsewhere, path = locate(entry)
        if elsewhere:
            repository, commit = _obtain(elsewhere, downloads / "plugin", progress)
        if not (folder := inside(repository, path)).is_dir():
            raise refusal(f'The marketplace has {name} in "{path}", which is not a folder.')

    # A package that does not name itself is named after the folder that it is read in.
    last_part = Path(source.location.rstrip("/").removesuffix(".git").replace(":", "/")).name
    (downloads / "copy").mkdir()
    copy = downloads / "copy" / (last_part.lstrip(".") or PACKAGE)
    left_out = copy_package(folder, repository, copy, home.path.resolve())
    if entry:
        save_entry(copy, entry)
    name = _read(copy, None, name).name
    root = copy.rename(version / PACKAGE)
    delete_tree(downloads)

    manifest = _read(root, data_folder(home, name), name)
    replaces = installed_version(home, name)
    _check_same_source(home, name, source)
    now = datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
    return Candidate(
        version=version,
        manifest=manifest,
        origin=Origin(source=source.location, commit=commit, installed_at=now, ref=source.ref),
        review=review_package(manifest),
        left_out=left_out,
        replaces=replaces,
    )


def _obtain(source: Source, download: Path, progress: Progress) -> tuple[Path, str | None]:
    """The source's files, and their commit."""
    if source.is_folder:
        progress(f"Reading {source.location}")
        return Path(source.location).resolve(strict=True), None
    # Imported late, since it loads trio.
    from narya.packages.install.git import fetch_commit

    progress(f"Fetching {source.location}")
    return download, fetch_commit(source, download)


def _read(root: Path, data: Path | None, name: str | None) -> Manifest:
    try:
        return read_package(root, data, name=None if name is None else check_name(name))
    except ValueError as error:
        raise refusal(f"The package cannot be used: {error}") from None


def _check_same_source(home: Home, name: str, source: Source) -> None:
    origin = read_origin(home, name)
    if name in installed_names(home) and not (origin and origin.source == source.location):
        raise refusal(
            f"{name} is already installed, {f'from {origin.source}' if origin else 'by hand'}. "
            f"To replace it, first run: narya packages remove {name}"
        )


def _comparable(manifest: Manifest) -> list[str]:
    """A relative path is read as the package's own once the build has made its file, which is no change."""
    return [line.replace(f"{ROOT}/", "").replace("'", "") for line in declared_commands(manifest)]
