from narya import operations
from narya.client.methods.common import Method


class PackagesMethods:
    packages = Method(operations.ListPackages)
    package = Method(operations.GetPackage)
