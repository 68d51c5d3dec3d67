"""The form in which a curve hands back its columns."""

from typing import Any

import numpy as np


def like(argument: np.ndarray[Any, Any], values: Any) -> Any:
    """Return the values in the shape of the user's argument, or as a number if that was one."""
    return values.reshape(argument.shape) if argument.ndim else values.item()
