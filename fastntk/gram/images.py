"""Images as rows. An array of them is flattened, once its axes are seen to be the right ones."""

import math
from typing import Any

from fastntk._arguments import checks
from fastntk.gram import lazy
from fastntk.gram.data import is_sparse


def _axis_names(shape: tuple[int, ...], channels_first: bool) -> list[str]:
    names = ["length"] if len(shape) == 2 else ["height", "width"]
    return ["channels", *names] if channels_first else [*names, "channels"]


def _without_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple([side for side in shape if side != 1])


def misfit(
    name: str, given: tuple[int, ...], shape: tuple[int, ...], channels_first: bool
) -> ValueError:
    """Return the error for rows of the `given` shape, with the likeliest cause."""
    names = _axis_names(shape, channels_first)
    swapped = (*shape[1:], shape[0]) if channels_first else (shape[-1], *shape[:-1])
    cause = ""
    if given == swapped:
        place = "last" if channels_first else "first"
        cause = (
            f"; its channels come {place}, so use shape={swapped} with "
            f"channels_first={not channels_first}, or move that axis"
        )
    elif len(given) == len(shape):
        axis = next(k for k, side in enumerate(given) if side != shape[k])
        cause = f"; its axis {axis + 1} is the {names[axis]}, and is {given[axis]}"
    elif _without_ones(given) == _without_ones(shape[1:]):
        cause = f"; for a single one, use {name}[None]"
    return ValueError(
        f"each row of {name} must have the shape {shape}, which is ({', '.join(names)}), or be "
        f"flattened to {math.prod(shape)} numbers, but has the shape {given}{cause}"
    )


def flattened(name: str, data: Any, shape: tuple[int, ...], channels_first: bool) -> Any:
    """Return data with two axes, as a view if it can be. A single channel needs no axis."""
    if is_sparse(data) or hasattr(data, "columns") or getattr(data, "ndim", None) == 2:
        return data
    array = data if lazy.is_lazy(data) else checks.numeric(name, data, booleans=True)
    if array.ndim <= 2:
        return data
    given = tuple(array.shape[1:])
    pixels = shape[1:] if channels_first else shape[:-1]
    if given != shape and not (given == pixels and math.prod(pixels) == math.prod(shape)):
        raise misfit(name, given, shape, channels_first)
    if lazy.is_lazy(array):
        array = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
    return array.reshape(array.shape[0], math.prod(shape))
