"""Where entries come from, from the nearest to the farthest."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from attrs import field, frozen

from narya.ladder.disk import DiskView
from narya.ladder.repositories import Repository
from narya.model.choices import EntryKind, EntryOrigin

KINDS: tuple[EntryKind, ...] = ("skill", "command", "agent", "workflow")
_BUILT_IN = os.path.join(os.path.dirname(__file__), "built_in")


@frozen(kw_only=True)
class PackageSource:
    """Each kind has folders or single files, as absolute paths or relative to `root`."""

    name: str
    root: str
    variables: Mapping[str, str] = field(factory=dict)
    skills: Sequence[str] = ("skills",)
    commands: Sequence[str] = ("commands",)
    agents: Sequence[str] = ("agents",)
    workflows: Sequence[str] = ("workflows",)


@frozen(kw_only=True)
class Source:
    origin: EntryOrigin
    places: Sequence[tuple[EntryKind, str]]
    prefix: str = ""
    variables: Mapping[str, str] = field(factory=dict)
    is_withheld: bool = False
    # The real folder that its links must stay in, if there is one.
    boundary: str | None = None


def find_sources(
    disk: DiskView,
    repository: Repository,
    is_trusted: bool,
    own_home: str,
    user_home: str,
    packages: Sequence[PackageSource],
) -> Iterator[Source]:
    users = [own_home, os.path.join(user_home, ".agents"), os.path.join(user_home, ".claude")]
    real_users = {real_or_same(disk, folder) for folder in users}
    names: dict[EntryOrigin, list[str]] = {
        "repository": [".narya"],
        "repository-shared": [".agents", ".claude"],
    }
    for origin in names:
        folders = [os.path.join(folder, name) for folder in repository.folders for name in names[origin]]
        yield Source(
            origin=origin,
            places=_places([folder for folder in folders if real_or_same(disk, folder) not in real_users]),
            is_withheld=not is_trusted,
            boundary=None if is_trusted else repository.folders[-1],
        )
    yield Source(origin="user", places=_places(users))
    for package in packages:
        paths = package.skills, package.commands, package.agents, package.workflows
        yield Source(
            origin="package",
            places=[
                (kind, os.path.normpath(os.path.join(package.root, path)))
                for kind, named in zip(KINDS, paths, strict=True)
                for path in named
            ],
            prefix=f"{package.name}:",
            variables=package.variables,
            boundary=real_or_same(disk, package.root),
        )
    yield Source(origin="built-in", places=_places([_BUILT_IN]))


def real_or_same(disk: DiskView, path: str) -> str:
    with suppress(OSError):
        return disk.resolve(path)
    return path


def _places(folders: Sequence[str]) -> list[tuple[EntryKind, str]]:
    return [(kind, f"{folder}/{kind}s") for folder in folders for kind in KINDS]
