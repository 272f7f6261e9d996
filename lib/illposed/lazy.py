"""Letting a package offer names without importing their modules until one is used."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def exports(package: str, **homes: list[str]) -> tuple[Callable[[str], Any], Callable[[], list]]:
    """A package's `__getattr__` and `__dir__`, given the names that each of its modules holds."""
    modules = {name: module for module, names in homes.items() for name in names}

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return find, lambda: sorted(modules)
