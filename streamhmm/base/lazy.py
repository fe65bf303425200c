"""Packages whose names are imported on first use, so that `--help` does not wait for Numba."""

import sys
from importlib import import_module


def export_lazily(package: str, exports: dict[str, str]) -> None:
    """`exports` gives, for each module within `package`, the names that it lends, with spaces."""
    homes = {name: home for home, names in exports.items() for name in names.split()}
    namespace = vars(sys.modules[package])

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(f"{package}.{homes[name]}"), name)
        return namespace[name]

    namespace.update(__getattr__=find, __all__=sorted(homes), __dir__=lambda: sorted(homes))
