"""The one thing that a user installs: resources, code or both."""

import shlex

from narya._util.text import one_line, suggestion
from narya.api.paging import page_of, read_cursor
from narya.api.services import Services, handles
from narya.errors import NaryaError, Problem
from narya.model import Package, PackageExtension, PackageHook, Page
from narya.operations import GetPackage, ListPackages
from narya.packages.installed import InstalledPackage, Packages
from narya.packages.package import PackageCode, Program


@handles
async def list_packages(services: Services, request: ListPackages) -> Page[Package]:
    after = read_cursor(request.cursor, str) or ""
    packages, code = await _in_force(services)
    listed = sorted(name for name in packages.by_name if name > after)
    return page_of(
        ((name, _describe(services, packages.by_name[name], code)) for name in listed), request.limit
    )


@handles
async def get_package(services: Services, request: GetPackage) -> Package:
    packages, code = await _in_force(services)
    if not (package := packages.by_name.get(request.name)):
        name = one_line(request.name, 100)
        message = f'No package "{name}" is installed{suggestion(name, packages.by_name)}. Run: narya packages'
        raise NaryaError(Problem.UNKNOWN_PACKAGE, message)
    return _describe(services, package, code)


async def _in_force(services: Services) -> tuple[Packages, PackageCode]:
    await services.reloader.catch_up()
    packages = services.reloader.packages or Packages({})
    return packages, packages.code(services.reloader.config.extensions)


def _describe(services: Services, package: InstalledPackage, code: PackageCode) -> Package:
    manifest, origin = package.manifest, package.origin
    servers = services.reloader.config.servers.values()
    return Package(
        name=package.name,
        version=package.version,
        description=manifest.description if manifest else "",
        path=str(services.host.home.packages / package.name),
        source=services.host.secrets.mask(origin.source) if origin else None,
        commit=origin.commit if origin else None,
        installed_at=origin.installed_at if origin else None,
        servers=[server.name for server in servers if server.package == package.name],
        hooks=[
            PackageHook(event=hook.event, matcher=hook.matcher, command=_line(hook.program))
            for hook in (manifest.hooks if manifest else ())
        ],
        extensions=[
            PackageExtension(slot=slot, command=_line(program), active=code.slots.get(slot) == program)
            for slot, program in (manifest.slots.items() if manifest else ())
        ],
        unsupported=list(manifest.unsupported if manifest else ()),
        problem=package.problem,
    )


def _line(program: Program) -> str:
    return program.command if isinstance(program.command, str) else shlex.join(program.command)
