"""The one thing that a user installs: resources, code or both."""

from typing import TYPE_CHECKING

from narya.errors import Problem
from narya.model.common import described
from narya.operations.common import Operation, Paged, route

if TYPE_CHECKING:
    from narya.model.packages import Package


@route("GET /v1/packages", kw_only=True)
class ListPackages(Paged["Package"]):
    """List the installed packages by name, broken ones included."""


@route("GET /v1/packages/{name}", Problem.UNKNOWN_PACKAGE)
class GetPackage(Operation["Package"]):
    """Get one installed package."""

    name: str = described("The package.")
