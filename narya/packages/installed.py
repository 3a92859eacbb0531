"""The packages in a home, and which of them has each slot."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from attrs import frozen

from narya._util.text import one_line, suggestion
from narya.config.variables import literal
from narya.home import Home
from narya.ladder.sources import PackageSource
from narya.packages.manifest import Manifest, read_package
from narya.packages.origin import Origin, read_origin
from narya.packages.package import PackageCode, Program, Slot
from narya.packages.server_names import NamedServers, name_servers

_PROBLEM_LENGTH = 400


@frozen(kw_only=True)
class InstalledPackage:
    name: str
    origin: Origin | None
    # A broken package has a problem, and no manifest.
    manifest: Manifest | None = None
    problem: str | None = None

    @property
    def version(self) -> str | None:
        return self.manifest.version if self.manifest else None


@frozen
class Packages:
    by_name: Mapping[str, InstalledPackage]

    @classmethod
    def read(cls, home: Home, names: Sequence[str]) -> "Packages":
        """Blocks."""
        packages = (_read_installed(home, name) for name in sorted(names))
        return cls({package.name: package for package in packages})

    @property
    def manifests(self) -> list[Manifest]:
        return [package.manifest for package in self.by_name.values() if package.manifest]

    @property
    def sources(self) -> tuple[PackageSource, ...]:
        return tuple(manifest.source for manifest in self.manifests)

    def servers(self, home: Home, config: Mapping[str, Any] | None = None) -> NamedServers:
        """Blocks. `config` stands in for config.toml."""
        declared = {
            name: _versioned_servers(package.manifest) if package.manifest else {}
            for name, package in self.by_name.items()
        }
        return name_servers(home, declared, config)

    def code(self, tie_breaks: Mapping[str, str]) -> PackageCode:
        slots: dict[Slot, Program] = {}
        for slot in get_args(Slot):
            claims = self._claims(slot)
            only = next(iter(claims)) if len(claims) == 1 else ""
            if program := claims.get(tie_breaks.get(slot, only)):
                slots[slot] = program
        return PackageCode(hooks=tuple(hook for each in self.manifests for hook in each.hooks), slots=slots)

    def diagnostics(self, tie_breaks: Mapping[str, str]) -> list[str]:
        lines = [
            f'package "{package.name}" is skipped, with its hooks and servers: {package.problem}'
            for package in self.by_name.values()
            if package.problem
        ]
        for slot in get_args(Slot):
            claims, chosen = self._claims(slot), tie_breaks.get(slot)
            if chosen is None and len(claims) > 1:
                lines.append(
                    f'config: several packages claim the slot "{slot}", so none has it. '
                    f"Set extensions.{slot} to one of: {', '.join(claims)}"
                )
            elif chosen is not None and chosen not in claims:
                lines.append(
                    f'config: extensions.{slot}: no installed package "{one_line(chosen, 100)}" claims '
                    f"that slot{suggestion(chosen, claims)}; no package has it"
                )
        return lines

    def _claims(self, slot: Slot) -> dict[str, Program]:
        return {manifest.name: manifest.slots[slot] for manifest in self.manifests if slot in manifest.slots}


def _read_installed(home: Home, name: str) -> InstalledPackage:
    origin, data = read_origin(home, name), home.path / "package-data" / name
    try:
        manifest = read_package(home.packages / name, data, name=name)
        if manifest.servers or manifest.hooks or manifest.slots:
            data.mkdir(0o700, parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        problem = one_line(str(error), _PROBLEM_LENGTH)
        return InstalledPackage(name=one_line(name, _PROBLEM_LENGTH), origin=origin, problem=problem)
    return InstalledPackage(name=name, origin=origin, manifest=manifest)


def _versioned_servers(manifest: Manifest) -> dict[str, Mapping[str, Any]]:
    """With the version in its entry, a server restarts even if its package was updated in the same folder."""
    version = {"NARYA_PACKAGE_VERSION": literal(manifest.version or "")}
    return {
        name: {**entry, "env": entry["env"] | version} if "command" in entry else entry
        for name, entry in manifest.servers.items()
    }
