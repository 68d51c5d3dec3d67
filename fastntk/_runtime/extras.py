"""Late imports of the optional dependencies."""

import importlib
from typing import Any


def require(module: str, extra: str, package: str | None = None) -> Any:
    """Import a module that an extra installs, or say in one line how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = package or module.partition(".")[0]
        raise ModuleNotFoundError(
            f'{package} is not installed; in your clone of fastntk, run: pip install ".[{extra}]"'
        ) from error
